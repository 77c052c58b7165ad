"""The choices that decide a caption."""

import hashlib
import os
from dataclasses import dataclass, field
from typing import Any

from veilcap.base.errors import VeilcapError
from veilcap.media.ocr import has_ocr, require_ocr
from veilcap.models.backends.runtime import check_names
from veilcap.models.contract import CaptionModel, Engine
from veilcap.models.description import SearchSettings
from veilcap.models.keywords.vocabulary import Vocabulary
from veilcap.steps.experiment import Reader
from veilcap.steps.pipeline import InputPipeline


@dataclass(frozen=True)
class CaptionConfig:
    """Quick to make and to check, since nothing is loaded. None leaves a choice to the model."""

    model: CaptionModel
    pipeline: InputPipeline = field(default_factory=InputPipeline)
    device: str = "auto"
    backend: str = "auto"
    precision: str = "auto"
    beam: int | None = None
    length_penalty: float | None = None
    prompt: str | None = None
    ocr: bool = False
    vocabulary: Vocabulary | None = None  # to choose keywords from, if any are wanted
    may_quote: bool = True  # not for a student, which cannot read and would learn to invent

    def __post_init__(self) -> None:
        check_names(self.backend, self.precision)
        self.search()
        # No picture reaches a model without a config, so this one check covers every caller.
        if self.pipeline.key:
            self.model.check_secret_pictures()
        if self.prompt is not None and not self.model.takes_prompt:
            raise VeilcapError(
                f"--prompt is for vlm: and server: models, and {self.model.name} takes none"
            )
        if (self.beam, self.length_penalty) != (None, None) and not self.model.takes_search:
            raise VeilcapError(f"{self.model.name}: takes neither --beam nor --length-penalty")
        if self.ocr and self.model.takes.kind == "ciphertext":
            raise VeilcapError("--ocr reads photos, and this model reads only ciphertexts")
        if self.vocabulary and self.is_experiment:
            raise VeilcapError("--keywords are chosen for photos, and this model is shown none")
        if self.ocr:
            require_ocr()

    @property
    def runtime(self) -> tuple[str, str, str]:
        return self.device, self.backend, self.precision

    @property
    def is_experiment(self) -> bool:
        """Whether the model is shown anything but the photo as it is."""
        return self.pipeline.alters_inputs or self.model.takes.kind == "ciphertext"

    @property
    def quotes(self) -> bool:
        """Whether a caption may hold words that are read from its picture."""
        return self.may_quote and self.model.can_quote and not self.is_experiment and has_ocr()

    def search(self) -> SearchSettings:
        return self.model.search.changed(beam=self.beam, length_penalty=self.length_penalty)

    def reader(self) -> Reader:
        return Reader(self.model.takes, self.model.size, self.pipeline, self.model.keeps_shape)

    def load(self) -> Engine:
        return self.model.load(*self.runtime)

    def settings(self) -> dict[str, Any]:
        """What a resumed job must keep, all of it public. The machine may change."""
        prompt, key = self.prompt, self.pipeline.key
        running = self.search().model_dump(mode="json", exclude_none=True)
        if never := running.get("never"):  # or each sidecar would hold those very words
            running["never"] = hashlib.sha256(repr(never).encode()).hexdigest()[:12]
        running["precision"] = self.precision
        return {
            "model": self.model.name,
            "weights": self.model.identity,
            **(running if self.model.takes_search and not self.model.is_remote else {}),
            "key or lens": key.id if key else None,
            # Hashed, since sidecars store these, and a prompt may tell what an archive holds.
            "the prompt's hash": prompt and hashlib.sha256(os.fsencode(prompt)).hexdigest()[:12],
            "ocr": self.ocr or None,
            **({"quoting": True} if self.quotes else {}),
            "keywords": self.vocabulary.identity if self.vocabulary else None,
            "repair": self.pipeline.repair or None,
        }
