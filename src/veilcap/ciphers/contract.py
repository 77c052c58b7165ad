"""What every cipher offers. Only a cipher knows its own files."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from veilcap.base.errors import FatalError, FormatError, VeilcapError
from veilcap.base.files import StrPath, write_atomic
from veilcap.storage.sources import HEAD_BYTES, Source

MOVE_AWAY = "Move it away, or choose another output folder."
_FLAGS = {"parameters": "--parameter", "recipients": "--recipient"}
_MAX_KEY_BYTES = 24 * 4096**2  # two of the largest masks in base64, with room to spare


class OtherSettingsError(FatalError):
    """An output was made with another key or size, so the rest of its folder will have been too."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause}. Resume with the same settings, or choose another output folder."
        )


class CipherKey(Protocol):
    """Any cipher's key, or a lens."""

    @property
    def id(self) -> str:
        """Its public name."""

    def secret_for(self, purpose: str) -> bytes:
        """32 bytes that only its holder can know, and that tell nothing of it."""


class Converted(NamedTuple):
    pieces: Iterable[bytes]  # they may fail on the way, and then no output is left
    modified: int | None = None  # the output's time, in nanoseconds
    # The source's SHA-256, once `pieces` has run out. Given where `is_output` could not tell.
    source_digest: Callable[[], str] | None = None


class Conversion(ABC):
    """From one file to another. A `VeilcapError` fails that input, and the rest go on."""

    activity: str  # for the progress bar
    # Those of the files that it takes from folders. None stands for all ciphertexts.
    suffixes: frozenset[str] | None = None
    takes_hidden = False
    output_suffix: ClassVar[str | None] = None  # if it would otherwise take its own outputs
    is_sealing = False  # its outputs may become the only copy of its inputs
    is_secret = False  # whether all of its outputs are

    @property
    @abstractmethod
    def settings(self) -> object:
        """All that decides an output besides its input. It is public, and JSON holds it."""

    @property
    def notices(self) -> list[str]:
        """What a user should know before it runs."""
        return []

    @property
    def may_replace(self) -> bool:
        """Whether an edited sidecar can take the place of its earlier output."""
        return True

    @property
    def opens_with(self) -> CipherKey | None:
        """The key whose ciphertexts its inputs must be, if any."""
        return None

    def check_inputs(self, sources: Sequence[Source]) -> None:  # noqa: B027
        """Refuse inputs that cannot go together."""

    @abstractmethod
    def output_name(self, source: Source) -> str:
        """The output's path within the output folder."""

    @abstractmethod
    def output_bytes(self, source: Source) -> int:
        """About how much room the output needs, from the head of the input, which it checks."""

    def guess_bytes(self, length: int) -> int:
        """`output_bytes` from the length alone, since a remote input's head costs a request."""
        return length

    def source_modified(self, output: Source) -> int | None:
        """The modification time of the input that `output` was made from, if it records that."""
        return None

    def has_secret_output(self, source: Source) -> bool:
        return self.is_secret

    @abstractmethod
    def convert(self, source: Source) -> Converted: ...

    @abstractmethod
    def is_output(self, source: Source, output: Source) -> bool | None:
        """Whether `output` holds what `source` gives; None if only a key could tell.

        `OtherSettingsError` if other settings made it.
        """


class Cipher(ABC):
    name: str
    suffix: str
    key_types: tuple[type, ...]
    seals_files = False  # any file's own bytes, and not just a picture's pixels

    @abstractmethod
    def is_ciphertext(self, head: bytes) -> bool:
        """`head` is a file's first `HEAD_BYTES`, or more."""

    @abstractmethod
    def is_key_file(self, head: bytes) -> bool: ...

    @abstractmethod
    def parse_key(self, data: bytes, name: str) -> CipherKey:
        """From a key file's content, which no error may quote."""

    @abstractmethod
    def make_key_file(self, path: Path, **options: Any) -> str:
        """Save a new key, and say what is public of it. `options` are the flags of `keygen`."""

    @abstractmethod
    def check(self, source: Source, key: Any) -> None:
        """Refuse, by its head, a ciphertext that `key` will not open."""

    @abstractmethod
    def open(self, source: Source, key: Any) -> Source:
        """The plain file that `decrypt` would write. No part of it touches a disk."""

    @abstractmethod
    def sealing(self, key: Any, **options: Any) -> Conversion:
        """`options` are the flags of `encrypt`."""

    @abstractmethod
    def opening(self, key: Any, **options: Any) -> Conversion:
        """`options` are the flags of `decrypt`."""

    def refuse_options(self, options: Mapping[str, object]) -> None:
        if flags := ", ".join(_FLAGS.get(x, "--" + x.replace("_", "-")) for x in options):
            raise VeilcapError(
                f"{flags}: not for {self.name} keys. `veilcap keygen --cipher` chooses the cipher."
            )


def without_suffix(name: str, suffix: str) -> str:
    return name[: -len(suffix)] if name.lower().endswith(suffix) else name


def write_key_file(path: Path, data: bytes | str) -> None:
    if os.path.lexists(path):
        raise VeilcapError(
            f"{path}: already exists. A key is never written over a file; choose another name."
        )
    write_atomic(path, data, overwrite=False, private=True)


def read_key_file(path: StrPath, is_key_file: Callable[[bytes], bool]) -> bytes:
    try:
        with Path(path).open("rb") as file:  # may be a pipe from a password manager: no seeking
            if not is_key_file(head := file.read(HEAD_BYTES)):
                raise FormatError(
                    f"{path}: not a veilcap key file (UTF-8 text that `veilcap keygen` writes)"
                )
            rest = islice(iter(partial(file.read, 2**20), b""), _MAX_KEY_BYTES // 2**20)
            data = b"".join([head, *rest])
            if file.read(1):
                raise FormatError(f"{path}: past the limit of {_MAX_KEY_BYTES:,} bytes for a key")
            return data
    except OSError as error:
        if re.search(r"(?i)SECRET-KEY-|[0-9a-f]{64}", str(path)):
            raise VeilcapError("--key takes a key file's path, and not the key itself") from None
        raise VeilcapError(f"{path}: the key cannot be read ({error.strerror})") from error
