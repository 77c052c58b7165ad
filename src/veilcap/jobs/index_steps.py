"""What `index` was asked to do, and the steps that this takes."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath
from veilcap.index.database import Database
from veilcap.index.library import require_same_space
from veilcap.media.ocr import require_ocr
from veilcap.models.names import keeping_version, lasting_name, open_model
from veilcap.models.server.options import NO_SERVER, ServerOptions
from veilcap.models.siglip.embedder import Embedder
from veilcap.steps.caption import CaptionStep
from veilcap.steps.config import CaptionConfig
from veilcap.steps.contract import Step
from veilcap.steps.embedding import EmbeddingOfCaptionStep, EmbeddingStep
from veilcap.steps.metadata import MetadataStep
from veilcap.steps.pipeline import InputPipeline
from veilcap.steps.signature import SignatureStep
from veilcap.steps.text import TextStep
from veilcap.steps.thumbnail import ThumbnailStep

log = logging.getLogger(__name__)


class Indexing(NamedTuple):
    """The work of the job. With no `model`, the index keeps the one that it has."""

    model: str | None = None
    pipeline: InputPipeline = InputPipeline()
    ocr: bool = True
    prune: bool = False
    forget: Sequence[str] = ()  # files and folders to erase
    ray: str | None = None
    runtime: tuple[str, str, str] = ("auto", "auto", "auto")
    encoder_data: Path | None = None
    folders: Sequence[str] = ()  # that were given, in which a file may have gone missing
    further_steps: Sequence[Step] = ()
    recipients: Sequence[bytes] = ()  # of the vault, as the user confirms them
    prompt: str | None = None  # if None, the one that the index has for this model
    server: ServerOptions = NO_SERVER
    keywords: bool = True
    vocabulary: StrPath | None = None  # if None, the one that the index has

    @property
    def settings(self) -> object:
        return self.model, self.ocr


class IndexSteps:
    """`all` give an index everything. `first` are those of the pass after which search works."""

    def __init__(self, work: Indexing, database: Database) -> None:
        """Bad options are refused here, before anything changes."""
        self._embedder = embedder = Embedder.bundled(work.encoder_data)
        require_same_space(database, embedder)
        self._model_name = keeping_version(work.model, database.fact("model"))
        model = open_model(self._model_name, work.encoder_data, work.server)
        if model.takes.kind != "photo":
            raise VeilcapError(f"{model.name}: reads only ciphertexts, and cannot fill an index")
        reads = work.ocr and _has_ocr()
        self.config = CaptionConfig(
            model,
            work.pipeline,
            *work.runtime,
            prompt=self._prompt(work, database),
            ocr=reads and model.can_quote,  # the only case in which a caption uses the text
            may_quote=reads,
        )

        embedding, caption = EmbeddingStep(embedder, work.runtime), CaptionStep(self.config)
        quick = [ThumbnailStep(), SignatureStep(), MetadataStep()]
        text = [TextStep()] if reads else []
        self.all = [*quick, embedding, *text, caption, *work.further_steps]
        self.first: list[Step] = [*quick, embedding]
        if model.embedding_space == embedder.embedding_space:
            self.first = [*quick, caption, EmbeddingOfCaptionStep(embedding.identity)]

    def remember(self, database: Database) -> None:
        """So that a later run chooses the same ones."""
        database.set_fact("space", self._embedder.embedding_space)
        database.set_fact("model", lasting_name(self._model_name))
        database.set_fact("prompt", self.config.prompt or "")

    def _prompt(self, work: Indexing, database: Database) -> str | None:
        """It is remembered, or a run that left it out would write every caption again."""
        if work.prompt is None and database.fact("model") == lasting_name(self._model_name):
            return database.fact("prompt") or None
        return work.prompt or None


def _has_ocr() -> bool:
    try:
        require_ocr()
    except VeilcapError as error:
        log.warning(f"warning: visible text is not read. {error}")
        return False
    return True
