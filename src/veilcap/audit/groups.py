"""Sorting a sample of an archive into groups that share a key and a size."""

import logging
import random
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from veilcap.audit.specimens import SUFFIXES, Specimen, from_arrays, from_ciphertext, from_picture
from veilcap.base.errors import VeilcapError
from veilcap.base.progress import progress
from veilcap.ciphers.drpe import ciphertext as drpe
from veilcap.ciphers.research import ciphertext as research
from veilcap.ciphers.transforms import Transform
from veilcap.media.decoding import Field
from veilcap.media.formats import is_picture
from veilcap.storage.sources import HEAD_BYTES, Source

log = logging.getLogger(__name__)

# Past these, an archive is sampled. Arrays and pictures have no header, so each must be read whole.
MOST_HEADERS, MOST_ARRAYS, _MOST_BYTES = 2000, 256, 2**30


@dataclass
class Group:
    key_id: str  # "arrays-1" or "pictures-1" and so on, for files that name no key
    transform: Transform
    shape: tuple[int, int]
    members: list[Source | Specimen] = field(default_factory=list)
    cipher: str | None = "drpe"  # None for files that name none
    partial: bool = False

    @property
    def from_arrays(self) -> bool:
        """Whether its scale is unknown."""
        return self.cipher != "drpe"

    @property
    def name(self) -> str:
        return "{}{}-{}x{}".format(self.key_id, "-regions" * self.partial, *self.shape)


class Sample:
    """The groups, largest first, among a fixed random choice of `sources`."""

    def __init__(
        self,
        sources: Sequence[Source],
        arrays_transform: Transform,
        known: Container[str] = (),
        *,
        fields_only: bool = False,
    ) -> None:
        """Some of the files whose photos are `known` come first, and then some of the others."""
        self.listed, self.examined = len(sources), 0
        self.errors: dict[str, str] = {}
        keyed: dict[object, Group] = {}
        loose: list[Specimen] = []
        chosen = random.Random(0).sample(sources, min(len(sources), MOST_HEADERS))
        first = [x for x in sources if x.name in known][: MOST_ARRAYS // 4]
        chosen = list(dict.fromkeys([*first, *(x for x in chosen if x.name not in known), *chosen]))
        with progress("reading", len(chosen), "file") as bar:
            for source in chosen:
                bar.update()
                try:
                    if about := _named_group(source, arrays_transform):
                        keyed.setdefault(about[0], about[1]).members.append(source)
                    elif len(loose) >= MOST_ARRAYS or _bytes(loose) >= _MOST_BYTES:
                        continue
                    elif fields_only or (
                        source.path.suffix.lower() in SUFFIXES and not is_picture(source)
                    ):
                        loose += from_arrays(source, fields_only)[: MOST_ARRAYS - len(loose)]
                    else:
                        loose.append(from_picture(source))
                except VeilcapError as error:
                    self.fail(source.name, error)
                self.examined += 1
        groups = [*keyed.values(), *_group_loose(loose, arrays_transform)]
        self.groups = sorted(groups, key=lambda group: (-len(group.members), group.name))

    def load(
        self, group: Group, most: int, known: Container[str] = (), pairs: int = 0
    ) -> list[Specimen]:
        """Up to `most` readable members, after `pairs` known ones, and fewer of very large ones."""
        paired = [x for x in group.members if x.name in known]
        group.members[:] = [
            *paired[:pairs],
            *(x for x in group.members if x.name not in known),
            *paired[pairs:],
        ]
        specimens: list[Specimen] = []
        for specimen in self.each(group):
            specimens.append(specimen)
            full = len(specimens) >= most + len(paired[:pairs])
            if full or (len(specimens) >= 3 and _bytes(specimens) >= _MOST_BYTES):
                break
        return specimens

    def each(self, group: Group) -> Iterator[Specimen]:
        for member in group.members.copy():
            try:
                yield from_ciphertext(member) if isinstance(member, Source) else member
            except VeilcapError as error:
                self.fail(member.name, error)
                group.members.remove(member)

    def fail(self, name: str, error: VeilcapError) -> None:
        log.error("error: %s", error)
        self.errors[name] = str(error)


def _named_group(source: Source, arrays_transform: Transform) -> tuple[object, Group] | None:
    """What a file of ours shares with the rest of its group, and such a group, empty."""
    head = source.read(HEAD_BYTES)
    if research.is_ciphertext(head) or source.name.endswith(research.SUFFIX):
        entry = research.read_entry(source)
        shape = entry.height, entry.width
        return (entry.key_id, shape), Group(entry.key_id, arrays_transform, shape, [], entry.cipher)
    if drpe.is_ciphertext(head) or source.name.endswith(drpe.SUFFIX):
        key_id, transform, shape, partial = about = drpe.read_header(source)
        return about, Group(key_id, transform or Transform(), shape, partial=partial)
    return None


def families(specimens: Sequence[Specimen]) -> tuple[list[list[Specimen]], list[Specimen]]:
    """Those that share masks, the largest family first; and those whose own channels do not."""
    found: list[tuple[Field, list[Specimen]]] = []
    strays = []
    for specimen in specimens:
        total = specimen.field.sum(axis=0)
        first, *others = specimen.field
        if not (total.any() and all(_share_masks(first, other) for other in others)):
            strays.append(specimen)
            continue
        for known, members in found:
            if known.shape == total.shape and _share_masks(known, total):
                members.append(specimen)
                known += total  # a sum of ciphertexts is one too, and a more typical one
                break
        else:
            found.append((total, [specimen]))
    return sorted((members for _, members in found), key=len, reverse=True), strays


def _share_masks(first: Field, second: Field) -> bool:
    """Under the same masks, an inner product is that of two photos: real, and seldom small."""
    a, b = first.astype(np.complex128), second.astype(np.complex128)
    cosine = np.vdot(a, b) / (np.sqrt(np.vdot(a, a).real * np.vdot(b, b).real) or 1)
    is_real = abs(cosine.imag) <= 1e-4 * abs(cosine.real) + 1e-7
    return bool(is_real or cosine.real > 5 / np.sqrt(a.size))  # which noise leaves standing


def _group_loose(specimens: list[Specimen], transform: Transform) -> list[Group]:
    """Pictures tell nothing of their key, so they go by size."""
    pictures: dict[tuple[int, ...], list[Specimen]] = {}
    for specimen in specimens:
        if not specimen.is_field:
            pictures.setdefault(specimen.field.shape[1:], []).append(specimen)
    for members in pictures.values():  # a grey one among colour ones is a colour one too
        shape = max(x.field.shape for x in members)
        members[:] = [replace(x, field=np.broadcast_to(x.field, shape)) for x in members]
    return _group_arrays([x for x in specimens if x.is_field], transform) + [
        Group(f"pictures-{number}", transform, (shape[0], shape[1]), [*members], None)
        for number, (shape, members) in enumerate(pictures.items(), 1)
    ]


def _group_arrays(specimens: list[Specimen], transform: Transform) -> list[Group]:
    """Arrays that share masks with nothing, not even among their channels, go together by size."""
    related, leftover = families(specimens)
    leftover += [members[0] for members in related if sum(len(x.field) for x in members) == 1]
    related = [members for members in related if members[0] not in leftover]
    for shape in dict.fromkeys(x.field.shape[1:] for x in leftover):
        related.append([x for x in leftover if x.field.shape[1:] == shape])
    return [
        Group(f"arrays-{number}", transform, members[0].field.shape[1:], [*members], None)
        for number, members in enumerate(related, 1)
    ]


def _bytes(specimens: Sequence[Specimen]) -> int:
    return sum(specimen.field.nbytes for specimen in specimens)
