"""The commands `encrypt`, `decrypt` and `arrays`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from veilcap.cli.job_options import FilesFrom, Inputs, Overwrite, Resume, finish
from veilcap.cli.model_options import RegionsFile, Repair
from veilcap.storage.places import locate

if TYPE_CHECKING:
    from veilcap.jobs.contract import Report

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
    under: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="File the inputs in this folder of the output."),
    ] = None,
    visible_names: Annotated[
        bool,
        typer.Option(
            "--visible-names",
            help="Write a/b.jpg as a/b.jpg.age, and no vault. The store then sees names and sizes.",
        ),
    ] = False,
    size: Annotated[
        str | None,
        typer.Option(
            metavar="N|original",
            help="Research ciphers only. Encrypts an N x N copy (256 by default), or with "
            "`original` the full picture.",
        ),
    ] = None,
    regions: RegionsFile = None,
    include_encrypted: Annotated[
        bool,
        typer.Option(
            "--include-encrypted",
            help="Seal age files a second time. By default they are left out.",
        ),
    ] = False,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
) -> None:
    """Encrypt files into a vault, which hides their names, or add them to one.

    A file that has changed is sealed beside its earlier version, which stays. A folder of NAME.age
    files keeps that layout, and the research ciphers always show names.
    """
    from veilcap.jobs.converting.commands import encrypt_files

    report = encrypt_files(
        inputs or (),
        output,
        key=key,
        recipients=recipients or (),
        under=under,
        visible_names=visible_names,
        size=size,
        regions=regions,
        include_encrypted=include_encrypted,
        files_from=files_from,
        overwrite=overwrite,
        resume=resume,
    )
    _finish(report, "Encrypted", output)


def decrypt(
    key: Annotated[Path, _KEY],
    output: Folder,
    inputs: Inputs = None,
    repair: Repair = False,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
) -> None:
    """Decrypt a vault, a part of one, or ciphertexts to owner-only files."""
    from veilcap.jobs.converting.commands import decrypt_files

    report = decrypt_files(
        inputs or (),
        output,
        key=key,
        repair=repair,
        files_from=files_from,
        overwrite=overwrite,
        resume=resume,
    )
    _finish(report, "Decrypted", output)


def arrays(
    output: Folder,
    inputs: Inputs = None,
    file_format: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="npy|mat",
            help="Write npy files for NumPy, or mat files for MATLAB.",
        ),
    ] = "npy",
    size: Annotated[
        str | None,
        typer.Option(
            metavar="N|HxW",
            help="The size at which a key's masks are exported. The default is 256, or the size "
            "of your own masks.",
        ),
    ] = None,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
) -> None:
    """Export DRPE ciphertexts and keys as arrays.

    A key becomes its two masks, which are as secret as the key.
    """
    from veilcap.jobs.converting.commands import export_arrays

    report = export_arrays(
        inputs or (),
        output,
        format=file_format,
        size=size,
        files_from=files_from,
        overwrite=overwrite,
        resume=resume,
    )
    _finish(report, "Exported", output)


def _finish(report: "Report", verb: str, output: str) -> None:
    finish(report, verb.lower(), report.summary(verb, "file", locate(output)))
