"""Any image-text model of `transformers`, from the hub or from a folder."""

import hashlib
import json
import logging
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

from veilcap.base.errors import VeilcapError
from veilcap.models import hub
from veilcap.models.backends.runtime import Runtime, check_names
from veilcap.models.contract import PROMPT, CaptionModel, Engine
from veilcap.models.description import SearchSettings

log = logging.getLogger(__name__)

CONFIG_FILE = "config.json"
# Settings, tokenisers and weights. Neither code nor pickles are fetched or sent to a worker.
_NEEDED = ["*.json", "*.jinja", "*.txt", "*.model", "*.safetensors"]
_MOST_TOKENS = 256
# These have no chat template, and caption only if they are given their task. By `model_type`.
_TASKS = {"florence2": "<CAPTION>", "paligemma": "caption en"}
_OVERFLOW_IN_FP16 = ("gemma3", "gemma3n")


@dataclass(frozen=True)
class HubModel(CaptionModel):
    """In `folder`, or else in `repository` at `commit`."""

    repository: str = ""
    commit: str = ""

    keeps_shape = takes_prompt = is_slow = True

    @cached_property
    def identity(self) -> str:
        parts = [self._task or PROMPT, self.repository, self.commit]
        for name in self.own_files():
            parts += [name, hub.sha256(self._files() / name)]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]

    @property
    def size(self) -> int:
        return 2048  # the model's own processor resizes from there

    @property
    def search(self) -> SearchSettings:
        return SearchSettings(beam=1, length_penalty=1, max_words=_MOST_TOKENS)

    @property
    def memory(self) -> int:
        # Weights that are stored in 16 bits may be run in 32.
        return 2 * sum(file.stat().st_size for file in self._files().glob("*.safetensors"))

    def own_files(self) -> list[str]:
        names = [file.name for file in self.folder.iterdir()] if self.folder else []
        return sorted(name for name in names if any(fnmatch(name, x) for x in _NEEDED))

    def keep_in_cache(self) -> None:
        if not self.folder:
            log.info(
                "%s is in %s. Copy it with cp -rL, and give it to --model.",
                self.name,
                self._files(),
            )

    def load(self, device: str = "auto", backend: str = "auto", precision: str = "auto") -> Engine:
        check_names(backend, precision)
        if backend == "onnx" or precision == "int8":
            raise VeilcapError(f"{self.name}: runs on torch alone, in fp32, bf16 or fp16")
        runtime = Runtime.choose(device, "torch", precision)
        if runtime.precision == "fp16" and self._family in _OVERFLOW_IN_FP16:
            if precision == "fp16":
                raise VeilcapError(f"{self.name}: writes nothing in fp16. Use bf16 or fp32.")
            runtime = replace(runtime, precision="fp32")  # this device has no bf16
        from veilcap.models.vlm.engine import HubEngine  # this needs torch

        return HubEngine(self.name, self._files(), runtime, self._task)

    @property
    def _task(self) -> str | None:
        return _TASKS.get(self._family)

    @cached_property
    def _family(self) -> str:
        if self.folder:
            file = self.folder / CONFIG_FILE
        else:
            file = hub.download(self.repository, CONFIG_FILE, self.commit)
        try:
            return str(json.loads(file.read_bytes())["model_type"])
        except (ValueError, LookupError, TypeError):
            return ""  # loading it tells what is wrong

    def _files(self) -> Path:
        return self.folder or hub.download_all(self.repository, self.commit, _NEEDED)
