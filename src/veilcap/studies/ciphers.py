"""What a study asks of a cipher itself: the usual measures, and our best attack on it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from veilcap.audit.learning import learn_lens
from veilcap.audit.measures import Json, measure
from veilcap.audit.pairs import PAIRS, learn_from_pairs
from veilcap.base.errors import VeilcapError
from veilcap.ciphers import as_array_cipher, cipher_for
from veilcap.ciphers.array_cipher import Sealed
from veilcap.ciphers.drpe import Ciphertext, Key
from veilcap.ciphers.regions import Centre, patches
from veilcap.ciphers.research.keys import ResearchKey
from veilcap.datasets import Example
from veilcap.media.decoding import Picture, Pixels, as_pixels
from veilcap.steps.pipeline import InputPipeline


def encrypted(
    sealing: InputPipeline, examples: Sequence[Example], size: int
) -> Iterator[tuple[Pixels, Sealed, Picture]]:
    """Each photo that can be used, with its ciphertext, and that as a model sees it."""
    cipher = as_array_cipher(cipher_for(sealing.encrypt_with), "a study")
    for source in (example.source for example in examples):
        try:
            photo = as_pixels(source, size)
            mask = sealing.regions.mask(source, (size, size)) if sealing.regions else None
        except VeilcapError:  # training and evaluation name these
            continue
        sealed = cipher.encrypt(photo, sealing.encrypt_with, mask)
        yield photo, sealed, cipher.as_picture(sealed)


def measured(sealing: InputPipeline, examples: Sequence[Example], size: int) -> Json:
    """Of a field, its amplitude is measured."""
    found = list(islice(encrypted(sealing, examples, size), PAIRS))
    photos = [x[0] if x[0].size == x[2].size else None for x in found]
    return next(iter(measure([x[2] for x in found], photos).values())) if found else {}


def broken(sealing: InputPipeline, training: Sequence[Example], size: int) -> InputPipeline:
    """It opens what it encrypts without the key: by a lens for DRPE, and else by known pairs."""
    key, box = sealing.encrypt_with, np.s_[:, :]
    if isinstance(sealing.regions, Centre):
        [box] = patches(sealing.regions.mask(b"", (size, size)))
    elif sealing.regions:
        raise VeilcapError("the attacks need regions of one size, and those from a file vary")
    known = list(islice(encrypted(sealing, training, size), PAIRS))
    if isinstance(key, ResearchKey):
        if all(x[1].array.dtype == np.uint8 for x in known) and (
            attack := learn_from_pairs([x[0][box] for x in known], [x[1].array[box] for x in known])
        ):
            return replace(sealing, key=replace(key, attack=attack))
        raise VeilcapError(
            "the attack by known pairs does not fit this cipher, which is no sign of safety"
        )
    assert isinstance(key, Key)
    fields = (np.ascontiguousarray(x[1].array[:, *box]) for x in known)
    return replace(sealing, key=learn_lens([Ciphertext(x, key.id, key.transform) for x in fields]))
