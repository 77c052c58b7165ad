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
from veilcap.ciphers.contract import CipherKey, Conversion
from veilcap.jobs.contract import Policy, Report
from veilcap.jobs.converting.job import ConvertedFiles
from veilcap.storage.finding import EVERY_FILE, gather_inputs
from veilcap.storage.places import locate

log = logging.getLogger(__name__)


def encrypt_files(
    inputs: Paths,
    output: StrPath,
    *,
    key: CipherKey | StrPath | None = None,
    recipients: str | Iterable[str] = (),
    size: int | str | None = None,
    regions: StrPath | None = None,
    include_encrypted: bool = False,
    files_from: StrPath | None = None,
    overwrite: bool = False,
    resume: bool = False,
) -> Report:
    """Encrypt files, folders or URLs into the folder `output`, as `veilcap encrypt` does.

    `key` is a key or its file's path. An input that fails is named in the report's `errors`, and
    the others go on. A fault that stops the whole job is raised as a `VeilcapError`.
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
    return _run(work, inputs, output, files_from, overwrite, resume, key)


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
    return _run(work, inputs, output, files_from, overwrite, resume, key)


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
    return _run(work, inputs, output, files_from, overwrite, resume)


def _run(
    work: Conversion,
    inputs: Paths,
    output: StrPath,
    files_from: StrPath | None,
    overwrite: bool,
    resume: bool,
    key: CipherKey | StrPath | None = None,
) -> Report:
    given = as_list(inputs)
    listing = as_path(files_from)
    suffixes = work.suffixes or CIPHERTEXT_SUFFIXES  # another cipher's files are named, not missed
    if suffixes == EVERY_FILE:  # a URL that ends as a photo does is then not listed as a folder
        suffixes |= INPUT_SUFFIXES
    sources = gather_inputs(given, listing, suffixes, work.takes_hidden, takes_placeholders=True)
    work.check_inputs(sources)
    protected = [listing, as_path(key)]
    named = map(locate, given) if overwrite else ()  # even those that look like outputs
    job = ConvertedFiles(sources, locate(output), Policy(overwrite, resume, [*protected, *named]))
    for notice in work.notices:
        log.warning(notice)
    return job.run(work)
