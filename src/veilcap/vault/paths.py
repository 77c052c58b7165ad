"""A file or folder within a vault, as a place. Through it, every reader of places reads vaults."""

import errno
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.storage.url import Place, Root, Url
from veilcap.vault.contents import Contents, explain
from veilcap.vault.entries import Entry
from veilcap.vault.naming import family


@dataclass(frozen=True, slots=True, eq=False)
class VaultPath(Url):
    """Reading it gives the content that the manifest names, or fails with an `OSError`."""

    entry: Entry | None = None  # once it has been described
    fault: str | None = None  # if it stands for a log that cannot be read

    @classmethod
    def of(cls, contents: Contents, path: str = "") -> Self:
        shown = str(contents.folder / path if path else contents.folder)
        return cls(Root(contents, path, shown, "", ()))

    def __reduce__(self) -> tuple[Any, ...]:
        """With its own entry, and not the whole manifest. It holds the key."""
        root = replace(self.root, system=self.contents.only(self.path))
        about = self.size, self.stamp, self.modified, self.entry, self.fault
        return type(self), (root, self.below, *about)

    @property
    def contents(self) -> Contents:
        contents: Contents = self.root.system
        return contents

    @property
    def path(self) -> str:
        """Within the vault."""
        return self._path.strip("/")

    @property
    def address(self) -> str:
        prefix, path = self.contents.address_prefix, self.path
        return prefix + path.replace("/", prefix[-1]) if path else prefix[:-1]

    @property
    def is_remote(self) -> bool:
        return isinstance(self.contents.folder, Url)

    @property
    def is_secret(self) -> bool:
        return True

    @property
    def is_fault(self) -> bool:
        return self.fault is not None

    @property
    def is_unauthenticated(self) -> bool:
        """Whether it is a file for which no trusted holder vouches."""
        manifest, copies = self.contents.manifest, self.contents.files.get(self.path)
        return bool(manifest and copies and not manifest.is_authenticated(copies[0]))

    @property
    def suffix(self) -> str:
        is_folder = self.entry is None and self.is_dir()
        return "" if is_folder else super(VaultPath, self).suffix

    @property
    def parent(self) -> Self:
        return self.of(self.contents, self.path.rpartition("/")[0])

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def is_dir(self) -> bool:
        return not self.is_file() and (not self.path or bool(self.contents.under(self.path)))

    def is_file(self) -> bool:
        return self.path in self.contents.files

    def files(self) -> list[Self]:
        if self.is_file():
            return [self.described()]
        faults = self.contents.faults if self.path else self.contents.faults_of_the_whole
        unlisted = [replace(self / name, fault=cause) for name, cause in faults.items()]
        return self._files_at(self.contents.under(self.path)) + unlisted

    def files_like(self, names: Iterable[Place]) -> list[Self]:
        paths = [name.path for name in names if isinstance(name, VaultPath)]
        families, folders = set(map(family, paths)), {x.rpartition("/")[0] for x in paths}
        nearby = (x for x in self.contents.files if x.rpartition("/")[0] in folders)
        return self._files_at([path for path in nearby if family(path) in families])

    def described(self) -> Self:
        entry = self._entry()
        self.contents.describe([entry])
        return self.holding(entry)

    def holding(self, entry: Entry) -> Self:
        stamp = self.contents.stamp(entry)
        return type(self)(self.root, self.below, entry.size, stamp, entry.modified, entry)

    def path_at(self, location: str) -> str | None:
        """The path within this vault that an address stands for, if it lies within it."""
        prefix = self.contents.address_prefix
        if not location.startswith(prefix):
            return None
        return location.removeprefix(prefix).replace(prefix[-1], "/")

    def read(self, start: int, count: int) -> bytes:
        try:
            return self.contents.read_range(self._entry(), start, count)
        except FatalError:
            raise
        except VeilcapError as error:
            raise OSError(errno.EIO, explain(error), str(self)) from None

    def read_bytes(self) -> bytes:
        return self.read(0, self.length())

    def length(self) -> int:
        return self._entry().size

    def write(self, pieces: Iterable[bytes], *, overwrite: bool) -> NoReturn:
        raise OSError(errno.EROFS, "only `veilcap encrypt` adds to a vault", str(self))

    def unlink(self) -> NoReturn:
        raise OSError(errno.EROFS, "only `veilcap vault remove` removes from a vault", str(self))

    def _files_at(self, paths: list[str]) -> list[Self]:
        entries = [self.contents.entry(path) for path in paths]
        self.contents.describe(entries)
        start = len(self.path) + bool(self.path)
        return [(self / entry.path[start:]).holding(entry) for entry in entries]

    def _entry(self) -> Entry:
        if self.entry:
            return self.entry
        if self.fault:
            raise OSError(errno.EIO, self.fault, str(self))
        if self.is_file():
            return self.contents.entry(self.path)
        if self.is_dir():
            cause = "it is a folder" if self.contents.files else "the vault is empty"
            raise IsADirectoryError(errno.EISDIR, cause, str(self))
        if self.contents.faults:  # so it is not known to be gone
            cause = "it is not in the manifest, which has faults: run `veilcap vault verify`"
            raise OSError(errno.EIO, cause, str(self))
        raise FileNotFoundError(errno.ENOENT, "the vault has no such file", str(self))
