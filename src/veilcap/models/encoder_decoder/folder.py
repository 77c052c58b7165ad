"""The model folder: `model.json` describes the model, and `weights.safetensors` holds it.

`graphs.zip` may lie beside them. It lets the model run without torch, and is no part of its
identity.
"""

import hashlib
import json
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.base.extras import MissingExtraError, has_torch, how_to_install, require_torch
from veilcap.base.files import StrPath, read_versioned, write_atomic
from veilcap.models import hub
from veilcap.models.description import BUILT_IN_DECODERS, Description
from veilcap.models.encoder_decoder.stored_graphs import GRAPHS_FILE, StoredGraphs
from veilcap.models.encoder_decoder.weights import Arrays, load_arrays, save_arrays
from veilcap.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from veilcap.models.encoder_decoder.network import Model

log = logging.getLogger(__name__)

FORMAT, VERSION = "veilcap-model", 1
DESCRIPTION_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"
RUN_MODEL_FOLDER = "model"
BACKBONE = "encoder.backbone."  # a weight's name in the model is this, and its name on the hub
BUNDLED = Path(__file__).parents[1] / "bundled"
ALIASES = {
    "default": "default-3",
    "balanced": "balanced-3",
    "fast": "fast-2",
    "private": "private-2",
}
SMOLVLM_MODELS = ("default-2", "default-3")  # the bundled models that are no model folders


class NotEncoderDecoderError(VeilcapError):
    """A model is of another kind than those that a model folder holds."""


class StoredModel:
    """A model on disk. Torch is imported only once `model` is used."""

    def __init__(self, model: StrPath, encoder_data: StrPath | None = None) -> None:
        self.name, self.folder = _locate(model)
        self.encoder_data = None if encoder_data is None else Path(encoder_data)
        self._file = self.folder / DESCRIPTION_FILE
        stored = read_versioned(self._file, FORMAT, VERSION)
        self.fingerprint = _fingerprint(stored)
        del stored["format"], stored["version"]
        self.description = Description.parse(stored, self._file)
        self.vocabulary = Vocabulary(self.description.words, self.description.unit)

    @cached_property
    def identity(self) -> str:
        """Changes with either file, so nothing cached from a sound model serves a damaged one."""
        try:
            with (self.folder / WEIGHTS_FILE).open("rb") as file:
                checksum = hashlib.file_digest(file, "sha256")
        except FileNotFoundError:
            raise FormatError(f"{self.folder / WEIGHTS_FILE}: is missing") from None
        checksum.update(self.fingerprint.encode())
        return checksum.hexdigest()[:32]

    @cached_property
    def graphs(self) -> StoredGraphs | None:
        """Those in its folder, unless they are of another model or torch should export afresh."""
        file = self.folder / GRAPHS_FILE
        # A plug-in's code may have been edited since, and only an export would show that.
        is_plug_in = self.description.decoder.name not in BUILT_IN_DECODERS
        if not file.exists() or (is_plug_in and has_torch()):
            return None
        graphs = StoredGraphs.read(file)
        return graphs if graphs.description == self.fingerprint else None

    @cached_property
    def model(self) -> "Model":
        """In torch."""
        require_torch(f"{self.name}: this use of the model")
        from veilcap.models.encoder_decoder.network import load_model

        return load_model(self.description, self.read_weights(), self._file, self.encoder_data)

    def require_graphs_or_torch(self) -> None:
        if not (has_torch() or self.graphs):
            self.read_weights()  # an edited description is the likelier fault, so it is named first
            raise MissingExtraError(
                f"{self.folder}: has no {GRAPHS_FILE} of its own, and so needs PyTorch. "
                f"{how_to_install('torch')}. Or, on a machine that has it, run `veilcap export "
                "--model FOLDER` once, and the folder then runs anywhere."
            )

    def read_weights(self) -> Arrays:
        weights, notes = load_arrays(self.folder / WEIGHTS_FILE)
        # Checked before anything is built or downloaded on the word of a damaged description.
        if notes != {"description": self.fingerprint}:
            raise FormatError(
                f"{self._file}: does not match {WEIGHTS_FILE}. It was damaged or edited (only its "
                "`search` table may be), or the two files come from different models."
            )
        return weights

    def encoder_file(self) -> Path | None:
        """The hub's file of the encoder's weights, if it has any there."""
        if not self.graphs:
            return self.model.encoder.file
        if not self.graphs.repository:
            return None
        settings = self.description.encoder
        return hub.encoder_file(self.graphs.repository, settings, self.encoder_data)[0]

    def find_weights(self) -> Callable[[str], NDArray[Any]]:
        """Finds a weight by its name in the whole model: in the folder, or else on the hub."""
        from veilcap.models.backends.checkpoint import Checkpoint

        own, find_file = self.read_weights(), cache(self.encoder_file)

        def find(name: str) -> NDArray[Any]:
            if name in own:
                return own[name]
            if not (name.startswith(BACKBONE) and (file := find_file())):
                raise FormatError(f"{self.folder}: {GRAPHS_FILE} needs {name}, which it lacks")
            return Checkpoint(file)[name.removeprefix(BACKBONE)]

        return find


def save_model(model: "Model", folder: Path, *, packed: bool = False) -> None:
    """The description is the same all through a run, so the folder is whole at any moment."""
    stored = {"format": FORMAT, "version": VERSION, **model.description.model_dump(mode="json")}
    notes = {"description": _fingerprint(stored)}
    save_arrays(folder / WEIGHTS_FILE, model.own_arrays(), notes, packed=packed)
    text = json.dumps(stored, indent=1, ensure_ascii=False) + "\n"
    write_atomic(folder / DESCRIPTION_FILE, text, overwrite=True)


def find_folder(path: Path) -> Path | None:
    """`path` if it is a model folder, or a run's best model."""
    places = path, path / RUN_MODEL_FOLDER
    return next((x for x in places if (x / DESCRIPTION_FILE).is_file()), None)


def note_namesake(name: str) -> None:
    """A bundled model's name always means that model, so that no stray folder can stand in."""
    if find_folder(Path(name)):
        log.warning("warning: %s is the bundled model. Write ./%s for the folder.", name, name)


def _locate(model: StrPath) -> tuple[str, Path]:
    own = find_folder(path := Path(model))
    if isinstance(model, str):
        # Where an encoder-decoder model is needed, `balanced` is the default.
        name = ALIASES.get("balanced" if model == "default" else model, model)
        if re.fullmatch(r"\w+-\d+", name) and (BUNDLED / name).is_dir():
            note_namesake(model)
            return name, BUNDLED / name
        # Never a guess: a mistyped folder's name must not be sent to the hub.
        if remote := re.fullmatch(r"hf:([\w.-]+/[\w.-]+)(?:@(.+))?", model):
            folder = hub.download(remote[1], DESCRIPTION_FILE, remote[2]).parent
            hub.download(remote[1], WEIGHTS_FILE, folder.name)
            if not has_torch():  # with torch they are not needed, so a warm cache stays enough
                with suppress(hub.WeightsUnavailableError):
                    hub.download(remote[1], GRAPHS_FILE, folder.name)
            return model, folder
    if own and model not in SMOLVLM_MODELS:
        return path.resolve().name, own
    if model in SMOLVLM_MODELS or str(model).startswith("vlm:") or (path / "config.json").exists():
        raise NotEncoderDecoderError(
            f"{model}: is not an encoder-decoder model, and this job needs one. Use balanced."
        )
    cause = f"has no {DESCRIPTION_FILE}" if path.is_dir() else "is not a folder"
    raise VeilcapError(
        f"{path}: {cause}. Give {', '.join(ALIASES)}, a model folder, a run that has "
        "finished at least one epoch, or hf:OWNER/NAME or vlm:OWNER/NAME for a model on the hub."
    )


def _fingerprint(stored: dict[str, Any]) -> str:
    fixed = {name: value for name, value in stored.items() if name != "search"}
    return hashlib.sha256(json.dumps(fixed, sort_keys=True).encode()).hexdigest()
