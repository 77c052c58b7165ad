"""One photo's way through the optical cipher and a lossy channel, as pictures."""

import base64
import io
import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from veilcap.ciphers import OPTICAL
from veilcap.ciphers.array_cipher import ArrayKey, Sealed
from veilcap.ciphers.damage import Damage
from veilcap.media.decoding import Pixels
from veilcap.serving.answers import Demonstration

SIZE = 256
# A white photo's amplitudes have a root mean square of 1, and 98% of them lie under this.
_WHITE_AMPLITUDE = 2


def demonstrate(
    photo: Pixels, key: ArrayKey, damage: Damage, repair: bool
) -> tuple[Demonstration, Pixels]:
    """The pictures, with no caption yet, and the decrypted photo."""
    # With one label for all, more loss only adds to the pixels that were lost before.
    damaged = damage.apply(OPTICAL.encrypt(photo, key).array, b"")
    decrypted = (OPTICAL.repair if repair else OPTICAL.decrypt)(Sealed(damaged), key)
    field = damaged.transpose(1, 2, 0)
    phase = np.where(field == 0, 0, np.angle(field))  # a zero's sign would give it one
    error = np.square(decrypted.astype(np.float32) - photo).mean()
    pictures = Demonstration(
        amplitude=_png(_levels(np.abs(field) / _WHITE_AMPLITUDE)),
        phase=_png(_levels(phase / math.tau + 0.5)),
        decrypted=_png(decrypted),
        psnr=round(10 * math.log10(255**2 / error), 2) if error else None,
        result=None,
    )
    return pictures, decrypted


def _levels(values: NDArray[np.floating]) -> Pixels:
    return np.asarray(np.rint(values.clip(0, 1) * 255), np.uint8)


def _png(pixels: Pixels) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)  # noise does not compress
    return base64.b64encode(file.getvalue()).decode()
