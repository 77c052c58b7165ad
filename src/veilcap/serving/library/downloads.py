"""Original files as HTTP answers: whole or a range, and decrypted a piece at a time."""

import re
from asyncio import Semaphore
from collections.abc import AsyncIterator, Awaitable, Callable

from starlette.exceptions import HTTPException
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from veilcap.serving.library.originals import OpenOriginal
from veilcap.serving.uploads import RETRY_AFTER

PieceReader = Callable[[OpenOriginal, int, int], Awaitable[bytes]]  # a start and a count

_RANGE = re.compile(r"bytes=([0-9]{0,20})-([0-9]{0,20})", re.IGNORECASE)


def requested_range(header: str | None, length: int) -> range | None:
    """None for the whole file, which RFC 9110 allows for several ranges or a malformed one."""
    found = _RANGE.fullmatch(header or "")
    if not found or not any(found.groups()):
        return None
    first, last = found.groups()
    if first and last and int(last) < int(first):
        return None
    if not first:  # the file's last bytes
        wanted = range(max(length - int(last), 0), length)
    elif not last:
        wanted = range(int(first), length)
    else:
        wanted = range(int(first), min(int(last) + 1, length))
    if not wanted:
        cause = f"the range lies outside the file, which has {length:,} bytes"
        raise HTTPException(416, cause, {"Content-Range": f"bytes */{length}"})
    return wanted


class Download(StreamingResponse):
    """Damage, or a change to the file, breaks it off short of its length, which clients notice."""

    def __init__(
        self,
        original: OpenOriginal,
        range_header: str | None,
        read_piece: PieceReader,
        places: Semaphore,
    ) -> None:
        """`places` bounds how many are sent at once, since each holds a piece in memory."""
        self._original, self._read_piece, self._places = original, read_piece, places
        length = original.length
        part = requested_range(range_header, length)
        wanted = part or range(length)
        headers = {
            "Accept-Ranges": "bytes",
            "Content-Disposition": "attachment",
            "Content-Length": str(len(wanted)),
            "Content-Security-Policy": "sandbox",
            "X-Accel-Buffering": "no",  # or nginx would keep a slow client's bytes on its disk
        }
        if part:
            headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{length}"
        super().__init__(self._pieces(wanted), 206 if part else 200, headers, original.media_type)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._places.locked():
            raise HTTPException(503, "too many files are being sent: try again soon", RETRY_AFTER)
        async with self._places:
            await super().__call__(scope, receive, send)

    async def _pieces(self, wanted: range) -> AsyncIterator[bytes]:
        step = self._original.source.piece_bytes
        for start in range(wanted.start, wanted.stop, step):
            yield await self._read_piece(self._original, start, min(step, wanted.stop - start))
