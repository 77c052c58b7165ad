"""The commands `encrypt`, `decrypt` and `arrays`."""

import logging
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from veilcap.cli.inputs import FilesFrom, Inputs, gather_inputs
from veilcap.errors import VeilcapError
from veilcap.sources import CIPHERTEXT_SUFFIX, PHOTO_SUFFIXES
from veilcap.storage import Place, locate

if TYPE_CHECKING:
    from veilcap.cipher.batch import Report
    from veilcap.cipher.drpe import Size

logger = logging.getLogger("veilcap")

KeyFile = Annotated[Path, typer.Option("--key", metavar="KEYFILE", help="The key file.")]
Folder = Annotated[
    str, typer.Option("--output", "-o", metavar="DIR", help="The output folder: a path or a URL.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing outputs.")]
Resume = Annotated[bool, typer.Option("--resume", help="Keep finished outputs, and do the rest.")]


def encrypt(
    key: KeyFile,
    output: Folder,
    inputs: Inputs = None,
    size: Annotated[
        str,
        typer.Option(metavar="N|original", help="Encrypt an N x N copy, or every pixel."),
    ] = "256",
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
) -> None:
    """Encrypt photos with DRPE, which is not secure: a/b.jpg becomes DIR/a/b.jpg.drpe."""
    from veilcap.cipher import Key
    from veilcap.cipher.batch import run_job
    from veilcap.cipher.jobs import EncryptJob

    job = EncryptJob(Key.load(key), _parse_size(size))
    folder = locate(output)
    sources = gather_inputs(inputs, files_from, PHOTO_SUFFIXES)
    logger.warning(
        "warning: DRPE is not secure: photos can be recovered without the key. "
        "See docs/threat-model.md."
    )
    if job.size == "original":
        logger.info("This is no backup: metadata and alpha are left out. File names stay readable.")
    else:
        logger.info(
            f"Each ciphertext holds a reduced copy, {job.size} x {job.size} pixels. "
            "--size original keeps every pixel."
        )
    report = run_job(job, sources, folder, overwrite=overwrite, resume=resume, protect=[key])
    _finish(report, "Encrypted", folder)


def decrypt(
    key: KeyFile,
    output: Folder,
    inputs: Inputs = None,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
) -> None:
    """Decrypt to owner-only PNG files: a/b.jpg.drpe becomes DIR/a/b.jpg.png."""
    from veilcap.cipher import Key
    from veilcap.cipher.batch import run_job
    from veilcap.cipher.jobs import DecryptJob

    job = DecryptJob(Key.load(key))
    folder = locate(output)
    sources = gather_inputs(inputs, files_from, frozenset({CIPHERTEXT_SUFFIX}))
    report = run_job(job, sources, folder, overwrite=overwrite, resume=resume, protect=[key])
    _finish(report, "Decrypted", folder)


def arrays(
    output: Folder,
    inputs: Inputs = None,
    file_format: Annotated[
        str, typer.Option("--format", metavar="npy|mat", help="For NumPy or for MATLAB.")
    ] = "npy",
    size: Annotated[
        str | None,
        typer.Option(metavar="N|HxW", help="The size of a key's masks: 256, or the key's own."),
    ] = None,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
) -> None:
    """Export ciphertexts' fields and keys' masks. Masks are as secret as their key."""
    from veilcap.cipher.batch import run_job
    from veilcap.cipher.jobs import ExportJob

    job = ExportJob(file_format, None if size is None else _parse_shape(size))
    folder = locate(output)
    sources = gather_inputs(inputs, files_from, frozenset({CIPHERTEXT_SUFFIX}))
    _finish(run_job(job, sources, folder, overwrite=overwrite, resume=resume), "Exported", folder)


def _parse_shape(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"([1-9]\d{0,8})(?:x([1-9]\d{0,8}))?", text.lower())
    if not sides:
        raise VeilcapError(f"--size takes a side or HxW, such as 256 or 480x640, not {text!r}")
    return int(sides[1]), int(sides[2] or sides[1])


def _parse_size(text: str) -> "Size":
    if text.lower() == "original":
        return "original"
    try:
        return int(text)
    except ValueError:
        raise VeilcapError(
            f"--size takes one whole number, such as 256, or `original`, not {text!r}"
        ) from None


def _finish(report: "Report", verb: str, folder: Place) -> None:
    if report.errors and not (report.written or report.skipped):
        raise VeilcapError(f"nothing was {verb.lower()}")
    typer.echo(report.summary(verb, "file", folder))
    if report.errors:
        raise typer.Exit(1)
