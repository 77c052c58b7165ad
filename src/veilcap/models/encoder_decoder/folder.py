"""The model folder: `model.json` describes the model, and `weights.safetensors` holds it."""

import hashlib
import json
import logging
import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.base.files import StrPath, read_versioned, write_atomic
from veilcap.models import hub
from veilcap.models.description import Description
from veilcap.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from veilcap.models.encoder_decoder.network import Model

log = logging.getLogger(__name__)

FORMAT, VERSION = "veilcap-model", 1
DESCRIPTION_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"
RUN_MODEL_FOLDER = "model"
BUNDLED = Path(__file__).parents[1] / "bundled"
ALIASES = {"balanced": "balanced-2", "fast": "fast-2", "private": "private-2"}
DEFAULT = "default-2"  # the one bundled model that is no model folder


class NotEncoderDecoderError(VeilcapError):
    """A model is of another kind than those that a model folder holds."""


class StoredModel:
    """A model on disk. Torch is imported, and the encoder fetched, only once `model` is used."""

    def __init__(self, model: StrPath, encoder_data: StrPath | None = None) -> None:
        self.name, self.folder = _locate(model)
        self.encoder_data = None if encoder_data is None else Path(encoder_data)
        self._file = self.folder / DESCRIPTION_FILE
        stored = read_versioned(self._file, FORMAT, VERSION)
        self._fingerprint = _fingerprint(stored)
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
        checksum.update(self._fingerprint.encode())
        return checksum.hexdigest()[:32]

    @cached_property
    def model(self) -> "Model":
        from veilcap.models.encoder_decoder.encoder import Encoder
        from veilcap.models.encoder_decoder.network import Model
        from veilcap.models.encoder_decoder.weights import load_tensors

        weights, notes = load_tensors(self.folder / WEIGHTS_FILE)
        # Checked before anything is built or downloaded on the word of a damaged description.
        if notes != {"description": self._fingerprint}:
            raise FormatError(
                f"{self._file}: does not match {WEIGHTS_FILE}. It was damaged or edited (only its "
                "`search` table may be), or the two files come from different models."
            )
        settings, kind, normalisation, ranges = self.description.encoder_spec
        fetch = not settings.stored_with_model
        encoder = Encoder(settings, kind, normalisation, fetch=fetch, data=self.encoder_data)
        encoder.ranges = ranges
        model = Model(self.description, encoder, self._file)
        try:
            model.load_own_weights(weights)
        except (ValueError, RuntimeError) as error:
            raise FormatError(
                f"{self.folder}: the weights do not fit the architecture: {error}"
            ) from error
        return model.eval()


def save_model(model: "Model", folder: Path, *, packed: bool = False) -> None:
    """The description is the same all through a run, so the folder is whole at any moment."""
    from veilcap.models.encoder_decoder.weights import save_tensors

    stored = {"format": FORMAT, "version": VERSION, **model.description.model_dump(mode="json")}
    notes = {"description": _fingerprint(stored)}
    save_tensors(folder / WEIGHTS_FILE, model.own_weights(), notes, packed=packed)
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
        # What opens a model folder needs a word decoder, and `balanced` is the default for that.
        name = ALIASES.get("balanced" if model == "default" else model, model)
        if re.fullmatch(r"\w+-\d+", name) and (BUNDLED / name).is_dir():
            note_namesake(model)
            return name, BUNDLED / name
        # Never a guess: a mistyped folder's name must not be sent to the hub.
        if remote := re.fullmatch(r"hf:([\w.-]+/[\w.-]+)(?:@(.+))?", model):
            folder = hub.download(remote[1], DESCRIPTION_FILE, remote[2]).parent
            hub.download(remote[1], WEIGHTS_FILE, folder.name)
            return model, folder
    if own and model != DEFAULT:
        return path.resolve().name, own
    if model == DEFAULT or str(model).startswith("vlm:") or (path / "config.json").exists():
        raise NotEncoderDecoderError(
            f"{model}: has no word decoder, and this job needs one. Use balanced."
        )
    cause = f"has no {DESCRIPTION_FILE}" if path.is_dir() else "is not a folder"
    raise VeilcapError(
        f"{path}: {cause}. Give default, {', '.join(ALIASES)}, a model folder, a run that has "
        "finished at least one epoch, or hf:OWNER/NAME or vlm:OWNER/NAME for a model on the hub."
    )


def _fingerprint(stored: dict[str, Any]) -> str:
    fixed = {name: value for name, value in stored.items() if name != "search"}
    return hashlib.sha256(json.dumps(fixed, sort_keys=True).encode()).hexdigest()
