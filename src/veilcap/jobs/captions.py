"""`veilcap.caption_files`: where its captions go, and where its model runs."""

import logging
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from veilcap.base.arguments import Paths, as_list, as_path
from veilcap.base.errors import VeilcapError
from veilcap.base.extras import require_ray, require_torch
from veilcap.base.files import StrPath
from veilcap.base.secrecy import secret
from veilcap.ciphers.contract import CipherKey
from veilcap.documents.finding import Item
from veilcap.documents.gathering import gather_documents
from veilcap.jobs.attention_maps import with_attention
from veilcap.jobs.contract import Captioning, Job, Keywording, Policy, Report
from veilcap.jobs.formats import FORMATS
from veilcap.jobs.one_file import CaptionFile, CaptionStream
from veilcap.jobs.ray_data import run_on_ray
from veilcap.jobs.sidecars import Sidecars
from veilcap.jobs.tracks import Tracks, videos_among
from veilcap.models.keywords.vocabulary import Vocabulary, open_vocabulary
from veilcap.models.names import open_model
from veilcap.models.server.options import ServerOptions
from veilcap.steps.caption import CaptionRunner, caption_steps
from veilcap.steps.config import CaptionConfig
from veilcap.steps.embedding import EmbeddingStep
from veilcap.steps.keywords import KeywordStep
from veilcap.steps.metadata import OwnWordsStep
from veilcap.steps.outcomes import Outcome
from veilcap.steps.pipeline import GivenKey, InputPipeline
from veilcap.steps.reporting import reported
from veilcap.steps.runner import Runner
from veilcap.storage.places import locate, warn_if_remote

log = logging.getLogger(__name__)


def caption_files(
    inputs: Paths | None,
    output: StrPath | None = None,
    *,
    model: StrPath = "default",
    format: str = "text",
    key: GivenKey = None,
    lens: GivenKey = None,
    repair: bool = False,
    allow_other_key: bool = False,
    beam: int | None = None,
    length_penalty: float | None = None,
    prompt: str | None = None,
    server: str | None = None,
    trust_server: bool = False,
    api_key_file: StrPath | None = None,
    ocr: bool = False,
    keywords: bool = False,
    vocabulary: StrPath | None = None,
    videos: bool = True,
    keep_uncertain: bool = False,
    attention: StrPath | None = None,
    files_from: StrPath | None = None,
    overwrite: bool = False,
    resume: bool = False,
    ray: str | None = None,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
    encoder_data: StrPath | None = None,
) -> Report:
    """Caption files, folders or URLs, and write captions as text, jsonl, csv, coco, xmp or vtt.

    With no `output`, they go to standard output, and sidecars go beside their photos. To get
    captions as values instead, use `veilcap.load`. `ray` is a cluster's address, or "local".
    `attention` is a folder to draw attention maps in. `keywords` adds up to ten keywords, and
    `vocabulary` takes them from that file's terms. `videos=False` leaves videos out. Inputs that
    fail are in the report's `errors`, and the others go on.
    """
    if attention:
        require_torch("--attention")
    if ray and attention:
        raise VeilcapError("--attention cannot be used on a Ray cluster. Leave out --ray.")
    if ray:
        require_ray()
    pipeline = InputPipeline.load(key, lens, allow_other_key=allow_other_key, repair=repair)
    job = CaptionJob(
        inputs,
        output,
        format,
        key=pipeline.key,
        files_from=files_from,
        overwrite=overwrite,
        resume=resume,
        in_use=[key, lens, api_key_file, vocabulary],
        keep_uncertain=keep_uncertain,
        videos=videos,
    )
    if attention and model == "default":
        log.warning("--attention needs an encoder-decoder model, so balanced writes the captions.")
        model = "balanced"
    opened = open_model(model, encoder_data, ServerOptions(server, trust_server, api_key_file))
    runtime = device, backend, precision
    terms = open_vocabulary(vocabulary, encoder_data, runtime) if keywords or vocabulary else None
    config = CaptionConfig(opened, pipeline, *runtime, beam, length_penalty, prompt, ocr, terms)
    return job.run(config, ray, as_path(attention))


class CaptionJob:
    """Making one refuses a bad output, so that no model or server is started for nothing."""

    def __init__(
        self,
        inputs: Paths | None,
        output: StrPath | None,
        output_format: str,
        *,
        key: CipherKey | None = None,
        files_from: StrPath | None = None,
        overwrite: bool = False,
        resume: bool = False,
        in_use: Sequence[GivenKey] = (),
        keep_uncertain: bool = False,
        videos: bool = True,
    ) -> None:
        """`in_use` are the keys and other files that the work reads, which are never replaced."""
        policy = Policy(overwrite, resume, [as_path(x) for x in (files_from, *in_use)])
        place = None if output is None else locate(output)
        sources = gather_documents(as_list(inputs), as_path(files_from), key, videos)
        self.job: Job[Captioning]
        self.format, self._output, self._videos = output_format, place, videos
        if output_format == "xmp":
            self.job = Sidecars(sources, place, policy, keep_uncertain)
        elif output_format == "vtt":
            if not videos:
                raise VeilcapError("--format vtt describes only videos. Leave out --no-videos.")
            self.job = Tracks(videos_among(sources, key), place, policy)
        elif output_format not in FORMATS:
            choices = ", ".join(FORMATS)
            raise VeilcapError(
                f"--format {output_format}: there is no such format. Choose {choices}, xmp or vtt."
            )
        elif place is None:
            self.job = CaptionStream(sources, sys.stdout, policy)
        else:
            self.job = CaptionFile(sources, place, policy)

    def run(
        self, config: CaptionConfig, ray: str | None = None, attention: Path | None = None
    ) -> Report:
        """`ray` is a cluster's address, and `attention` a folder to draw in."""
        config = replace(config, pipeline=replace(config.pipeline, videos=self._videos))
        if config.ocr and self.format == "xmp":
            raise VeilcapError(
                "A sidecar has no place for the text that --ocr reads. "
                "Leave out --ocr, or use --format jsonl."
            )
        if self.format == "vtt" and (config.ocr or config.vocabulary or attention):
            raise VeilcapError(
                "--format vtt writes only captions. "
                "Leave out --ocr, --keywords, --vocabulary and --attention."
            )
        if self.format == "vtt" and config.is_experiment:
            raise VeilcapError(
                "--format vtt cannot be used in experiments that encrypt, mask or damage the "
                "inputs, or with a model that reads ciphertexts. Use --format jsonl."
            )
        if config.is_experiment:
            config.reader()  # refuses a key that does not suit the model
        further = [OwnWordsStep()] if self.format == "xmp" else []

        def run(items: list[Item]) -> Iterator[Outcome]:
            if ray:
                outcomes = run_on_ray([*further, *caption_steps(config)], config, ray, items)
            elif attention:
                runner = CaptionRunner(config, further=further)
                outcomes = with_attention(runner, items, attention, self.job.policy)
            else:
                outcomes = CaptionRunner(config, further=further).run(items)
            return reported(
                outcomes,
                len(items),
                config.model.is_slow,
                names_doubts=self.format == "text",
                takes_all_pages=self.format == "vtt",
            )

        with secret(key := config.pipeline.key):
            beside = self.job.sources[0].path if self.format == "xmp" else None
            warn_if_remote(self._output or beside)
            settings = config.settings() | {"format": self.format}
            keywording = _keywording(config.vocabulary, config, ray) if config.vocabulary else None
            return self.job.run(Captioning(run, settings, key, keywords=keywording))


def _keywording(vocabulary: Vocabulary, config: CaptionConfig, ray: str | None) -> Keywording:
    def run(items: list[Item]) -> Iterator[Outcome]:
        embedding = EmbeddingStep(vocabulary.embedder, config.runtime)
        steps = [OwnWordsStep(), embedding, KeywordStep(vocabulary)]
        if ray:
            outcomes = run_on_ray(steps, config, ray, items)
        else:
            outcomes = Runner(steps, config.pipeline).run(items)
        return reported(outcomes, len(items), is_slow=False, label="choosing keywords")

    return Keywording(run, lambda source: vocabulary.identity)
