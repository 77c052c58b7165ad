"""The job behind `caption`: where its captions go, and where its model runs."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from veilcap.base.errors import VeilcapError
from veilcap.base.secrecy import secret
from veilcap.documents.finding import Item
from veilcap.jobs.attention_maps import with_attention
from veilcap.jobs.contract import Captioning, Job, Policy
from veilcap.jobs.formats import FORMATS
from veilcap.jobs.one_file import CaptionFile, CaptionStream
from veilcap.jobs.ray_data import run_on_ray
from veilcap.jobs.sidecars import Sidecars
from veilcap.steps.caption import CaptionRunner, caption_steps
from veilcap.steps.config import CaptionConfig
from veilcap.steps.metadata import OwnWordsStep
from veilcap.steps.outcomes import Outcome
from veilcap.steps.reporting import reported
from veilcap.storage.places import warn_if_remote
from veilcap.storage.sources import Source
from veilcap.storage.url import Place


class CaptionCommand:
    """Making one refuses a bad output, so that no model or server is started for nothing."""

    def __init__(
        self,
        sources: Sequence[Source],
        output: Place | None,
        output_format: str,
        policy: Policy,
        keep_uncertain: bool = False,
    ) -> None:
        self.job: Job[Captioning]
        self.format, self._output = output_format, output
        if output_format == "xmp":
            self.job = Sidecars(sources, output, policy, keep_uncertain)
        elif output_format not in FORMATS:
            raise VeilcapError(f"--format {output_format}: choose one of {', '.join(FORMATS)}, xmp")
        elif output is None:
            self.job = CaptionStream(sources, sys.stdout, policy)
        else:
            self.job = CaptionFile(sources, output, policy)

    def run(
        self, config: CaptionConfig, ray: str | None = None, attention: Path | None = None
    ) -> None:
        """`ray` is a cluster's address, and `attention` a folder to draw in."""
        if config.ocr and self.format == "xmp":
            raise VeilcapError("--ocr: a sidecar holds only the caption. Use --format jsonl.")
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
            return reported(outcomes, len(items), config.model.is_slow, self.format == "text")

        with secret(key := config.pipeline.key):
            beside = self.job.sources[0].path if self.format == "xmp" else None
            warn_if_remote(self._output or beside)
            self.job.run(Captioning(run, config.settings() | {"format": self.format}, key))
