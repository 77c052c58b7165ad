"""The audit as one HTML page that needs nothing else."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from veilcap.audit.findings import LEAST_CLEAR, Finding
from veilcap.audit.measures import LABELS, Json, figure
from veilcap.base.pages import data_url, render
from veilcap.base.wording import counted
from veilcap.media.decoding import Pixels, encode_picture

_LARGE, _SMALL = 320, 64  # the longer side of a picture on the page


def heading(number: int, group: Json) -> str:
    """Names a group of the report for people. Its `name` there is a key's id, for programs."""
    kind = {"drpe": "DRPE ciphertext", None: "ciphertext"}.get(
        group["cipher"], f"{group['cipher']} ciphertext"
    )
    size = f"{group['height']} x {group['width']}"
    return f"Group {number}, {counted(group['ciphertexts'], kind)} of {size}"


def to_html(document: Json, findings: Sequence[Finding]) -> bytes:
    return render(
        Path(__file__).with_suffix(".html"),
        report=document,
        findings=findings,
        heading=heading,
        labels=LABELS,
        figure=figure,
        least_clear=LEAST_CLEAR,
        large=lambda name, pixels: _picture(name, pixels, _LARGE),
        small=lambda name, pixels: _picture(name, pixels, _SMALL),
    )


def _picture(name: str, pixels: Pixels, side: int) -> str:
    if name != "recovered":  # noise is thinned out, since averaging would turn it grey
        step = -(-max(pixels.shape[:2]) // side)
        pixels = np.ascontiguousarray(pixels[::step, ::step])
    return data_url(encode_picture(pixels, "JPEG", side))
