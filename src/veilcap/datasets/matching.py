"""The one way to find what a written name means, for photos, split lists, sidecars and scores."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from veilcap.base.errors import VeilcapError
from veilcap.ciphers import plain_name
from veilcap.datasets.names import (
    fold,
    is_original,
    is_photo_name,
    name_key,
    safe_name,
    split_suffixes,
)
from veilcap.storage.sources import HEAD_BYTES, Source
from veilcap.storage.url import Place
from veilcap.text.printing import printable

_COCO_NAME = re.compile(r"(?:^|/)(?:COCO_[a-z]+\d{4}_)?(0\d{11})\.[^/]+$")


class NameIndex:
    """Names by every tail of their paths, since a list may give more folders, or fewer."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_tail: dict[str, list[str]] = {}
        for name in names:
            for tail in _tails(name):
                self._by_tail.setdefault(tail, []).append(name)

    def alike(self, name: str) -> list[str]:
        """Those with its stem, and with none of its folders spelt otherwise."""
        for dropped, tail in enumerate(_tails(name)):
            names = self._by_tail.get(tail, [])
            if names := [x for x in names if _key(x) == tail] if dropped else names:
                return names
        return []

    def same_photo(self, name: str) -> list[str]:
        """The best of those `alike` whose extensions agree too. Several are an ambiguity."""
        names = [x for x in self.alike(name) if _extends(x, name) or _extends(name, x)]
        return _best(names, name, "")


@dataclass(frozen=True, slots=True)
class Match:
    files: list[str]  # none: missing; several: ambiguous
    loose: bool = False  # the file's folder or extension is not the one that was written


class PhotoIndex(NameIndex):
    """The files under one folder, which may have been moved or converted."""

    def __init__(self, root: Place, files: list[str]) -> None:
        super().__init__(files)
        self.root, self.photos = root, list(filter(is_photo_name, files))
        self._photo_folders = {fold(file).split("/")[-2] for file in self.photos if "/" in file}
        self._by_number: dict[str, list[str]] = {}  # COCO_val2014_000000000139.jpg goes by 139
        for file in self.photos:
            if found := _COCO_NAME.search(file):
                self._by_number.setdefault(found[1].lstrip("0"), []).append(file)

    def find(self, name: str, near: str = "") -> Match:
        """The best files for `name`, which was written in a file in the folder `near`."""
        tail = key = _key(name)
        if key not in self._by_tail and (name.isdecimal() or _COCO_NAME.fullmatch(name)):
            return Match(self._by_number.get(key.rpartition("_")[2].lstrip("0"), []), loose=True)
        while tail not in self._by_tail:
            # Leading folders may be those of another machine. But if `dogs/` is here, then
            # `dogs/1.jpg` is missing, and is not `cats/1.jpg`.
            folder, _, tail = tail.partition("/")
            if not tail or ("/" not in tail and folder in self._photo_folders):
                return Match([])
        files = _best(self._by_tail[tail], name, near)
        if len(files) > 1 and self._are_copies(files):
            files = files[:1]
        return Match(files, loose=tail != key or not _extends(files[0], name))

    def _are_copies(self, files: list[str]) -> bool:
        """Archives unpacked twice leave every photo in a doubled folder as well."""
        first, *others = (Source(file, self.root / file) for file in files)
        try:
            sample = first.length(), first.read(HEAD_BYTES)
            return all((other.length(), other.read(HEAD_BYTES)) == sample for other in others)
        except VeilcapError:
            return False


def _key(name: str) -> str:
    """As the text format prints it, so that a name which was escaped there is found too."""
    return name_key(safe_name(name if name.isprintable() else printable(name)))


def _tails(name: str) -> Iterator[str]:
    tail = _key(name)
    while tail:
        yield tail
        tail = tail.partition("/")[2]


def _extends(file: str, name: str) -> bool:
    """`a.jpg` is also its ciphertext and, once decrypted, `a.jpg.png`. Plain `a` is any of them."""
    return split_suffixes(file)[1].lower().startswith(split_suffixes(plain_name(name))[1].lower())


def _best(files: list[str], name: str, near: str) -> list[str]:
    def rank(file: str) -> tuple[bool, ...]:
        return (
            _extends(file, name),
            _key(file) == _key(near + name),
            _key(file) == _key(name),
            file.startswith(near),
            f"/{plain_name(file)}".endswith(f"/{plain_name(name)}"),  # to the letter
            (plain_name(file) == file) == (plain_name(name) == name),
            not is_original(file),
        )

    best = max(map(rank, files)) if len(files) > 1 else None
    return [file for file in files if best is None or rank(file) == best]
