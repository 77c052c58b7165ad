"""The measures by which image ciphers are usually passed, each beside its value for true noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from veilcap.ciphers import as_array_cipher, cipher_for
from veilcap.ciphers.array_cipher import ArrayKey
from veilcap.media.decoding import Picture, Pixels

Json = dict[str, Any]
LABELS = {
    "entropy": "Entropy, in bits",
    "chi_square": "Histogram, χ² from flat",
    "horizontal": "Correlation, horizontal",
    "vertical": "Correlation, vertical",
    "diagonal": "Correlation, diagonal",
    "psnr": "PSNR against the photo, dB",
    "ssim": "SSIM against the photo",
    "npcr": "NPCR against the photo, %",
    "uaci": "UACI against the photo, %",
    "key_npcr": "NPCR, one bit of the key changed, %",
    "key_uaci": "UACI, one bit of the key changed, %",
    "pixel_npcr": "NPCR, one pixel of the photo changed, %",
    "pixel_uaci": "UACI, one pixel of the photo changed, %",
}
_BINS = 32
_MOST_DECIBELS = 100  # for equal pictures, since JSON has no infinity


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 200 else f"{value:z.3f}"


def views_of(picture: Picture) -> dict[str, Pixels]:
    """As pictures of 8 bits, (height, width, channels). A field has two."""
    if not np.iscomplexobj(picture):
        return {"ciphertext": np.asarray(picture)}
    amplitude = np.abs(picture)
    white, clear = amplitude.max() or 1, amplitude[:, ~picture.imag.any(axis=0)]
    if clear.any() and clear.size < amplitude.size:  # a photo shows there, and keeps its levels
        white = next((top for top in (1, 255) if clear.max() <= top), white)
    shares = {
        "amplitude": amplitude / white,
        "phase": np.angle(picture) / (2 * np.pi) + 0.5,
    }
    return {
        name: np.minimum(share * 256, 255).astype(np.uint8).transpose(1, 2, 0)
        for name, share in shares.items()
    }


def measure(pictures: Sequence[Picture], photos: Sequence[Pixels | None]) -> Json:
    """Means, as {view: {measure: {"value", "noise"}}}, against each photo that is known."""
    draw, found = np.random.default_rng(0), []
    for picture, photo in zip(pictures, photos, strict=True):
        sides = views_of(picture), views_of(_noise_like(picture, draw))
        found.append({view: [_figures(x[view], photo) for x in sides] for view in sides[0]})
    return {view: _beside([x[view] for x in found]) for view in found[0]}


def sensitivity(photo: Pixels, key: ArrayKey) -> Json:
    """How far the ciphertext moves. Of a field, its phase is compared."""
    cipher, draw = as_array_cipher(cipher_for(key), "--key"), np.random.default_rng(0)
    touched = photo.copy()
    touched[photo.shape[0] // 2, photo.shape[1] // 2, 0] ^= 1
    given = (photo, key), (photo, key.flipped()), (touched, key)
    pictures = [cipher.as_picture(cipher.encrypt(*x)) for x in given]
    sides = []
    for side in pictures, [_noise_like(x, draw) for x in pictures]:
        first, *others = (list(views_of(x).values())[-1] for x in side)
        changes = zip(("key", "pixel"), (_change(first, x) for x in others), strict=True)
        sides.append({f"{what}_{name}": x for what, found in changes for name, x in found.items()})
    return _beside([sides])


def usual_figures(pixels: Pixels) -> Json:
    """The histogram, the entropy in bits (8 at most), and neighbouring pixels' correlation."""
    shares = np.bincount(pixels.ravel(), minlength=256) / pixels.size
    present = shares[shares > 0]
    values = pixels.astype(np.float32)
    values -= values.mean(axis=(0, 1))  # or else a tint alone would count as correlation
    neighbours = {
        "horizontal": (values[:, 1:], values[:, :-1]),
        "vertical": (values[1:], values[:-1]),
        "diagonal": (values[1:, 1:], values[:-1, :-1]),
    }
    return {
        "entropy": round(float(present @ np.log2(1 / present)), 4),
        "chi_square": round(256 * pixels.size * float(np.square(shares - 1 / 256).sum()), 1),
        "correlation": {name: round(_cosine(*pair), 4) for name, pair in neighbours.items()},
        "histogram": shares.reshape(_BINS, -1).sum(axis=1).round(5).tolist(),
    }


def psnr(first: Pixels, second: Pixels) -> float:
    error = float(np.square(first - second.astype(np.float32)).mean())
    return min(10 * float(np.log10(255**2 / error)), _MOST_DECIBELS) if error else _MOST_DECIBELS


def ssim(first: Pixels, second: Pixels) -> float:
    """Wang and others' (2004), with their Gaussian window, over each channel."""
    x, y = first.astype(np.float64), second.astype(np.float64)
    mx, my, xx, yy, xy = (
        ndimage.gaussian_filter(values, (1.5, 1.5, 0), radius=(5, 5, 0))
        for values in (x, y, x * x, y * y, x * y)
    )
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    index = (2 * mx * my + c1) * (2 * (xy - mx * my) + c2)
    index /= (mx**2 + my**2 + c1) * (xx - mx**2 + yy - my**2 + c2)
    return float((index[5:-5, 5:-5] if min(index.shape[:2]) > 10 else index).mean())


def _noise_like(picture: Picture, draw: np.random.Generator) -> Picture:
    """Uniform levels, or a field of circular Gaussian values."""
    if not np.iscomplexobj(picture):
        return draw.integers(256, size=picture.shape, dtype=np.uint8)
    return draw.standard_normal((*picture.shape, 2), np.float32).view(np.complex64)[..., 0]


def _figures(pixels: Pixels, photo: Pixels | None) -> dict[str, float]:
    usual = usual_figures(pixels)
    figures = {name: usual[name] for name in ("entropy", "chi_square")} | usual["correlation"]
    if photo is not None:
        figures |= {"psnr": psnr(pixels, photo), "ssim": ssim(pixels, photo)}
        figures |= _change(pixels, photo)
    return dict(figures)


def _change(first: Pixels, second: Pixels) -> dict[str, float]:
    difference = np.abs(first - second.astype(np.int16))
    return {"npcr": 100 * float(np.mean(difference > 0)), "uaci": float(difference.mean()) / 2.55}


def _beside(found: Sequence[Sequence[dict[str, float]]]) -> Json:
    """From each picture's figures and its noise's."""
    means = {
        name: np.mean([[side[name] for side in sides] for sides in found if name in sides[0]], 0)
        for name in LABELS
        if any(name in sides[0] for sides in found)
    }
    return {
        name: {"value": round(float(value), 4), "noise": round(float(noise), 4)}
        for name, (value, noise) in means.items()
    }


def _cosine(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) or 1))
