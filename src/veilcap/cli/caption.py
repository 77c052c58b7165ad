"""The command `caption`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from veilcap.base.errors import VeilcapError
from veilcap.base.extras import require, require_torch
from veilcap.cli.job_options import FilesFrom, Inputs, Overwrite, Resume, finish, gather_inputs
from veilcap.cli.model_options import (
    AllowOtherKey,
    Backend,
    Beam,
    DecryptKey,
    Device,
    EncoderData,
    LengthPenalty,
    LensFile,
    ModelName,
    Ocr,
    Precision,
    Prompt,
    Repair,
)
from veilcap.storage.places import locate

if TYPE_CHECKING:
    from veilcap.jobs.captions import CaptionCommand

Format = Annotated[
    str,
    typer.Option("--format", metavar="text|jsonl|csv|coco|xmp", help="How to write the captions."),
]
Output = Annotated[
    str | None,
    typer.Option(
        "--output",
        "-o",
        metavar="OUT",
        help="A file or URL to write. For xmp it is a folder, which encrypted inputs need.",
    ),
]
KeepUncertain = Annotated[
    bool, typer.Option("--keep-uncertain", help="For xmp: also write doubtful captions.")
]
Ray = Annotated[
    str | None,
    typer.Option(
        "--ray",
        metavar="[ADDRESS]",
        help="Run on the Ray cluster at HOST:PORT or auto; alone, on one of this machine.",
    ),
]
_RAY_ADDRESS = re.compile(r"auto|local|ray://.*|[^/\\]+:\d+")


class Command(TyperCommand):
    """Typer has no option whose value may be left out, so a bare `--ray` is given an empty one."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        options = [
            "--ray=" if word == "--ray" and not _RAY_ADDRESS.fullmatch(after) else word
            for word, after in zip(args[:end], [*args[1:], ""], strict=False)
        ]
        return super().parse_args(ctx, [*options, *args[end:]])


def ray_address(given: str | None) -> str | None:
    if given is None:
        return None
    require("ray", "--ray", "ray", "pyarrow")
    return given or os.environ.get("RAY_ADDRESS") or "local"


def caption(
    inputs: Inputs = None,
    model: ModelName = "default",
    key: DecryptKey = None,
    lens: LensFile = None,
    repair: Repair = False,
    beam: Beam = None,
    length_penalty: LengthPenalty = None,
    prompt: Prompt = None,
    ocr: Ocr = False,
    output_format: Format = "text",
    output: Output = None,
    keep_uncertain: KeepUncertain = False,
    attention: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Draw where the model looked for each word."),
    ] = None,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
    ray: Ray = None,
    allow_other_key: AllowOtherKey = False,
    device: Device = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
    encoder_data: EncoderData = None,
) -> None:
    """Caption photos or ciphertexts."""
    from veilcap.models.names import open_model
    from veilcap.steps.config import CaptionConfig
    from veilcap.steps.pipeline import InputPipeline

    if attention:
        require_torch("--attention")
    if ray is not None and attention:
        raise VeilcapError("--attention draws in this process. Leave out --ray.")
    ray = ray_address(ray)
    with caption_command(
        inputs, files_from, output, output_format, overwrite, resume, [key, lens], keep_uncertain
    ) as command:
        pipeline = InputPipeline.load(key, lens, allow_other_key=allow_other_key, repair=repair)
        if attention and model == "default":
            typer.echo(
                "--attention needs an encoder-decoder model, so balanced writes the captions.",
                err=True,
            )
            model = "balanced"
        runtime, opened = (device, backend, precision), open_model(model, encoder_data)
        config = CaptionConfig(opened, pipeline, *runtime, beam, length_penalty, prompt, ocr)
        command.run(config, ray, attention)


@contextmanager
def caption_command(
    inputs: list[str] | None,
    files_from: Path | None,
    output: str | None,
    output_format: str,
    overwrite: bool,
    resume: bool,
    in_use: list[Path | None],
    keep_uncertain: bool = False,
) -> Iterator["CaptionCommand"]:
    """Run it within the block. Its report then sets the exit code."""
    from veilcap.ciphers import INPUT_SUFFIXES
    from veilcap.jobs.captions import CaptionCommand
    from veilcap.jobs.contract import Policy

    policy = Policy(overwrite, resume, [files_from, *in_use])
    place = None if output is None else locate(output)
    sources = gather_inputs(inputs, files_from, INPUT_SUFFIXES)
    yield (command := CaptionCommand(sources, place, output_format, policy, keep_uncertain))
    report = command.job.report
    summary = report.summary("Wrote", "sidecar", place) if output_format == "xmp" else None
    finish(report, "captioned", summary)
