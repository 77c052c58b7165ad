"""The command `caption`."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from veilcap.cli.job_options import FilesFrom, Inputs, Overwrite, Resume, finish
from veilcap.cli.model_options import (
    AllowOtherKey,
    ApiKeyFile,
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
    Server,
    TrustServer,
)
from veilcap.storage.places import locate

if TYPE_CHECKING:
    from veilcap.jobs.contract import Report

Format = Annotated[
    str,
    typer.Option(
        "--format",
        metavar="text|jsonl|csv|coco|xmp|vtt",
        help="How to write the captions. xmp writes a sidecar for each photo, and vtt a track of "
        "descriptions for each video.",
    ),
]
Output = Annotated[
    str | None,
    typer.Option(
        "--output",
        "-o",
        metavar="OUT",
        help="Write to this file or URL, instead of standard output. For vtt and xmp, give a "
        "folder. Without one, xmp writes beside each photo that is not encrypted.",
    ),
]
NoVideos = Annotated[bool, typer.Option("--no-videos", help="Leave videos out.")]
KeepUncertain = Annotated[
    bool,
    typer.Option(
        "--keep-uncertain", help="With --format xmp, also write the captions that the model doubts."
    ),
]
Keywords = Annotated[
    bool, typer.Option("--keywords", help="Also give up to ten keywords for each picture.")
]
VocabularyFile = Annotated[
    str | None,
    typer.Option(
        "--vocabulary",
        metavar="FILE",
        help="Choose keywords from this list, which has one term on each line. Write `built-in` "
        "for veilcap's own list.",
    ),
]
Ray = Annotated[
    str | None,
    typer.Option(
        "--ray",
        metavar="[ADDRESS]",
        help="Spread the work over a Ray cluster. Give its HOST:PORT, or `auto` for the one that "
        "this machine belongs to. With no address, it uses $RAY_ADDRESS or starts a cluster here.",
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
    server: Server = None,
    trust_server: TrustServer = False,
    api_key_file: ApiKeyFile = None,
    ocr: Ocr = False,
    keywords: Keywords = False,
    vocabulary: VocabularyFile = None,
    output_format: Format = "text",
    output: Output = None,
    keep_uncertain: KeepUncertain = False,
    attention: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Draw where the model looked for each word, into this folder."
        ),
    ] = None,
    no_videos: NoVideos = False,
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
    """Write a caption for each photo, scan or video, plain or encrypted."""
    from veilcap.jobs.captions import caption_files

    report = caption_files(
        inputs,
        output,
        model=model,
        format=output_format,
        key=key,
        lens=lens,
        repair=repair,
        allow_other_key=allow_other_key,
        beam=beam,
        length_penalty=length_penalty,
        prompt=prompt,
        server=server,
        trust_server=trust_server,
        api_key_file=api_key_file,
        ocr=ocr,
        keywords=keywords,
        vocabulary=vocabulary,
        keep_uncertain=keep_uncertain,
        attention=attention,
        videos=not no_videos,
        files_from=files_from,
        overwrite=overwrite,
        resume=resume,
        ray=ray_address(ray),
        device=device,
        backend=backend,
        precision=precision,
        encoder_data=encoder_data,
    )
    finish_captioning(report, output_format, output)


def finish_captioning(report: "Report", output_format: str, output: str | None) -> None:
    finish(report, "captioned", files_written(report, output_format, output))


def files_written(report: "Report", output_format: str, output: str | None) -> str | None:
    """A summary, for the formats that have a file for each input."""
    noun = {"xmp": "sidecar", "vtt": "track"}.get(output_format)
    return noun and report.summary("Wrote", noun, None if output is None else locate(output))
