"""Carrying SPU's messages between a Unix socket and another server.

SPU's own TLS accepts any certificate of one authority, and believes whatever sender a message
names. So SPU stays on Unix sockets, and its messages travel on our links.
"""

import selectors
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from veilcap.base.errors import VeilcapError
from veilcap.private.links import Link
from veilcap.private.shares import LARGEST_MESSAGE

# A frame of bRPC: "PRPC", the sizes of its body and of the envelope that opens it, and the body.
_HEAD = struct.Struct(">4sII")
_PLAIN_ENVELOPE = (1, 2), (4, 0)  # the method and the call's id; others change how it is read
_SENDER, _CONTENT = (1, 0), (3, 2)


@dataclass
class Inbox:
    """What has come from one server, less SPU's labels, which hold only counters."""

    sender: int
    messages: int = 0
    bytes: int = 0

    def admit(self, envelope: memoryview, message: memoryview) -> bool:
        try:
            outer, inner = _fields(envelope), _fields(message)
        except DecodeError:
            return False
        self.messages += 1
        self.bytes += len(inner.get(_CONTENT, b""))
        is_plain = not any(value for field, value in outer.items() if field not in _PLAIN_ENVELOPE)
        return is_plain and inner.get(_SENDER, 0) == self.sender


def _fields(data: memoryview) -> dict[tuple[int, int], Any]:
    """A protobuf's values, by field number and wire type. As in SPU, the last one counts."""
    return {(x.field_number, x.wire_type): x.data for x in UnknownFieldSet(Empty.FromString(data))}


def relay(caller: Link, callee: Link, inbox: Inbox | None = None) -> None:
    """Pass messages one way and their replies the other, until a link fails."""
    with selectors.DefaultSelector() as selector:
        selector.register(caller.socket, selectors.EVENT_READ, (caller, callee, inbox))
        selector.register(callee.socket, selectors.EVENT_READ, (callee, caller, None))
        while True:
            for ready, _ in selector.select():
                source, sink, checker = ready.data
                _pass_frame(source, sink, checker and checker.admit)
                while source.has_buffered():
                    _pass_frame(source, sink, checker and checker.admit)


def _pass_frame(
    source: Link, sink: Link, admit: Callable[[memoryview, memoryview], bool] | None
) -> None:
    magic, size, envelope = _HEAD.unpack(head := source.read(_HEAD.size))
    if magic != b"PRPC" or not envelope <= size <= LARGEST_MESSAGE + 2**16:
        raise VeilcapError(f"{source.name} sent a malformed message")
    body = memoryview(source.read(size))
    if admit and not admit(body[:envelope], body[envelope:]):
        raise VeilcapError(f"{source.name} sent a message that is malformed, or in another's name")
    sink.write(head + body)
