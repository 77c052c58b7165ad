"""Caption images, plain or encrypted.

The names in `__all__`, and `veilcap.compat`, are the public API. Every other module is private.
They are imported on first use, so that encrypting and scoring never load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from veilcap.audit.learning import learn_lens
    from veilcap.audit.report import audit_archive
    from veilcap.cipher import Ciphertext, Key, Lens, decrypt, encrypt
    from veilcap.data import ReadOptions
    from veilcap.errors import FormatError, NewerFormatError, VeilcapError, WrongKeyError
    from veilcap.inference.captioner import Captioner, load
    from veilcap.inference.formats import Caption
    from veilcap.metrics import Scores, compare
    from veilcap.models.decoders import register_decoder
    from veilcap.models.decoders.contract import (
        Decoder,
        DecoderSettings,
        Prediction,
        Sizes,
        State,
        Step,
    )
    from veilcap.models.encoder import Features
    from veilcap.scoring import score
    from veilcap.studies.runner import study
    from veilcap.training.run import Run
    from veilcap.training.train import train

_HOMES = {
    "audit.learning": ("learn_lens",),
    "audit.report": ("audit_archive",),
    "cipher": ("Ciphertext", "Key", "Lens", "decrypt", "encrypt"),
    "data": ("ReadOptions",),
    "errors": ("FormatError", "NewerFormatError", "VeilcapError", "WrongKeyError"),
    "inference.captioner": ("Captioner", "load"),
    "inference.formats": ("Caption",),
    "metrics": ("Scores", "compare"),
    "models.decoders": ("register_decoder",),
    "models.decoders.contract": (
        "Decoder",
        "DecoderSettings",
        "Prediction",
        "Sizes",
        "State",
        "Step",
    ),
    "models.encoder": ("Features",),
    "scoring": ("score",),
    "studies.runner": ("study",),
    "training.run": ("Run",),
    "training.train": ("train",),
}

__all__ = [
    "Caption",
    "Captioner",
    "Ciphertext",
    "Decoder",
    "DecoderSettings",
    "Features",
    "FormatError",
    "Key",
    "Lens",
    "NewerFormatError",
    "Prediction",
    "ReadOptions",
    "Run",
    "Scores",
    "Sizes",
    "State",
    "Step",
    "VeilcapError",
    "WrongKeyError",
    "audit_archive",
    "compare",
    "decrypt",
    "encrypt",
    "learn_lens",
    "load",
    "register_decoder",
    "score",
    "study",
    "train",
]


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("veilcap")
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"veilcap.{home}"), name)
        raise AttributeError(f"module 'veilcap' has no attribute {name!r}")
