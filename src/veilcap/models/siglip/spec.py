"""Which SigLIP model to run, and the sizes that its weights do not tell."""

from veilcap.base.settings import Settings
from veilcap.models.hub import Snapshot


class SiglipSpec(Settings):
    snapshot: Snapshot
    size: int  # of a picture's side
    text_tokens: int
    heads: int


SIGLIP_2 = SiglipSpec(
    snapshot=Snapshot(
        repository="google/siglip2-base-patch16-224",
        revision="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        files={
            "config.json": "fe8b5fe6d5734360678fd71c11c21e1ea3364bd8598d34295d9206335973ffd7",
            "tokenizer.model": "61a7b147390c64585d6c3543dd6fc636906c9af3865a5548f27f31aee1d4c8e2",
            "model.safetensors": "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
        },
    ),
    size=224,
    text_tokens=64,
    heads=12,
)
# Those that an encoder-decoder model may take as its encoder. They have the same sizes.
ENCODERS = ("google/siglip-base-patch16-224", SIGLIP_2.snapshot.repository)
