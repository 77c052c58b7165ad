"""Whether `encrypt` writes a vault or a folder of NAME.age files."""

import os
from collections.abc import Iterator
from pathlib import Path

from veilcap.base.errors import VeilcapError
from veilcap.ciphers import DEFAULT
from veilcap.jobs.ledger import Ledger
from veilcap.storage.finding import is_litter
from veilcap.storage.placeholders import offloaded_name
from veilcap.storage.url import Place
from veilcap.vault.creating import vault_around
from veilcap.vault.layout import PART, stored_files
from veilcap.vault.locating import VaultLocator
from veilcap.vault.memory import Memory


def vault_for(output: Place, settings: object, visible_names: bool) -> tuple[Place, str] | None:
    """The vault to add to or to make, and the folder within it. None for NAME.age files."""
    if isinstance(output, Path) and os.path.lexists(output) and not output.is_dir():
        raise VeilcapError(f"{output}: the output must be a folder, but this is a file")
    found = VaultLocator(None).split(output) if visible_names else vault_around(output)
    has_files = has_sealed = False
    for name in () if found or visible_names else _names(output):
        if (part := PART.fullmatch(name)) and not part[1]:  # a bucket's vault without its marker
            found = output, ""
        has_files, has_sealed = True, has_sealed or _is_sealed(name)
        if has_sealed and isinstance(output, Path):
            break
    if found and visible_names:
        raise VeilcapError(
            f"{found[0]}: is a vault, so it takes an age key, and no --visible-names"
        )
    if found or visible_names:
        return found
    if has_sealed and Memory(output).logs:
        raise VeilcapError(
            f"{output}: was a vault, and now holds NAME.age files, whose store sees their names. "
            "If that is what you want, pass --visible-names."
        )
    if has_sealed or _continues_a_folder(output, settings):
        return None
    if has_files:
        raise not_empty(output, ", or pass --visible-names to write NAME.age files among them")
    return output, ""


def not_empty(folder: Place, advice: str = "") -> VeilcapError:
    return VeilcapError(
        f"{folder}: holds other files, and a vault needs a folder of its own. Choose a new or "
        f"empty one{advice}."
    )


def _continues_a_folder(output: Place, settings: object) -> bool:
    """Whether a new folder lies within one of NAME.age files, and not merely beside one."""
    if not isinstance(output, Path):
        return False
    for folder in Path(os.path.abspath(output)).parents:  # noqa: PTH100
        is_known = False
        for name in _names(folder):
            if not _is_sealed(name):
                return False
            is_known = is_known or "/" not in name or not Ledger(folder, settings).is_empty
        if is_known:
            return True
    return False


def _is_sealed(name: str) -> bool:
    file = name.rpartition("/")[2]
    return (offloaded_name(file) or file).endswith(DEFAULT.suffix) and not PART.fullmatch(name)


def _names(folder: Place) -> Iterator[str]:
    """Lazily on a disk, since `folder` may be as large as a home folder."""
    if not isinstance(folder, Path):
        yield from (x for x in stored_files(folder) if not is_litter(x.rpartition("/")[2]))
        return
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not is_litter(name)]
        below = Path(parent).relative_to(folder)
        wanted = (x for x in files if _is_sealed(x) or not is_litter(x))
        yield from ((below / name).as_posix() for name in wanted)
