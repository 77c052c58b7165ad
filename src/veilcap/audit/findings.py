"""What the audit finds out about one group of ciphertexts."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from veilcap.audit.attacks import Outcome, Photos, as_photo, by_lens, by_pairs
from veilcap.audit.groups import Group
from veilcap.audit.leaks import leaks
from veilcap.audit.measures import Json, measure, usual_figures, views_of
from veilcap.audit.specimens import Specimen
from veilcap.audit.visible import find_visible
from veilcap.ciphers.drpe import Lens
from veilcap.media.decoding import Pixels

RECOVERED, NOT_RECOVERED = "recovered", "not recovered"
PARTLY_CLEAR, CLEAR = "partly in the clear", "in the clear"
_MEASURED = 16
LEAST_CLEAR, _MOST_CLEAR = 0.05, 0.98


@dataclass
class Exhibit:
    """One ciphertext in the report."""

    stem: str
    entry: Json
    seen: Pixels  # as it is; of a field, its amplitude
    views: dict[str, Pixels]  # "ciphertext", or "amplitude" and "phase"; then any "recovered"


@dataclass
class Finding:
    group: Group
    entry: Json
    lens: Lens | None = None
    exhibits: list[Exhibit] = field(default_factory=list)


def untried(group: Group, reason: str | None) -> Finding:
    entry: Json = {
        "name": group.name,
        "cipher": group.cipher,
        "key_id": group.key_id if group.cipher else None,
        "transform": group.transform.to_json() if group.cipher == "drpe" else None,
        "height": group.shape[0],
        "width": group.shape[1],
        "ciphertexts": len(group.members),
        "status": NOT_RECOVERED,
        "reason": reason,
        "tried": [],
        "visible": None,
        "measures": {},
        "sensitivity": None,
        "learned_from": 0,
        "misfit": None,
        "accepted_misfit": None,
        "seconds": 0.0,
        "lens": None,
        "photos": [],
    }
    return Finding(group, entry)


def examine(
    group: Group,
    specimens: Sequence[Specimen],
    everyone: Iterable[Specimen],
    photos: Photos,
    *,
    shown: int,
    pairs: int,
) -> Finding:
    """`everyone` is the whole group, which is read only to find look-alikes."""
    began, is_field = time.monotonic(), specimens[0].is_field
    outcome = by_lens(group, specimens, photos) if is_field else by_pairs(specimens, photos, pairs)
    finding, some = untried(group, outcome.reason), specimens[:_MEASURED]
    finding.lens, entry = outcome.lens, finding.entry
    entry |= outcome.figures | {"seconds": round(time.monotonic() - began, 1)}
    if is_field:
        entry["transform"] = group.transform.to_json()
    visible = [find_visible(x, _seen(x, outcome), photos.get(x)) for x in some]
    share = float(np.mean([x.share for x in visible]))
    blocks = [x.block for x in visible if x.block]
    entry["visible"] = {
        "share": round(share, 4),
        "exact": all(x.regions is not None for x in some),
        "block": min(blocks) if 2 * len(blocks) >= len(some) else None,
    }
    entry["tried"] = ["looking at it", *outcome.tried]
    entry["measures"] = measure([x.picture for x in some], [photos.get(x) for x in some])
    changed = (not np.array_equal(x.picture, photos[x]) for x in some if x in photos)
    if share >= _MOST_CLEAR and not (outcome.recover and any(changed)):
        entry |= {"status": CLEAR, "reason": None}
    elif outcome.recover:
        entry["status"] = RECOVERED
    elif share >= LEAST_CLEAR:
        entry["status"] = PARTLY_CLEAR

    chosen = sorted(outcome.shown[:shown], key=lambda x: (x in outcome.known, x.name))
    for specimen in chosen:
        views = views_of(specimen.picture)
        if outcome.recover:
            views["recovered"] = outcome.recover(specimen)
        photo: Json = {
            "file": specimen.name,
            **dict.fromkeys(("recovered", "caption", "caption_as_it_is")),
            "known": specimen in outcome.known,
            "figures": {name: usual_figures(view) for name, view in views.items()},
        }
        entry["photos"].append(photo)
        finding.exhibits.append(Exhibit(specimen.stem, photo, _seen(specimen, outcome), views))
    if is_field:
        others = everyone if outcome.share_masks else ()
        for photo, found in zip(
            entry["photos"], leaks(chosen, others, outcome.scale.white), strict=True
        ):
            photo["without_lens"] = found
    return finding


def _seen(specimen: Specimen, outcome: Outcome) -> Pixels:
    return as_photo(np.abs(specimen.field), outcome.scale) if specimen.is_field else specimen.pixels
