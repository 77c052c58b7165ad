"""A file's sidecars, and what is known of the file once they and its name are counted."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from veilcap.base.errors import FatalError, FormatError, VeilcapError
from veilcap.ciphers import plain_name, unsealed
from veilcap.ciphers.contract import CipherKey
from veilcap.ciphers.names import folded
from veilcap.documents.sidecar_names import stem, xmp_stems
from veilcap.documents.takeout import TAKEOUT_FIELDS, describes, from_takeout, takeout_names
from veilcap.media.metadata import Metadata, from_xmp, merged
from veilcap.media.metadata.dates import date_in_name
from veilcap.media.metadata.spans import MAX_BLOCK_BYTES
from veilcap.storage.places import Neighbours
from veilcap.storage.sources import Source
from veilcap.storage.url import Place

log = logging.getLogger(__name__)

_SIDECAR = re.compile(r"\.(xmp|json)(\.age)?$", re.IGNORECASE)


class SidecarLister:
    """Finds sidecars by their names. It lists each folder once, and opens no file."""

    def __init__(self) -> None:
        self._neighbours = Neighbours()
        self._by_folder: dict[object, tuple[dict[str, list[Place]], bool]] = {}

    def of(self, source: Source) -> list[Source]:
        """Those of `source`, sealed or not, in the order in which they count: XMP, then JSON.

        Each is named as if it were an input too, so b.xmp beside the input a/b.jpg is a/b.xmp.
        """
        if source.size is not None:  # in memory, or within another file
            return []
        folder = self._neighbours.folder_of(source.path)
        if folder not in self._by_folder:
            self._by_folder[folder] = self._sidecars_beside(source.path)
        by_name, has_json = self._by_folder[folder]
        if not by_name:
            return []
        name = folded(source.path.name)
        names = [f"{x}.xmp" for x in xmp_stems(name)]
        names += takeout_names(plain_name(name), by_name) if has_json else []
        places = dict.fromkeys(place for x in names for place in by_name.get(x, ()))
        prefix = source.name[: source.name.rfind("/") + 1]
        return [Source(prefix + place.name, place) for place in places]

    def _sidecars_beside(self, file: Place) -> tuple[dict[str, list[Place]], bool]:
        by_name: dict[str, list[Place]] = {}
        for name in sorted(filter(_SIDECAR.search, self._neighbours.names(file))):
            place = self._neighbours.file(file, name)
            by_name.setdefault(folded(plain_name(name)), []).append(place)
        return by_name, any(name.endswith(".json") for name in by_name)


def final_metadata(
    embedded: Metadata, sidecars: Sequence[Source], name: str, key: CipherKey | None = None
) -> Metadata:
    """Sidecars outrank the file, which outranks its `name`. `key` opens sealed sidecars.

    A sidecar that cannot be read gets a warning, and the rest still count.
    """
    name = plain_name(name.rpartition("/")[2])
    named = Metadata(taken=date_in_name(stem(name)), date_kind="named")
    final = merged([*_accounts(sidecars, name, key), embedded, *([named] if named.taken else [])])
    return replace(final, rating=final.rating or None)  # cameras rate every photo 0


def _accounts(sidecars: Sequence[Source], name: str, key: CipherKey | None) -> Iterator[Metadata]:
    """Of each XMP sidecar, and of the first JSON that is this file's."""
    for sidecar in sidecars:
        try:
            opened = unsealed(sidecar.fetched(), key)
            if plain_name(sidecar.path.name).lower().endswith(".xmp"):
                yield _read_xmp(opened)
            elif found := _read_takeout(opened, name):
                yield found
                return
        except FatalError:
            raise
        except VeilcapError as error:
            log.warning(f"warning: a sidecar of {name} was passed over: {error}")


def _read_xmp(sidecar: Source) -> Metadata:
    if len(data := sidecar.read(MAX_BLOCK_BYTES + 1)) > MAX_BLOCK_BYTES:
        raise FormatError(f"{sidecar.name}: is past the limit of {MAX_BLOCK_BYTES:,} bytes")
    if (found := from_xmp(data)) is None:
        raise FormatError(f"{sidecar.name}: is not XMP that this release can read")
    return found


def _read_takeout(sidecar: Source, name: str) -> Metadata | None:
    """None for another program's JSON, and for that of another photo whose name starts alike."""
    data = sidecar.read(MAX_BLOCK_BYTES)
    try:
        content = json.loads(data)
    except (ValueError, RecursionError):
        if any(field.encode() in data for field in TAKEOUT_FIELDS):
            raise FormatError(f"{sidecar.name}: is not valid JSON") from None
        return None
    is_its_own = describes(content, plain_name(sidecar.path.name), name)
    return from_takeout(content) if is_its_own else None
