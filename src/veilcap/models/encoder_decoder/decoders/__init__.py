"""The table of decoders. Other packages add theirs by `register_decoder` or an entry point."""

import hashlib
import inspect
import secrets
from importlib.metadata import entry_points
from pathlib import Path

from veilcap.base.errors import VeilcapError
from veilcap.models.description import DecoderChoice
from veilcap.models.encoder_decoder.decoders.attention import AttentionDecoder
from veilcap.models.encoder_decoder.decoders.baseline import BaselineDecoder
from veilcap.models.encoder_decoder.decoders.concepts import ConceptDecoder
from veilcap.models.encoder_decoder.decoders.contract import Decoder, DecoderSettings
from veilcap.models.encoder_decoder.decoders.conv import ConvDecoder
from veilcap.models.encoder_decoder.decoders.rdn import ReflectiveDecoder
from veilcap.models.encoder_decoder.decoders.transformer import TransformerDecoder

ENTRY_POINT_GROUP = "veilcap.decoders"
BUILT_IN: dict[str, type[Decoder]] = {
    "baseline": BaselineDecoder,
    "attention": AttentionDecoder,
    "rdn-pos": ReflectiveDecoder,
    "conv": ConvDecoder,
    "transformer": TransformerDecoder,
    "concept": ConceptDecoder,
}
_registered: dict[str, type[Decoder]] = {}


def register_decoder(name: str, decoder: type[Decoder]) -> None:
    """Let recipes and models name `decoder`, for as long as this process runs."""
    if name in BUILT_IN:
        raise VeilcapError(f"{name!r} is the name of a built-in decoder. Choose another.")
    if not (isinstance(decoder, type) and issubclass(decoder, Decoder)):
        raise VeilcapError(f"the decoder {name!r} must be a subclass of veilcap.Decoder")
    _registered[name] = decoder


def find_decoder(name: str) -> type[Decoder]:
    """Only installed or registered code is found, so a model file cannot name code to run."""
    if name not in BUILT_IN and name not in _registered:
        installed = entry_points(group=ENTRY_POINT_GROUP)
        if name not in installed.names:
            known = ", ".join([*BUILT_IN, *_registered, *sorted(installed.names)])
            raise VeilcapError(
                f"There is no decoder named {name!r}. Install the package that provides it, "
                f"or choose one of: {known}."
            )
        register_decoder(name, installed[name].load())
    return BUILT_IN.get(name) or _registered[name]


def digest_code(name: str) -> str:
    """Of the modules that define a plug-in and its bases, so that an edit gets new graphs."""
    total = hashlib.sha256()
    try:
        for kind in find_decoder(name).__mro__:
            if kind is not Decoder and issubclass(kind, Decoder):
                file = Path(inspect.getfile(kind))
                # Within a package, the modules beside it may hold its layers.
                is_packaged = file.with_name("__init__.py").exists()
                for module in sorted(file.parent.rglob("*.py")) if is_packaged else [file]:
                    total.update(module.read_bytes())
    except (OSError, TypeError):  # as in a notebook, where nothing tells an edit
        return secrets.token_hex()
    return total.hexdigest()


def settings_of(choice: DecoderChoice, origin: object) -> DecoderSettings:
    return find_decoder(choice.name).settings_type.parse(choice.model_extra, origin, "decoder")
