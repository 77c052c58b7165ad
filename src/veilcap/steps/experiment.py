"""The papers' experiments, which encrypt, mask or damage a picture on its way to a model."""

import dataclasses
import hashlib
import json

import numpy as np

from veilcap.base.errors import VeilcapError, WrongKeyError
from veilcap.ciphers import (
    OPTICAL,
    as_array_cipher,
    as_optical,
    check_key,
    cipher_for,
    cipher_of,
    require_cipher,
    unsealed,
)
from veilcap.ciphers.array_cipher import ArrayCipher, Sealed
from veilcap.ciphers.contract import Cipher
from veilcap.documents.document import Document, Part
from veilcap.media.decoding import Photo, Picture, Size, Within, as_pixels
from veilcap.media.views import ORIGINAL, apply_view
from veilcap.models.description import InputSettings
from veilcap.steps.contract import Step
from veilcap.steps.pipeline import InputPipeline
from veilcap.storage.sources import Source

# Raise this when a change to decoding or resizing alters pixels: it empties the feature cache.
_PREPROCESSING_VERSION = 3


class Reader:
    """Reads inputs for a model in training or in an experiment, and refuses the wrong kind."""

    def __init__(
        self, expected: InputSettings, size: int, pipeline: InputPipeline, keep_shape: bool = False
    ) -> None:
        self.expected, self.size, self.pipeline = expected, size, pipeline
        self._fit: Size = Within(size) if keep_shape else size
        if expected.kind == "ciphertext" and pipeline.key:
            option = "--lens" if pipeline.lens else "--key"
            raise VeilcapError(
                f"This model reads ciphertexts as they are, and {option} would decrypt them. "
                f"Leave out {option}, or use a model trained on photos."
            )
        if expected.kind == "photo" and pipeline.encrypt_with and not pipeline.key:
            raise VeilcapError(
                "This model reads photos, and --encrypt-with would give it ciphertexts. "
                "Add --key or --lens, or use a model trained on ciphertexts."
            )
        self._photo_size = self._fit
        if key := pipeline.encrypt_with:
            self._sealer = as_array_cipher(cipher_for(key), "--encrypt-with")
            self._check_fit("--encrypt-with", key.id, pipeline.regions is not None)
            shape: tuple[int, int] | None = None  # each region has its own
            if pipeline.regions is None:
                if pipeline.lens:  # it fits one size, whatever the model takes
                    size = self._photo_size = pipeline.lens.shape[0]
                shape = size, size
            if pipeline.key:
                require_cipher(self._sealer, "--encrypt-with", pipeline.key)
                self._sealer.require_fit("--encrypt-with", key.id, shape, pipeline.key)
            if pipeline.damage:
                as_optical(self._sealer, "--pixel-loss and --noise")

    def read(self, content: Source | Photo, name: str, view: str = ORIGINAL) -> Picture:
        pipeline, key = self.pipeline, self.pipeline.key
        if self.expected.kind == "photo" and not pipeline.alters_inputs:
            part = Document(name, content, key, pipeline.repair).part()
            return apply_view(part.pixels(self._fit), view)
        if isinstance(content, Source):
            content = unsealed(content.loaded(), key)
            if pipeline.repair and cipher_of(content) is OPTICAL:
                content = OPTICAL.mended(content)
            if cipher := self._check(content, view):
                arrays = (as_optical if pipeline.damage else as_array_cipher)(cipher, name)
                return self._receive(arrays, arrays.read(content), view)
        self._check_photo(name)
        pixels, mask = as_pixels(content, self._photo_size), None
        if (sealing := pipeline.encrypt_with) and self.expected.key_per_photo:
            sealing = sealing.derive(hashlib.sha256(pixels.tobytes()).digest())
        if pipeline.regions:
            mask = pipeline.regions.mask(content, pixels.shape[:2])
            mask = apply_view(mask * np.uint8(255), view, pixels) > 0
        pixels = apply_view(pixels, view)
        if sealing is None:
            return pixels if mask is None else pixels * ~mask[..., None]
        return self._receive(self._sealer, self._sealer.encrypt(pixels, sealing, mask), ORIGINAL)

    def _receive(self, cipher: ArrayCipher, sealed: Sealed, view: str) -> Picture:
        """Damage and decrypt, as far as asked."""
        if damage := self.pipeline.damage:
            label = hashlib.sha256(sealed.array.tobytes()).digest()
            sealed = sealed._replace(array=damage.apply(sealed.array, label))
        if key := self.pipeline.key:
            pixels = (OPTICAL.repair if self.pipeline.repair else cipher.decrypt)(sealed, key)
            return apply_view(as_pixels(pixels, self._fit), view)
        picture, side = cipher.as_picture(sealed), self.size
        if self.expected.pixels and not np.iscomplexobj(picture):
            return as_pixels(np.asarray(picture), side)  # a cipher may pad or compress
        if self.expected.pixels or picture.shape != (3, side, side):
            raise VeilcapError("its cipher gives another kind of array than this model reads")
        return picture

    def identify(self, source: Source, view: str = ORIGINAL) -> bytes:
        """A digest of everything that `read` depends on, found without decoding."""
        pipeline, source = self.pipeline, source.loaded()
        if not (cipher := self._check(source, view)):
            self._check_photo(source.name)
        parts = [source.digest(), view, *self.settings()]
        if pipeline.regions:  # they go by name
            parts.append(source.name)
        if pipeline.lens and (cipher or pipeline.encrypt_with):
            parts.append(pipeline.lens.id)  # unlike a key, each lens gives slightly other pixels
        return hashlib.sha256(json.dumps(parts).encode()).digest()

    def settings(self) -> list[object]:
        """What is done to every input. All of it is public."""
        pipeline = self.pipeline
        parts: list[object] = [_PREPROCESSING_VERSION, self.size, self.expected.kind]
        if pipeline.encrypt_with:
            parts += [pipeline.encrypt_with.identity, self.expected.key_per_photo]
        if pipeline.regions:
            parts.append(pipeline.regions.id)
        if pipeline.damage:
            parts.append(dataclasses.asdict(pipeline.damage))
        return parts

    def _check_photo(self, name: str) -> None:
        if self.pipeline.encrypt_with:
            return
        if self.expected.kind == "ciphertext":
            raise VeilcapError(
                f"{name}: is not a ciphertext, and this model reads only ciphertexts. "
                "Encrypt it first with the model's key."
            )
        if self.pipeline.damage:
            raise VeilcapError(f"{name}: is a photo, and only a ciphertext takes loss or noise")

    def _check(self, source: Source, view: str) -> Cipher | None:
        """A ciphertext's cipher, once its header has passed. None for any other file."""
        if (cipher := cipher_of(source)) is None:
            return None
        name = source.name
        if self.pipeline.encrypt_with or self.pipeline.regions:
            option = "--encrypt-with" if self.pipeline.encrypt_with else "--regions"
            raise VeilcapError(f"{name}: is a ciphertext already. Leave out {option}.")
        if self.pipeline.key:
            check_key(cipher, source, self.pipeline.key)
            return cipher
        if self.expected.kind == "photo":
            raise VeilcapError(
                f"{name}: is a ciphertext, and this model reads photos. "
                "Pass --key or --lens to decrypt it in memory."
            )
        key_id, _, shape, partial = as_array_cipher(cipher, name).read_header(source)
        self._check_fit(name, key_id, partial)
        if shape != (self.size, self.size):
            raise VeilcapError(
                f"{name}: is {shape[0]} x {shape[1]}, and this model reads ciphertexts of "
                f"{self.size} x {self.size}. Encrypt the photo with --size {self.size}."
            )
        if view != ORIGINAL:
            raise VeilcapError(
                f"{name}: a ciphertext cannot be augmented. Train on photos with --encrypt-with."
            )
        return cipher

    def _check_fit(self, name: str, key_id: str, partial: bool) -> None:
        if self.expected.kind == "ciphertext" and partial != self.expected.partial:
            learned = "only regions were" if self.expected.partial else "the whole photo was"
            raise VeilcapError(f"{name}: the model is for ciphertexts in which {learned} encrypted")
        if self.expected.key_id not in (None, key_id) and not self.pipeline.allow_other_key:
            raise WrongKeyError(
                f"{name}: uses key {key_id}, but the model is for key {self.expected.key_id}, "
                "so its captions would mean nothing. For an experiment, pass --allow-other-key."
            )


class ExperimentStep(Step):
    """Gives the picture, or the optical field, that the caption step then shows its model."""

    name = "experiment"

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    @property
    def identity(self) -> str:
        return json.dumps(self._reader.settings())

    @property
    def is_reusable(self) -> bool:
        """Regions go by a file's name, and a cipher may draw new randomness for each input."""
        return False

    def prepare(self, part: Part) -> Picture:
        return self._reader.read(part.document.plain_content(), part.document.name)
