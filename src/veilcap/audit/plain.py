"""The photos that an attacker is taken to know."""

from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np
from PIL import Image

from veilcap.audit.specimens import Specimen, stem_of
from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath
from veilcap.datasets.matching import NameIndex
from veilcap.media.decoding import Pixels, as_pixels
from veilcap.media.formats import PHOTO_SUFFIXES
from veilcap.storage.finding import find_sources
from veilcap.storage.sources import Source


def photos_of(sources: Sequence[Source], plain: StrPath) -> dict[str, Source]:
    """By ciphertext: a/b.jpg.drpe goes with a/b.jpg or a/b.jpg.png, and b.npy with b.png."""
    photos = find_sources([plain], PHOTO_SUFFIXES)
    if len(photos) == len(sources) == 1:
        return {sources[0].name: photos[0]}
    index = NameIndex(by_name := {x.name: x for x in photos})
    found = {x.name: index.same_photo(stem_of(x.name)) for x in sources}
    pairs = {name: by_name[names[0]] for name, names in found.items() if len(names) == 1}
    if not pairs:
        for name, names in found.items():
            if names:
                raise VeilcapError(f"{plain}: the photo of {name} could be {' or '.join(names)}")
        example = sources[0].name if sources else "a/b.jpg.drpe"
        photo = PurePosixPath(stem_of(example))
        raise VeilcapError(
            f"{plain}: no photo in it has the name of a ciphertext. For example, the photo of "
            f"{example} should be {photo}{'' if photo.suffix else '.png'}."
        )
    return pairs


def photo_like(source: Source, specimen: Specimen) -> Pixels:
    """At the ciphertext's size, as `encrypt` makes its copy, and with as many channels."""
    channels, height, width = specimen.field.shape
    image = Image.fromarray(as_pixels(source, height if height == width else None))
    image = image.convert("RGB" if channels == 3 else "L")
    return np.atleast_3d(np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)))
