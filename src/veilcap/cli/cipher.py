"""The commands `encrypt`, `decrypt` and `arrays`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from veilcap.cli.job_options import FilesFrom, Inputs, Overwrite, Resume, finish
from veilcap.cli.model_options import RegionsFile, Repair
from veilcap.storage.places import locate

if TYPE_CHECKING:
    from veilcap.jobs.contract import Report

_KEY = typer.Option("--key", metavar="KEYFILE", help="Your key file, from `veilcap keygen`.")
Folder = Annotated[
    str,
    typer.Option(
        "--output", "-o", metavar="DIR", help="The folder to write into, as a path or a URL."
    ),
]


def encrypt(
    output: Folder,
    inputs: Inputs = None,
    key: Annotated[Path | None, _KEY] = None,
    recipients: Annotated[
        list[str] | None,
        typer.Option(
            "--recipient",
            metavar="age1...",
            help="Let the key with this recipient, its public half, open the files. May be "
            "repeated.",
        ),
    ] = None,
    under: Annotated[
        str | None,
        typer.Option(
            metavar="FOLDER",
            help="Put the inputs into this folder within the vault, such as 2024/may.",
        ),
    ] = None,
    visible_names: Annotated[
        bool,
        typer.Option(
            "--visible-names",
            help="Write a/b.jpg as a/b.jpg.age, instead of making a vault. Whoever stores the "
            "files then sees their names and sizes.",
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
            help="Encrypt files that are already encrypted with age a second time. By default "
            "they are left out.",
        ),
    ] = False,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
) -> None:
    """Encrypt files into a vault, which hides their names, or add them to one.

    The originals are not changed. If a file has changed since it was added, both versions are
    kept, unless you pass --overwrite, which deletes the earlier one. A vault needs no --resume.
    Names stay visible in a folder that already holds NAME.age files, and with a research cipher.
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
    """Decrypt a vault, a part of one, or other encrypted files. Only you can read the results."""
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
