"""The attack that suits a group of ciphertexts, and what came of it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from veilcap.audit import pairs
from veilcap.audit.alignment import Scale, find_scale
from veilcap.audit.groups import Group, families
from veilcap.audit.leaks import levels
from veilcap.audit.learning import attempt
from veilcap.audit.measures import Json
from veilcap.audit.solver import Planes
from veilcap.audit.specimens import Specimen
from veilcap.ciphers.drpe import Lens
from veilcap.ciphers.regions import patches
from veilcap.media.decoding import Pixels

Photos = Mapping[Specimen, Pixels]
_LEAST_RIGHT = 0.5  # of another photo's values, for the attack by pairs to count
_LEAST_REGION = 16  # a side; the search for a lens finds nothing in less


@dataclass
class Outcome:
    tried: list[str]
    reason: str | None  # why nothing is recovered, or not all
    shown: list[Specimen]  # those that it bears on, the most telling first
    recover: Callable[[Specimen], Pixels] | None = None
    figures: Json = field(default_factory=dict)
    lens: Lens | None = None
    scale: Scale = field(default_factory=Scale)
    share_masks: bool = False
    known: Sequence[Specimen] = ()  # whose photos the attack by pairs was given


def by_pairs(specimens: Sequence[Specimen], photos: Photos, most: int) -> Outcome:
    paired = [x for x in specimens if x in photos]
    if len(paired) <= pairs.LEAST_PAIRS:
        reason = (
            f"the attack needs the original photos of {pairs.LEAST_PAIRS + 1} ciphertexts, and has "
            f"{len(paired) or 'none'}. Give their folder with --plain"
        )
        if any(x.part for x in specimens):
            reason += ". The arrays in a stack have no names, so save each in a file of its own"
        return Outcome([], reason, list(specimens))

    def learn(some: Sequence[Specimen]) -> pairs.Unshuffle | None:
        return pairs.learn_from_pairs([photos[x] for x in some], [x.pixels for x in some])

    # It is judged on photos that it did not learn from. With none to spare, one sits out for that.
    used, spare = paired[:most], paired[most:] or paired[-1:]
    judged = learn([x for x in used if x not in spare])
    others_first = sorted(specimens, key=used.__contains__)
    outcome = Outcome([pairs.TRIED], None, others_first, figures={"learned_from": len(used)})
    outcome.known = used
    if not (judged and (found := learn(used) if spare[0] in used else judged)):
        outcome.reason = (
            "no such cipher fits the pairs, if --plain holds the very pixels that were encrypted, "
            "and no lossy format such as JPEG has changed the ciphertexts"
        )
        return outcome
    hidden = np.any([x.pixels != photos[x] for x in paired], axis=(0, 3))  # the rest is no feat
    hits = np.array([judged(x.pixels) == photos[x] for x in spare])
    right = float(hits[:, hidden].mean()) if hidden.any() else 1.0
    outcome.figures |= {"values_right": round(right, 4), "judged_on": len(spare)}
    if right < _LEAST_RIGHT:
        outcome.reason = f"{len(used)} pairs fit, but give only {right:.0%} of other photos' values"
    else:
        outcome.recover = lambda specimen: found(specimen.pixels)
    return outcome


def by_lens(group: Group, specimens: Sequence[Specimen], photos: Photos) -> Outcome:
    tried = ["a lens for DRPE, from the ciphertexts alone"]
    parts, known = _encrypted_parts(specimens, photos)
    if not parts:
        reason = f"no attack was tried, since no region is a box of {_LEAST_REGION} pixels a side"
        return Outcome([], reason, list(specimens))
    result = attempt(group, list(parts))
    if not result.lens and known:
        tried.append("a lens from known pairs")
        result = attempt(group, list(known), known)
    lens, scale, pixels = result.lens, Scale(), next(iter(parts)).field[0].size
    # Distances mean something only under the same masks, and a lens opens only those.
    related = families(list(parts))[0][0] if result.used else list(parts)
    if group.from_arrays and lens:
        scale = find_scale(np.concatenate([_through(lens, x) for x in result.used]), pixels)
    elif group.from_arrays:  # a photo's root mean square is about half of white
        scale = find_scale(np.concatenate([levels(x) for x in related]), pixels)
    figures = {"learned_from": len(result.used), "misfit": result.misfit}
    figures |= {"accepted_misfit": result.accepted_misfit}
    outcome = Outcome(tried, result.reason, [parts[x] for x in related], None, figures, lens, scale)
    outcome.share_masks = bool(result.used)
    if group.from_arrays:
        outcome.figures["scale"] = scale._asdict()
    if lens:
        outcome.recover = lambda specimen: as_photo(_opened(lens, specimen), scale)
        boxes = [
            x.field[0, *y].shape
            for x in specimens
            if x.regions is not None
            for y in patches(x.regions)
        ]
        if (opened := boxes.count(lens.shape)) < len(boxes):
            outcome.reason = "only regions of {} x {} were tried, which are {} of {}".format(
                *lens.shape, opened, len(boxes)
            )
    return outcome


def as_photo(planes: Planes, scale: Scale) -> Pixels:
    pixels = np.rint(np.minimum(planes / scale.white, 1) * 255).astype(np.uint8).transpose(1, 2, 0)
    return np.ascontiguousarray(pixels[::-1, ::-1] if scale.upside_down else pixels)


def _encrypted_parts(
    specimens: Sequence[Specimen], photos: Photos
) -> tuple[dict[Specimen, Specimen], dict[Specimen, Pixels]]:
    """Each whole field, or the boxes of the size that hides most, with whose they are."""
    found: dict[Specimen, Specimen] = {}
    known: dict[Specimen, Pixels] = {}
    for whole in specimens:
        for box in [np.s_[:, :]] if whole.regions is None else patches(whole.regions):
            part = replace(whole, field=whole.field[:, *box], regions=None)
            if whole.regions is None or min(part.field.shape[1:]) >= _LEAST_REGION:
                found[part] = whole
                known |= {part: photos[whole][box]} if whole in photos else {}
                break
    areas = Counter[tuple[int, ...]]()
    for part in found:
        areas[part.field.shape[1:]] += part.field[0].size
    largest = max(areas, key=areas.__getitem__, default=None)
    found = {part: whole for part, whole in found.items() if part.field.shape[1:] == largest}
    return found, {part: known[part] for part in found if part in known}


def _opened(lens: Lens, specimen: Specimen) -> Planes:
    if specimen.regions is None:
        return _through(lens, specimen)
    planes: Planes = np.abs(specimen.field)
    for box in patches(specimen.regions):
        if (part := specimen.field[:, *box]).shape[1:] == lens.shape:
            planes[:, *box] = _through(lens, replace(specimen, field=part))
    return planes


def _through(lens: Lens, specimen: Specimen) -> Planes:
    spectrum = lens.transform.forward(specimen.field)
    return np.abs(lens.transform.inverse(spectrum * lens.mask.conj()))
