"""The way from a row of the index back to its file."""

from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from veilcap.base.errors import VeilcapError
from veilcap.ciphers import unsealed
from veilcap.ciphers.contract import CipherKey
from veilcap.index.database import Database
from veilcap.index.entries import FILES, Hit, as_blob, from_blob
from veilcap.index.videos import outline_of
from veilcap.storage.sources import Source
from veilcap.vault.locating import VaultLocator

if TYPE_CHECKING:
    from veilcap.documents.document import Part


class Original(NamedTuple):
    """A file that still has the content that was indexed."""

    stored: Source
    plain: Source  # decrypted as it is read, if age sealed it
    sha256: str  # of that
    page: int


class Originals:
    def __init__(self, database: Database, key: CipherKey | None) -> None:
        self._database, self.key, self._locator = database, key, VaultLocator(key)

    def holding(self, picture: int) -> Original:
        """Any of the files that hold it."""
        return self._find("id = ?", picture, f"the index has no picture {picture}")

    def of(self, hit: Hit) -> Original:
        """That very file, and not a copy, which may have other sidecars."""
        return self._find("name = ?", as_blob(hit.file), f"{hit.file}: is not in the index")

    def part(self, picture: int) -> "Part":
        """The photo, page or frame itself. A video is not scanned again for it."""
        from veilcap.documents.document import Document  # a search starts sooner without them
        from veilcap.documents.videos import Scan

        stored, _, sha256, page = self.holding(picture)
        outline = outline_of(self._database, sha256)
        scan = Scan(outline, sha256, stored.fingerprint_now()) if outline else None
        # A long GIF may have been indexed as a photo, and is then shown as one.
        return Document(stored.name, stored, self.key, scan=scan, videos=False).part(page)

    def unsealed(self, sidecar: Source) -> Source:
        return unsealed(sidecar, self.key)

    def _find(self, which: str, value: object, if_none: str) -> Original:
        query = f"SELECT name, location, size, stamp, content, page FROM {FILES} WHERE {which}"
        rows, cause = self._database.rows(query, value), if_none
        with suppress(VeilcapError, IndexError):
            return self._open(*rows[0])
        self._locator = VaultLocator(self.key)  # a vault may have changed meanwhile
        for row in rows:
            try:
                return self._open(*row)
            except VeilcapError as error:
                cause = str(error)
        raise VeilcapError(cause)

    def _open(
        self, name: bytes, location: bytes, size: int, stamp: str | None, content: str, page: int
    ) -> Original:
        file_name = from_blob(name) if page == 1 else from_blob(name).rpartition("#")[0]
        stored = Source(file_name, self._locator.locate(from_blob(location)))
        plain, sha256 = unsealed(stored, self.key), content.partition("#")[0]
        now = stored.fingerprint()
        is_untouched = bool(stamp) and (now.size, now.stamp) == (size, stamp)
        if not is_untouched and plain.digest() != sha256:
            raise VeilcapError(f"{file_name}: has changed since it was indexed")
        return Original(stored, plain, sha256, page)
