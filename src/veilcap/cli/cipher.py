"""The commands `encrypt`, `decrypt` and `arrays`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from veilcap.base.errors import VeilcapError
from veilcap.cli.job_options import FilesFrom, Inputs, Overwrite, Resume, finish, gather_inputs
from veilcap.cli.model_options import RegionsFile, Repair
from veilcap.storage.places import locate

if TYPE_CHECKING:
    from veilcap.ciphers.contract import Conversion

logger = logging.getLogger("veilcap")

_KEY = typer.Option("--key", metavar="KEYFILE", help="The key file.")
Folder = Annotated[
    str, typer.Option("--output", "-o", metavar="DIR", help="The output folder: a path or a URL.")
]


def encrypt(
    output: Folder,
    inputs: Inputs = None,
    key: Annotated[Path | None, _KEY] = None,
    recipients: Annotated[
        list[str] | None,
        typer.Option(
            "--recipient", metavar="age1...", help="Encrypt for this public key. May be repeated."
        ),
    ] = None,
    size: Annotated[
        str | None,
        typer.Option(metavar="N|original", help="But for age: an N x N copy (256), or all."),
    ] = None,
    regions: RegionsFile = None,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
) -> None:
    """Encrypt files. Each output bears its input's name, and the cipher's suffix."""
    from veilcap.ciphers import DEFAULT, cipher_for, load_key

    if not (key or recipients):
        raise VeilcapError("give --key or --recipient. `veilcap keygen` makes both.")
    loaded = load_key(key) if key else None
    options: dict[str, object] = {"recipients": recipients, "size": size}
    if regions:
        from veilcap.datasets.regions import RegionFile

        options["regions"] = RegionFile(regions)
    cipher = cipher_for(loaded) if loaded else DEFAULT
    work = cipher.sealing(loaded, **{name: x for name, x in options.items() if x is not None})
    _convert(work, inputs, files_from, output, overwrite, resume, key)


def decrypt(
    key: Annotated[Path, _KEY],
    output: Folder,
    inputs: Inputs = None,
    repair: Repair = False,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
) -> None:
    """Decrypt ciphertexts to owner-only files."""
    from veilcap.ciphers import cipher_for, load_key

    work = cipher_for(loaded := load_key(key)).opening(loaded, **{"repair": True} if repair else {})
    _convert(work, inputs, files_from, output, overwrite, resume, key)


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
    from veilcap.ciphers import OPTICAL

    _convert(OPTICAL.exporting(file_format, size), inputs, files_from, output, overwrite, resume)


def _convert(
    work: "Conversion",
    inputs: list[str] | None,
    files_from: Path | None,
    output: str,
    overwrite: bool,
    resume: bool,
    key: Path | None = None,
) -> None:
    from veilcap.ciphers import CIPHERTEXT_SUFFIXES, INPUT_SUFFIXES
    from veilcap.jobs.contract import Policy
    from veilcap.jobs.file_per_input import ConvertedFiles
    from veilcap.storage.finding import EVERY_FILE

    suffixes = work.suffixes or CIPHERTEXT_SUFFIXES  # another cipher's files are named, not missed
    if suffixes == EVERY_FILE:  # a URL that ends as a photo does is then not listed as a folder
        suffixes |= INPUT_SUFFIXES
    sources = gather_inputs(inputs, files_from, suffixes, work.takes_hidden)
    work.check_inputs(sources)
    named = map(locate, inputs or ()) if overwrite else ()  # even those that look like outputs
    policy = Policy(overwrite, resume, [key, files_from, *named])
    job = ConvertedFiles(sources, folder := locate(output), policy)
    for notice in work.notices:
        logger.warning(notice)
    report, verb = job.run(work), work.activity.removesuffix("ing") + "ed"
    finish(report, verb.lower(), report.summary(verb, "file", folder))
