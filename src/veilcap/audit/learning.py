"""`veilcap.learn_lens`: from ciphertexts, and perhaps their photos, to a lens. It takes no key."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from veilcap.audit.alignment import find_offset, find_seam, shifted
from veilcap.audit.groups import Group, Sample, families
from veilcap.audit.plain import photo_like, photos_of
from veilcap.audit.solver import Planes, solve
from veilcap.audit.specimens import SUFFIXES, Specimen, spectra_of
from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath
from veilcap.base.progress import progress
from veilcap.ciphers.drpe import Ciphertext, Lens
from veilcap.ciphers.drpe.lens import is_lens_file
from veilcap.ciphers.transforms import Transform
from veilcap.media.decoding import Pixels
from veilcap.storage.finding import find_sources
from veilcap.storage.sources import HEAD_BYTES, Source

log = logging.getLogger(__name__)

LEARN_FROM = 16  # more ciphertexts cost memory, and gain nothing
TOO_FEW = "too few files: it takes one colour ciphertext, or three different grey ones"
UNRELATED = "no two channels share their masks, as those of one key's ciphertexts would"
NO_FIT = "the search found no mask that fits"
MANY_FIT = (
    "the first mask is real or absent, so that many lenses fit. One known photo would settle it "
    "(`veilcap lens --plain`)"
)


@dataclass(frozen=True)
class Attempt:
    lens: Lens | None
    used: list[Specimen]
    misfit: float | None = None  # none if there was too little to search with
    accepted_misfit: float | None = None
    reason: str | None = None  # why there is no lens


def learn_lens(
    inputs: StrPath | Ciphertext | Iterable[StrPath] | Iterable[Ciphertext],
    *,
    plain: StrPath | None = None,
) -> Lens:
    """Learn a lens from ciphertexts of one key and size: files, folders or `Ciphertext` objects.

    `plain` is a folder with the photos of some of the files. Raises `VeilcapError` if no lens
    is found.
    """
    given = [inputs] if isinstance(inputs, str | os.PathLike | Ciphertext) else list(inputs)
    paths = [x for x in given if not isinstance(x, Ciphertext)]
    if paths == given:
        return learn_from_sources(find_sources(paths, SUFFIXES), plain, Transform())[0]
    if paths or plain is not None:
        raise VeilcapError("Ciphertexts in memory cannot go with files, nor with `plain`.")
    groups: dict[object, Group] = {}
    for index, x in enumerate(x for x in given if isinstance(x, Ciphertext)):
        about = x.key_id, x.transform, x.field.shape[1:]
        groups.setdefault(about, Group(*about)).members.append(Specimen(f"input {index}", x.field))
    group = _only(list(groups.values()))
    return _required(attempt(group, [x for x in group.members if isinstance(x, Specimen)]))


def learn_from_sources(
    sources: Sequence[Source], plain: StrPath | None, arrays_transform: Transform
) -> tuple[Lens, Attempt, Sample]:
    photos = {} if plain is None else photos_of(sources, plain)
    sample = Sample(
        [x for x in sources if plain is None or x.name in photos],
        arrays_transform,
        fields_only=True,
    )
    group = _only(sample.groups)
    specimens = sample.load(group, LEARN_FROM)
    if not specimens:
        raise VeilcapError("no ciphertext could be read")
    if whole := next((x for x in specimens if x.regions is not None or not x.is_field), None):
        raise VeilcapError(
            f"{whole.name}: is not a whole picture encrypted with DRPE, which a lens needs. "
            "Run `veilcap audit` on it instead."
        )
    if photos and (stacked := next((x for x in specimens if x.part), None)):
        raise VeilcapError(
            f"{stacked.file}: holds several ciphertexts, and --plain pairs a photo with a file. "
            "Save each known photo's ciphertext in a file of its own."
        )
    result = attempt(
        group, specimens, {x: photo_like(photos[x.file], x) for x in specimens if photos}
    )
    return _required(result), result, sample


def attempt(
    group: Group, specimens: Sequence[Specimen], photos: Mapping[Specimen, Pixels] | None = None
) -> Attempt:
    related, _ = families(specimens)
    if not related or (len(specimens) > 1 and sum(len(x.field) for x in related[0]) == 1):
        return Attempt(None, [], reason=UNRELATED)
    used = related[0][:LEARN_FROM]
    spectra = spectra_of(used, group.transform)
    known = np.concatenate([_planes(photos[x], x) for x in used]) if photos else None
    if known is None and np.abs(spectra).std(axis=(1, 2)).max() < 1e-3 * np.abs(spectra).mean():
        log.warning(
            "warning: this is one bright pixel, taken to be the top left one. If it is another, "
            "the photos come out shifted: give the photo with --plain."
        )
        known = np.zeros(spectra.shape, np.float32)
        known[:, 0, 0] = np.abs(spectra[:, 0, 0]) * np.sqrt(spectra[0].size)
    with progress("learning a lens", None, "step") as bar:
        solution = solve(spectra, known, bar.update)
    if solution is None:
        return Attempt(None, used, reason=TOO_FEW)
    if not solution.found:
        hint = ". Check that --plain holds these very photos" if photos else ""
        reason = NO_FIT + hint if solution.unique else MANY_FIT
        return Attempt(None, used, solution.misfit, solution.accepted, reason)
    pictures = np.abs(Transform().inverse(spectra * solution.mask.conj()))
    shift = find_seam(pictures) if known is None else find_offset(pictures, known)
    mask, transform = shifted(solution.mask, shift), group.transform
    # Photos are never negative, so the phase of their sum behind the lens is the spatial mask.
    total = np.sum([x.field.sum(axis=0) for x in used], axis=0)
    total = transform.inverse(transform.forward(total) * mask.conj())
    lens = Lens(mask, group.key_id, transform, np.exp(1j * np.angle(total)))
    return Attempt(lens, used, solution.misfit, solution.accepted)


def require_lens(file: Path) -> None:
    if file.is_file() and (head := Source("", file).read(HEAD_BYTES)) and not is_lens_file(head):
        raise VeilcapError(f"{file}: is not a lens, and --overwrite replaces nothing else")


def _required(result: Attempt) -> Lens:
    if result.lens is None:
        raise VeilcapError(f"not recovered: {result.reason}. That is no sign of safety.")
    return result.lens


def _only(groups: Sequence[Group]) -> Group:
    if not groups:
        raise VeilcapError("no ciphertext could be read")
    if len(groups) > 1:
        some = ", ".join(f"{x.name} (as {x.members[0].name})" for x in groups[:3])
        raise VeilcapError(
            f"not recovered: a lens is for one key and size, and the inputs have {len(groups):,}, "
            f"such as {some}. Name the files of one, or run `veilcap audit`, which tries each."
        )
    return groups[0]


def _planes(photo: Pixels, specimen: Specimen) -> Planes:
    planes = np.ascontiguousarray(photo.transpose(2, 0, 1), np.float32)
    if not planes.any():
        raise VeilcapError(
            f"{specimen.name}: its photo is all black, and so says nothing about the masks"
        )
    # Encryption keeps the norm, so this undoes whatever scale the ciphertext has.
    scaled: Planes = planes * (np.linalg.norm(specimen.field) / np.linalg.norm(planes))
    return scaled
