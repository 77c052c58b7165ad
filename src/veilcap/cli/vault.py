"""The commands `vault list`, `verify`, `move`, `remove`, `rekey` and `repair`."""

import json
import logging
import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from veilcap.base.errors import VeilcapError
from veilcap.base.wording import counted
from veilcap.cli.group import Group
from veilcap.cli.job_options import finish
from veilcap.storage.places import locate
from veilcap.text.printing import printable

if TYPE_CHECKING:
    from veilcap.jobs.vault_commands import VaultFile
    from veilcap.vault.verifying import Verification

log = logging.getLogger("veilcap")
app = typer.Typer(
    cls=Group,
    help="List, verify or reorganise a vault, or change its keys.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Vault = Annotated[str, typer.Argument(metavar="VAULT", help="The vault, as a path or a URL.")]
Key = Annotated[Path, typer.Option("--key", metavar="KEYFILE", help="A key that opens the vault.")]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAMED = 5  # of the files that no key's holder has vouched for


@app.command("list")
def list_files(
    vault: Vault,
    key: Key,
    printed_as: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="text|jsonl",
            help="Print only names, or JSON Lines with each file's size, hash and time.",
        ),
    ] = "text",
) -> None:
    """Print the names of a vault's files. To check that they are whole, use `verify`."""
    from veilcap.jobs.vault_commands import list_vault

    if printed_as not in ("text", "jsonl"):
        raise VeilcapError(f"--format {printed_as}: choose one of text, jsonl")
    files, faults = list_vault(vault, key=key)
    lines = map(_as_json, files) if printed_as == "jsonl" else (printable(x.file) for x in files)
    sys.stdout.write("".join([f"{line}\n" for line in lines]))
    _name_each(faults)
    if faults:
        raise typer.Exit(1)


@app.command()
def verify(
    vault: Vault,
    key: Key,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="DIR",
            help="Also say whether the originals in this folder are all in the vault, and may be "
            "deleted.",
        ),
    ] = None,
) -> None:
    """Decrypt every file in memory, and name any that is missing, damaged or out of place."""
    from veilcap.jobs.vault_commands import verify_vault

    found = verify_vault(vault, key=key, against=against)
    _name_each([*found.faults, *found.objections])
    for line in _verdict(found, vault, against):
        typer.echo(printable(line))
    if not found.is_whole or found.objections:
        raise typer.Exit(1)


@app.command()
def move(
    vault: Vault,
    old: Annotated[str, typer.Argument(metavar="OLD", help="A file or folder in the vault.")],
    new: Annotated[
        str, typer.Argument(metavar="NEW", help="Its new name, or a folder to move it into.")
    ],
    key: Key,
) -> None:
    """Rename a file or a folder. Nothing is replaced, and no photo is uploaded again."""
    from veilcap.jobs.vault_commands import move_in_vault

    typer.echo(f"Moved {counted(len(move_in_vault(vault, old, new, key=key)), 'file')}")


@app.command()
def remove(
    vault: Vault,
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME...", help="Files or folders in the vault, as `vault list` names them."
        ),
    ],
    key: Key,
    index: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Erase them from this index too, with their corrections."
        ),
    ] = None,
) -> None:
    """Erase files and their names from a vault, for good."""
    from veilcap.jobs.vault_commands import remove_from_vault

    removal = remove_from_vault(vault, names, key=key, index=index)
    typer.echo(
        f"Removed {counted(len(removal.removed), 'file')}. Backups, and a cloud's bin or earlier "
        "versions, may still hold an encrypted copy."
    )


@app.command()
def rekey(
    vault: Annotated[
        str, typer.Argument(metavar="VAULT", help="A vault, or a folder of NAME.age files.")
    ],
    key: Key,
    output: Annotated[
        str,
        typer.Option("--output", "-o", metavar="NEW", help="The new vault, as a path or a URL."),
    ],
    new_key: Annotated[
        Path | None,
        typer.Option(metavar="KEYFILE", help="Your key for the new vault. By default it is --key."),
    ] = None,
    recipients: Annotated[
        list[str] | None,
        typer.Option(
            "--recipient",
            metavar="age1...",
            help="Let the key with this recipient open the new vault too. May be repeated.",
        ),
    ] = None,
    index: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Also change this index's keys, and make it look for its files in the new vault.",
        ),
    ] = None,
) -> None:
    """Copy a vault into a new one that other keys open, to share it or to take access away.

    The old vault is not changed. If the command is stopped, run it again.
    """
    from veilcap.jobs.rekeying import rekey_vault

    report = rekey_vault(
        vault, output, key=key, new_key=new_key, recipients=recipients or (), index=index
    )
    verdict = "It is NOT complete, so keep the old one."
    if not report.errors:
        others = report.recipients - 1
        verdict = f"It has been verified. It opens for {new_key or key}"
        verdict += f" and {counted(others, 'other key')}." if others else " alone."
    finish(report, "encrypted", f"{report.summary('Encrypted', 'file', locate(output))}. {verdict}")


@app.command()
def repair(
    vault: Vault,
    key: Key,
    recipients: Annotated[
        list[str] | None,
        typer.Option(
            "--recipient",
            metavar="age1...",
            help="Needed only if all of the vault's lists of files are lost. Repeat it for each of "
            "the vault's other keys.",
        ),
    ] = None,
) -> None:
    """List files again that the vault has lost track of, and accept the vault as it is now.

    It cannot restore a damaged file. For that, encrypt the original again.
    """
    from veilcap.jobs.vault_commands import repair_vault

    found = repair_vault(vault, key=key, recipients=recipients or ())
    for name in found:
        typer.echo(printable(name))
    log.info(f"Listed {counted(len(found), 'file')} again. Now run `veilcap vault verify`.")


def _as_json(file: "VaultFile") -> str:
    modified = _EPOCH + timedelta(microseconds=file.modified // 1000)
    return json.dumps(file._asdict() | {"modified": modified.isoformat()})


def _name_each(faults: Iterable[str]) -> None:
    for fault in faults:
        log.error("error: %s", fault)


def _verdict(found: "Verification", vault: str, against: str | None) -> Iterable[str]:
    whole = counted(found.files, "file")
    if found.is_whole:
        yield f"The vault is whole: {whole} verified."
    else:
        yield f"The vault is NOT whole: {counted(len(found.faults), 'fault')}; {whole} verified."
    if unknown := found.unauthenticated:
        names = ", ".join(unknown[:_NAMED]) + ", ..." * (len(unknown) > _NAMED)
        yield (
            f"Not authenticated: {counted(len(unknown), 'file')} ({names}). Anyone who knows the "
            "vault's recipients could have added such a file."
        )
    if against is not None and found.originals_may_go:
        held = counted(found.originals or 0, "file")
        yield f"The originals may be deleted: the vault holds all of {locate(against)} ({held})."
    elif against is not None:
        yield f"Do NOT delete the originals in {locate(against)}."
    if isinstance(locate(vault), Path):
        yield "If this folder is synced, its copy in the cloud was not checked."
