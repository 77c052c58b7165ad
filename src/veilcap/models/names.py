"""From what a user gives as `--model` to a caption model."""

import re
from pathlib import Path

from veilcap.base.errors import VeilcapError
from veilcap.base.extras import require_torch
from veilcap.base.files import StrPath
from veilcap.models import hub
from veilcap.models.contract import CaptionModel
from veilcap.models.encoder_decoder.folder import (
    ALIASES,
    BUNDLED,
    SMOLVLM_MODELS,
    NotEncoderDecoderError,
    StoredModel,
    note_namesake,
)
from veilcap.models.encoder_decoder.model import EncoderDecoderModel
from veilcap.models.server.options import NO_SERVER, ServerOptions
from veilcap.models.vlm.model import CONFIG_FILE, HubModel

_VLM, _SERVER = "vlm:", "server:"


def open_model(
    model: StrPath, encoder_data: StrPath | None = None, server: ServerOptions = NO_SERVER
) -> CaptionModel:
    if isinstance(model, str) and model.startswith(_SERVER):
        # Imported here, since a private client has no HTTP library.
        from veilcap.models.server.model import ServerModel

        return ServerModel.of(model, server)
    if server.are_given:
        raise VeilcapError("--server, --trust-server and --api-key-file are for a server: model")
    if isinstance(model, str) and model.startswith(_VLM):
        return _open_vlm(model)
    if isinstance(model, str) and (name := ALIASES.get(model, model)) in SMOLVLM_MODELS:
        # Imported here, since a private client has neither SciPy nor ONNX.
        from veilcap.models.smolvlm.model import SmolVlmModel

        note_namesake(model)
        data = None if encoder_data is None else Path(encoder_data).absolute()
        return SmolVlmModel.bundled(name, data)
    try:
        return EncoderDecoderModel.of(StoredModel(model, encoder_data))
    except NotEncoderDecoderError:
        return _open_vlm(f"{_VLM}{model}")


def lasting_name(model: str) -> str:
    """What opens the same model from any working folder, and after an upgrade."""
    model = ALIASES.get(model, model)
    place = Path(model.removeprefix(_VLM)).expanduser()
    is_bundled = model in (*SMOLVLM_MODELS, *(x.name for x in BUNDLED.iterdir()))
    if is_bundled or model.startswith(_SERVER) or not place.is_dir():
        return model
    prefix = _VLM if model.startswith(_VLM) else ""
    return f"{prefix}{place.absolute()}"


def keeping_version(model: str | None, earlier: str | None) -> str:
    """The model for work that `earlier` began. "default" goes on meaning the one that began it."""
    if earlier and model in ALIASES and re.fullmatch(rf"{model}-\d+", earlier):
        return earlier
    return model or earlier or "default"


def _open_vlm(name: str) -> HubModel:
    require_torch(name)  # before gigabytes are downloaded
    place = name.removeprefix(_VLM)
    folder = Path(place).expanduser()
    if (folder / CONFIG_FILE).is_file():
        return HubModel(_VLM + folder.resolve().name, folder)
    remote = re.fullmatch(r"(\w[\w.-]*/[\w.-]+)(?:@(.+))?", place)
    if folder.is_dir() or not remote:
        raise VeilcapError(
            f"{name}: give vlm:OWNER/NAME[@REVISION], or a folder that holds a {CONFIG_FILE}"
        )
    repository, revision = remote.groups()
    commit = hub.download(repository, CONFIG_FILE, revision).parent.name
    return HubModel(name, None, repository, commit)
