"""The tool that sets the original CIDEr beside CIDEr-D."""

from math import exp, sqrt

import pytest
from original_cider import both_ciders


# No n-gram is in both images' references, so all weigh the same. The bus scores 0, which halves
# the mean; a cosine of 1 in one of the four orders is then worth 10 / 4 / 2.
@pytest.mark.parametrize(
    ("caption", "reference", "clipped", "cosine"),
    [
        ("Brown dog.", "brown dog", 2, 2),
        ("dog", "one big brown dog", exp(-(3**2) / 72) / 2, 1 / 2),
        ("dog dog", "brown dog", 1 / (2 * sqrt(2)), 1 / sqrt(2)),
    ],
)
def test_only_cider_d_punishes_length_and_repeats(caption, reference, clipped, cosine):
    references = {"dog": [reference], "bus": ["red bus"], "not captioned": ["dog"]}
    scores = both_ciders({"dog": caption, "bus": "tram"}, references)
    assert scores == pytest.approx((1.25 * clipped, 1.25 * cosine))
