"""What bounds the service's memory, and how long it waits for a client."""

from dataclasses import dataclass, replace
from typing import Self

MIB = 2**20


@dataclass(frozen=True)
class Limits:
    queue: int = 64  # uploads held at once, from their first byte to their answer
    upload_bytes: int = 32 * MIB
    small_queue: int = 256  # requests with a small body, such as those to an index
    json_bytes: int = MIB // 4  # the longest caption fits, however it is escaped
    downloads: int = 64  # original files that are being sent at once
    pixels: int = 2**26  # of one photo
    shared_pixels: int = 2**24  # larger photos are decoded one at a time
    # An upload has `patience` seconds, and one more for every `slowest_rate` bytes that it brings.
    patience: float = 10
    slowest_rate: int = MIB // 8
    linger: float = 5  # seconds for which a refused upload is still read, and thrown away

    def for_small_requests(self) -> Self:
        """Such routes have a queue of their own, so that a batch of uploads does not shut them."""
        return replace(self, queue=self.small_queue, upload_bytes=self.json_bytes)
