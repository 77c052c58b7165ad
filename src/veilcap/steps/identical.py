"""Giving identical files the results of the first of them, within one run.

Only the results are shared. Each file is still opened, and keeps its own name, hashes and secrecy.
Nothing is written to the disk, and nothing outlives the run.
"""

import pickle
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache

from veilcap.documents.finding import Item
from veilcap.storage.sources import Source

# Identical files have the same size, so nearly all room goes to files whose size recurs. The rest
# is for those whose stored size misleads, such as a photo beside its sealed copy.
_LIKELY_BYTES, _UNLIKELY_BYTES = 2**27, 2**22
_ENTRY_BYTES = 400  # that Python needs for an entry, beside its results


@dataclass(slots=True)
class Original:
    """The first part that was read with some content."""

    content: str
    is_pending: bool = True
    pickled: bytes | None = None  # so that its size is known, and no two outcomes share a list

    def results(self) -> dict[str, Any] | None:
        """None if it has failed."""
        return None if self.pickled is None else pickle.loads(self.pickled)


class Originals:
    """The parts that are on their way through the steps, and those whose results are kept."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._is_likely = _sizes_recur(items)
        self._likely: LRUCache[str, Original] = LRUCache(_LIKELY_BYTES, _size_of)
        self._unlikely: LRUCache[str, Original] = LRUCache(_UNLIKELY_BYTES, _size_of)
        self._pending: dict[str, Original] = {}
        self._pending_at: dict[int, Original] = {}
        self._lock = threading.Lock()

    def find_or_add(self, content: str, position: int) -> Original | None:
        """None if the part at `position` is the first with this content, and must be worked on."""
        with self._lock:
            original = (
                self._pending.get(content)
                or self._likely.get(content)
                or self._unlikely.get(content)
            )
            if original is None:
                self._pending[content] = self._pending_at[position] = Original(content)
            return original

    def finish(self, position: int, results: Mapping[str, Any] | None) -> None:
        """Note what became of any part. None stands for an error, which is never passed on."""
        with self._lock:
            if (original := self._pending_at.pop(position, None)) is None:
                return
            del self._pending[original.content]
            original.is_pending = False
            if results is None:
                return
            original.pickled = pickle.dumps(results)
            cache = self._likely if self._is_likely[position] else self._unlikely
            if _size_of(original) <= cache.maxsize:
                cache[original.content] = original


def _size_of(original: Original) -> int:
    return _ENTRY_BYTES + len(original.pickled or b"")


def _sizes_recur(items: Sequence[Item]) -> list[bool]:
    """For each item, whether another is the same page of a file of the same size."""
    sizes = [(_stored_size(item), item.page) for item in items]
    counts = Counter(sizes)
    return [counts[size] > 1 for size in sizes]


def _stored_size(item: Item) -> int | None:
    """As far as it is known without a read or a request."""
    if isinstance(item.content, Source):
        return item.content.size or item.content.fingerprint().size
    return len(item.content) if isinstance(item.content, bytes) else None
