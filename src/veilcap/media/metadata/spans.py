"""A stretch of a file, of which only what is asked for is read."""

import io
from typing import BinaryIO, NamedTuple, Self

MAX_BLOCK_BYTES = 2**24  # of one block of metadata, stored or unpacked. The rest is not read


class Span(NamedTuple):
    """Nothing outside it can be read, wherever a damaged offset or length points."""

    file: BinaryIO
    start: int
    length: int

    @classmethod
    def of(cls, content: BinaryIO | bytes) -> Self:
        file = io.BytesIO(content) if isinstance(content, bytes) else content
        return cls(file, 0, file.seek(0, io.SEEK_END))

    def part(self, at: int, length: int | None = None) -> "Span":
        at = min(max(at, 0), self.length)
        rest = self.length - at
        return Span(
            self.file, self.start + at, rest if length is None else max(min(length, rest), 0)
        )

    def read(self, at: int = 0, count: int = MAX_BLOCK_BYTES) -> bytes:
        part = self.part(at, count)
        self.file.seek(part.start)
        return self.file.read(part.length)

    def number(self, at: int, size: int) -> int:
        """Unsigned, with its highest byte first."""
        return int.from_bytes(self.read(at, size))
