"""`encrypt`, `decrypt` and `arrays` as Python functions. The commands are thin calls of them."""

import logging
from collections.abc import Iterable
from pathlib import Path

from veilcap.base.arguments import Paths, as_list, as_path
from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath
from veilcap.ciphers import (
    CIPHERTEXT_SUFFIXES,
    DEFAULT,
    INPUT_SUFFIXES,
    OPTICAL,
    as_key,
    cipher_for,
)
from veilcap.ciphers.age.cipher import Sealing
from veilcap.ciphers.contract import CipherKey, Conversion
from veilcap.jobs.contract import Policy, Report
from veilcap.jobs.converting.into_vault import add_to_vault
from veilcap.jobs.converting.job import ConvertedFiles
from veilcap.jobs.converting.layouts import vault_for
from veilcap.storage.finding import EVERY_FILE, gather_inputs
from veilcap.storage.places import AS_STORED, Locator, locate, require_writable
from veilcap.storage.sources import Source
from veilcap.storage.url import Place
from veilcap.vault.entries import checked_path
from veilcap.vault.locating import VaultLocator
from veilcap.vault.paths import VaultPath

log = logging.getLogger(__name__)


def encrypt_files(
    inputs: Paths,
    output: StrPath,
    *,
    key: CipherKey | StrPath | None = None,
    recipients: str | Iterable[str] = (),
    under: str | None = None,
    visible_names: bool = False,
    size: int | str | None = None,
    regions: StrPath | None = None,
    include_encrypted: bool = False,
    files_from: StrPath | None = None,
    overwrite: bool = False,
    resume: bool = False,
) -> Report:
    """Encrypt files, folders or URLs into the vault `output`, as `veilcap encrypt` does.

    `key` is a key or its file's path. `under` is a folder within `output`. `visible_names` writes
    NAME.age files instead. An input that fails is named in the report's `errors`, and the others
    go on. A fault that stops the whole job is raised as a `VeilcapError`.
    """
    options: dict[str, object] = {}
    if listed := [recipients] if isinstance(recipients, str) else list(recipients):
        options["recipients"] = listed
    if not (key or listed):
        raise VeilcapError("give --key or --recipient. `veilcap keygen` makes both.")
    loaded = as_key(key) if key else None
    if size is not None:
        options["size"] = str(size)
    if regions is not None:
        from veilcap.datasets.regions import RegionFile  # slow to import, and seldom needed

        options["regions"] = RegionFile(Path(regions))
    if include_encrypted:
        options["include_encrypted"] = True
    cipher = cipher_for(loaded) if loaded else DEFAULT
    work = cipher.sealing(loaded, **options)
    folder = locate(output)
    require_writable(folder)
    below = checked_path(under.rstrip("/")) if under else ""
    shows_names = visible_names or not isinstance(work, Sealing)  # as the other ciphers do
    vault = vault_for(folder, work.settings, shows_names)
    locator = VaultLocator(loaded, vault[0] if vault else None)
    sources, policy = _plan(work, inputs, files_from, overwrite, resume, key, locator)
    if vault and isinstance(work, Sealing):
        within = "/".join(filter(None, [vault[1], below]))
        return add_to_vault(sources, vault[0], within, work, policy)
    if below:
        folder = folder / below if isinstance(folder, Path) else (folder / below).as_root()
    return _run(work, sources, folder, policy)


def decrypt_files(
    inputs: Paths,
    output: StrPath,
    *,
    key: CipherKey | StrPath,
    repair: bool = False,
    files_from: StrPath | None = None,
    overwrite: bool = False,
    resume: bool = False,
) -> Report:
    """Decrypt ciphertexts to owner-only files in `output`, as `veilcap decrypt` does."""
    loaded = as_key(key)
    options = {"repair": True} if repair else {}
    work = cipher_for(loaded).opening(loaded, **options)
    sources, policy = _plan(work, inputs, files_from, overwrite, resume, key, VaultLocator(loaded))
    if vault := VaultLocator(None).split(folder := locate(output)):
        raise VeilcapError(f"{vault[0]}: is a vault, and its store would see what is decrypted")
    for source in sources:
        if isinstance(source.path, VaultPath) and source.path.is_unauthenticated:
            log.warning(
                f"{source.name}: is not authenticated. Anyone who knows the vault's recipients "
                "could have added it."
            )
    return _run(work, sources, folder, policy)


def export_arrays(
    inputs: Paths,
    output: StrPath,
    *,
    format: str = "npy",
    size: int | str | None = None,
    files_from: StrPath | None = None,
    overwrite: bool = False,
    resume: bool = False,
) -> Report:
    """Export DRPE ciphertexts' fields and keys' masks, as `veilcap arrays` does."""
    work = OPTICAL.exporting(format, None if size is None else str(size))
    sources, policy = _plan(work, inputs, files_from, overwrite, resume, None, AS_STORED)
    return _run(work, sources, locate(output), policy)


def _plan(
    work: Conversion,
    inputs: Paths,
    files_from: StrPath | None,
    overwrite: bool,
    resume: bool,
    key: CipherKey | StrPath | None,
    locator: Locator,
) -> tuple[list[Source], Policy]:
    given = as_list(inputs)
    listing = as_path(files_from)
    suffixes = work.suffixes or CIPHERTEXT_SUFFIXES  # another cipher's files are named, not missed
    if suffixes == EVERY_FILE:  # a URL that ends as a photo does is then not listed as a folder
        suffixes |= INPUT_SUFFIXES
    sources = gather_inputs(
        given, listing, suffixes, work.takes_hidden, takes_placeholders=True, locator=locator
    )
    work.check_inputs(sources)
    protected = [listing, as_path(key)]
    named = map(locate, given) if overwrite else ()  # even those that look like outputs
    return sources, Policy(overwrite, resume, [*protected, *named])


def _run(work: Conversion, sources: list[Source], folder: Place, policy: Policy) -> Report:
    job = ConvertedFiles(sources, folder, policy)
    for notice in work.notices:
        log.warning(notice)
    return job.run(work)
