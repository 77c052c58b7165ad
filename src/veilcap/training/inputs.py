"""What a model will read: photos, or the ciphertexts of some key and size."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from veilcap.base.errors import VeilcapError
from veilcap.ciphers import as_array_cipher, cipher_for, cipher_of
from veilcap.ciphers.array_cipher import ArrayCipher, Header, Sealed
from veilcap.datasets import Example
from veilcap.models.description import InputSettings
from veilcap.steps.pipeline import InputPipeline
from veilcap.storage.sources import Source
from veilcap.training.recipe import Recipe

log = logging.getLogger(__name__)


def settle_input(
    recipe: Recipe, training: Sequence[Example], pipeline: InputPipeline
) -> tuple[InputSettings, Recipe]:
    """Going by most of the training files."""
    per_photo = recipe.data.key_per_photo
    sealed: Sealed | None  # a sample, unless it is known to be a field
    if pipeline.key is None and (key := pipeline.encrypt_with):
        if key.shape and not pipeline.regions:  # a key from masks fits one size
            recipe = recipe.with_encoder(size=key.shape[0])
        side, cipher = recipe.encoder.size, as_array_cipher(cipher_for(key), "--encrypt-with")
        header = Header(key.id, key.transform, (side, side), pipeline.regions is not None)
        sealed = cipher.encrypt(np.full((*(key.shape or (side, side)), 3), 128, np.uint8), key)
        log.info("The model will read ciphertexts made with --size %d.", side)
    elif pipeline.key is None and (found := mostly_ciphertexts(training)):
        [(key_id, _)] = Counter(header.key_id for *_, header in found).most_common(1)
        source, cipher, header = next(x for x in found if x[2].key_id == key_id)
        height, width = header.shape
        if height != width:
            raise VeilcapError(
                f"The ciphertexts are {height} x {width}, and a model needs square "
                "ones of one size. Encrypt the photos again with --size 256."
            )
        if recipe.data.augment != "none":
            raise VeilcapError("Ciphertexts cannot be augmented. Use photos and --encrypt-with.")
        if height != recipe.encoder.size:
            log.info("encoder.size becomes %d, the size of the ciphertexts.", height)
            recipe = recipe.with_encoder(size=height)
        sealed = None if header.transform else cipher.read(source)
    elif per_photo:
        raise VeilcapError(
            "data.key_per_photo needs --encrypt-with, and cannot go with --key or --lens."
        )
    else:
        return InputSettings(), recipe
    expected = InputSettings(
        kind="ciphertext",
        key_id=None if per_photo else header.key_id,
        transform=header.transform.to_json() if header.transform else None,
        pixels=sealed is not None and not np.iscomplexobj(sealed.array),
        partial=header.partial,
    )
    return expected, recipe


def mostly_ciphertexts(examples: Sequence[Example]) -> list[tuple[Source, ArrayCipher, Header]]:
    """A sample of them, or none if most files are photos."""
    found, photos = [], 0
    for source in (example.source for example in examples[:: len(examples) // 200 + 1]):
        with suppress(VeilcapError):  # named later, with the other unreadable files
            if isinstance(cipher := cipher_of(source), ArrayCipher):
                found.append((source, cipher, cipher.read_header(source)))
            else:
                photos += 1
    return found if len(found) > photos else []
