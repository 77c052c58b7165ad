"""What a DRPE ciphertext tells with no lens: its photo's level and colour, and its look-alikes."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from veilcap.audit.measures import Json
from veilcap.audit.specimens import Specimen

_LUMA = (0.299, 0.587, 0.114)


def levels(specimen: Specimen) -> NDArray[np.float32]:
    """Each channel's root mean square, which is the photo's."""
    norms: NDArray[np.float32] = np.linalg.norm(specimen.field, axis=(1, 2))
    return norms / np.float32(specimen.field[0].size ** 0.5)


def leaks(shown: Sequence[Specimen], others: Iterable[Specimen], white: float) -> list[Json]:
    """On a scale of 0-1. Under one key, two ciphertexts are as far apart as their photos."""
    entries: list[Json] = []
    for specimen in shown:
        colour = np.broadcast_to(levels(specimen) / white, 3).clip(0, 1).astype(float)
        level = round(colour @ _LUMA, 4)
        entries.append({"root_mean_square": level, "colour": colour.round(4).tolist()})
    nearest, compared = [(np.inf, "")] * len(shown), 0
    for other in others if shown else ():
        compared += 1
        for index, specimen in enumerate(shown):
            if specimen.name != other.name and specimen.field.shape == other.field.shape:
                gap = specimen.field - other.field
                distance = (float(np.vdot(gap, gap).real) / gap.size) ** 0.5 / white
                nearest[index] = min(nearest[index], (distance, other.name))
    for entry, (distance, name) in zip(entries, nearest, strict=True):
        if name:
            alike = {"file": name, "difference": round(distance, 4), "among": compared - 1}
            entry["most_alike"] = alike
    return entries
