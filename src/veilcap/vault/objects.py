"""The age files that hold a vault's files: padded, and labelled in case their log is lost."""

import hashlib
import struct
from collections.abc import Iterable, Iterator, Sequence

from veilcap.base.errors import FormatError, VeilcapError, WrongKeyError
from veilcap.ciphers.age import AgeKey
from veilcap.ciphers.age.payload import CHUNK_BYTES
from veilcap.ciphers.age.sealed import NewFile, SealedFile, Snapshot
from veilcap.storage.sources import Source
from veilcap.vault.entries import NOBODY, Entry, checked_path, path_bytes
from veilcap.vault.layout import new_id

SMALLEST_BYTES = 4096
_LABEL = struct.Struct(">Qq")  # the size and the time. The path follows, and then zeros
_SMALLEST_LABEL_BYTES = 256


def padded_length(length: int) -> int:
    """Padmé (Nikitin et al., 2019): a length keeps as many bits as its exponent has."""
    length = max(length, SMALLEST_BYTES)
    exponent = length.bit_length() - 1
    step = 1 << (exponent - exponent.bit_length())
    return -(-length // step) * step


def power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


class NewObject:
    """Its `entry` is known once its `pieces` have run out."""

    def __init__(
        self, source: Source, path: str, public_keys: Sequence[bytes], expected: str | None
    ) -> None:
        self.id, self._path = new_id(), checked_path(path)
        self._plain, self._file = Snapshot(source), NewFile(public_keys)
        self._total, self._expected = hashlib.sha256(), expected

    def pieces(self) -> Iterator[bytes]:
        plain, length = self._plain, padded_length(self._plain.length)
        label = _LABEL.pack(plain.length, plain.modified) + path_bytes(self._path)
        label = label.ljust(power_of_two(max(len(label), _SMALLEST_LABEL_BYTES)), b"\0")
        content = _padded(plain.pieces(self._total.update), length - plain.length)
        yield from self._file.pieces(content, length, label=label)
        if self._expected not in (None, self._total.hexdigest()):
            raise not_as_listed(self._path)

    def entry(self, holder: str) -> Entry:
        plain, digest = self._plain, self._total.hexdigest()
        tag = self._file.tag
        return Entry(self.id, plain.length, digest, plain.modified, tag, holder, self._path)


def _padded(pieces: Iterable[bytes], zeros: int) -> Iterator[bytes]:
    for piece in pieces:
        filling = min(-len(piece) % CHUNK_BYTES, zeros)  # only the last piece ends within a chunk
        zeros -= filling
        yield piece + bytes(filling) if filling else piece
    for start in range(0, zeros, CHUNK_BYTES):
        yield bytes(min(CHUNK_BYTES, zeros - start))


def open_object(stored: Source, entry: Entry, key: AgeKey) -> Source:
    """Its content and padding. No read of it gives another object's bytes."""
    try:
        sealed = key.open(stored)
    except WrongKeyError:  # the key has opened its log
        raise FormatError(f"{stored.name}: is damaged, or was swapped for another file") from None
    if sealed.tag != entry.tag:
        raise FormatError(f"{stored.name}: was swapped for another file")
    content = sealed.as_source()
    if content.length() != padded_length(entry.size):
        raise not_as_listed(stored.name)
    return content


def check_object(stored: Source, entry: Entry, key: AgeKey) -> None:
    """Decrypt all of it, and keep none."""
    if _digest(open_object(stored, entry, key), entry.size) != entry.sha256:
        raise not_as_listed(stored.name)


def entry_from_label(stored: Source, object_id: str, key: AgeKey) -> Entry:
    """For an object that is in no log. Anyone with a recipient could have made it."""
    sealed = key.open(stored)
    size, modified, path = _read_label(sealed, stored.name)
    digest = _digest(sealed.as_source(), size)
    return Entry(object_id, size, digest, modified, sealed.tag, NOBODY, path)


def not_as_listed(name: str) -> FormatError:
    return FormatError(f"{name}: does not hold what the manifest says")


def _read_label(sealed: SealedFile, name: str) -> tuple[int, int, str]:
    label = sealed.label or b""
    if len(label) > _LABEL.size and sealed.note:
        size, modified = _LABEL.unpack_from(label)
        path = label[_LABEL.size :].rstrip(b"\0").decode(errors="surrogateescape")
        if padded_length(size) == sealed.note.length:
            return size, modified, checked_path(path)
    raise VeilcapError(f"{name}: is not a vault's object")


def _digest(content: Source, size: int) -> str:
    total = hashlib.sha256()
    for piece in content.pieces():
        total.update(piece[:size])
        size = max(size - len(piece), 0)
    return total.hexdigest()
