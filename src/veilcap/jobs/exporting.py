"""The job behind `search --export`: the hits' original files, with their sidecars."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath, atomic_writer, require_writable_folder
from veilcap.base.progress import progress
from veilcap.base.secrecy import secret
from veilcap.ciphers import plain_name
from veilcap.datasets.names import safe_name
from veilcap.documents.live_photos import live_videos_beside
from veilcap.documents.sidecars import SidecarLister
from veilcap.index.entries import Hit
from veilcap.index.library import Index
from veilcap.index.originals import Originals
from veilcap.jobs.contract import Report
from veilcap.storage.places import Neighbours, inside, locate
from veilcap.storage.sources import Source
from veilcap.vault.locating import VaultLocator


def export_hits(index: Index, hits: Iterable[Hit], folder: StrPath) -> Report:
    """Copy the hits' files and their sidecars into `folder`, decrypted if age sealed them.

    They get their names in results, and only their owner can read them. No file is replaced: one
    that is there already counts as `skipped` if it is the same, and is among the `errors` if not.
    """
    export = _Export(index.originals, _checked(folder))
    files = {hit.path: hit for hit in hits}  # several pages of one document may be hits
    with secret(), progress("Exporting", len(files), "file") as bar:
        for hit in files.values():
            export.add(hit)
            bar.update()
    return export.report


def _checked(given: StrPath) -> Path:
    """Refuses a place that cannot take plain, owner-only files."""
    if not os.fspath(given):
        raise VeilcapError("--export: needs the name of a folder")
    if not isinstance(folder := locate(given), Path):
        raise VeilcapError(f"--export {folder}: must be a folder on this machine")
    if VaultLocator(None).split(folder):
        raise VeilcapError(f"--export {folder}: is in a vault, and the files would be readable")
    require_writable_folder(folder)
    return folder


class _Export:
    def __init__(self, originals: Originals, folder: Path) -> None:
        self._originals, self._folder = originals, folder
        self._sidecars, self._neighbours = SidecarLister(), Neighbours()
        self.report = Report()

    def add(self, hit: Hit) -> None:
        try:
            stored, plain, sha256, _ = self._originals.of(hit)
            is_new = self._copy(stored, plain, sha256)
            # No search lists a Live Photo's video, since its still stands for it.
            videos = live_videos_beside(stored, self._neighbours, self._originals.key)
            for other in [*self._sidecars.of(stored), *videos]:
                is_new |= self._copy(other, self._originals.unsealed(other))
        except (VeilcapError, OSError) as error:
            self.report.fail(Source(hit.file, Path()), error)
        else:
            self.report.written += is_new
            self.report.skipped += not is_new

    def _copy(self, stored: Source, plain: Source, sha256: str | None = None) -> bool:
        """False if the same file is there already."""
        name = safe_name(stored.name if plain is stored else plain_name(stored.name))
        target = Path(str(inside(self._folder, name)))
        if not target.resolve().is_relative_to(self._folder.resolve()):
            raise VeilcapError(f"{target}: a link there leads out of {self._folder}")
        if target.exists() or target.is_symlink():
            if Source(str(target), target).digest() == (sha256 or plain.digest()):
                return False
            raise VeilcapError(f"{target}: already exists, and differs. Choose another folder.")
        with atomic_writer(target, overwrite=False, modified=plain.modified()) as file:
            digest = hashlib.sha256()
            for piece in plain.pieces():
                digest.update(piece)
                file.write(piece)
            if sha256 not in (None, digest.hexdigest()):
                raise VeilcapError(f"{stored.name}: has changed since it was indexed")
        return True
