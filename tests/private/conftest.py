import numpy as np
import pytest
from rig import require_private

import veilcap
from veilcap.media.decoding import read_photo

require_private()


@pytest.fixture(scope="session")
def plain(tiny_model):
    return veilcap.load(tiny_model, backend="torch", precision="fp32")


@pytest.fixture(scope="session")
def pair(drawings, plain):
    """Two photos with different captions: their pixels, and those captions."""
    files = sorted(drawings.glob("photos/test-*"))
    by_caption = {x.caption: file for x, file in zip(plain.caption(files), files, strict=True)}
    captions = list(by_caption)[:2]
    assert len(captions) == 2
    pixels = [read_photo(by_caption[x].read_bytes(), "photo", 32)[None] / 255 for x in captions]
    return np.array(pixels), captions
