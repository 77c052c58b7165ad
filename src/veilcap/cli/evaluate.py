"""The command `evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from veilcap.cli.data_options import Images, Read
from veilcap.cli.job_options import Overwrite
from veilcap.cli.model_options import (
    AllowOtherKey,
    ApiKeyFile,
    Backend,
    Beam,
    Data,
    DecryptKey,
    Device,
    EncoderData,
    EncryptWith,
    LengthPenalty,
    LensFile,
    ModelName,
    Precision,
    Prompt,
    RegionsFile,
    Repair,
    Server,
    TrustServer,
)
from veilcap.cli.score import AsJson, Intervals, Meteor, MeteorData
from veilcap.cli.tables import print_scores


def evaluate(
    data: Data,
    model: ModelName = "default",
    split: Annotated[
        str, typer.Option(metavar="train|dev|test|all", help="The part of the data set to score.")
    ] = "test",
    images: Images = None,
    read: Read = None,
    encrypt_with: EncryptWith = None,
    regions: RegionsFile = None,
    key: DecryptKey = None,
    lens: LensFile = None,
    allow_other_key: AllowOtherKey = False,
    controls: Annotated[
        bool,
        typer.Option(
            "--controls",
            help="Also score two baselines that cannot see the photo: one fixed sentence, and "
            "this model's captions of other photos.",
        ),
    ] = False,
    pixel_loss: Annotated[
        float,
        typer.Option(
            metavar="SHARE",
            help="Set this share of each ciphertext's pixels to zero. It is a number from 0 to 1.",
        ),
    ] = 0.0,
    noise: Annotated[
        float,
        typer.Option(
            metavar="WEIGHT",
            help="Multiply each pixel of a ciphertext by 1 + WEIGHT x m, where m is random, from "
            "0 to 1.",
        ),
    ] = 0.0,
    seed: Annotated[int, typer.Option(help="The random seed for --pixel-loss and --noise.")] = 0,
    repair: Repair = False,
    beam: Beam = None,
    length_penalty: LengthPenalty = None,
    prompt: Prompt = None,
    server: Server = None,
    trust_server: TrustServer = False,
    api_key_file: ApiKeyFile = None,
    intervals: Intervals = False,
    as_json: AsJson = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Also save the captions, in COCO's format for results.",
        ),
    ] = None,
    overwrite: Overwrite = False,
    meteor: Meteor = True,
    meteor_data: MeteorData = None,
    device: Device = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
    encoder_data: EncoderData = None,
) -> None:
    """Caption one split of a data set, and score the captions."""
    from veilcap.datasets import ReadOptions
    from veilcap.evaluation.commands import evaluate
    from veilcap.evaluation.evaluate import CONTROL_LABELS

    found = evaluate(
        data,
        output,
        model=model,
        split=split,
        images=images,
        read=ReadOptions.parse(read),
        encrypt_with=encrypt_with,
        regions=regions,
        key=key,
        lens=lens,
        allow_other_key=allow_other_key,
        controls=controls,
        pixel_loss=pixel_loss,
        noise=noise,
        seed=seed,
        repair=repair,
        beam=beam,
        length_penalty=length_penalty,
        prompt=prompt,
        server=server,
        trust_server=trust_server,
        api_key_file=api_key_file,
        overwrite=overwrite,
        meteor=meteor,
        meteor_data=meteor_data,
        device=device,
        backend=backend,
        precision=precision,
        encoder_data=encoder_data,
    )
    if as_json:
        typer.echo(json.dumps(found.to_json(intervals)))
    else:
        rows = {CONTROL_LABELS[name]: x for name, x in found.controls.items()}
        print_scores({f"{model} on {split}": found.scores} | rows, intervals=intervals)
        if found.best_sentence:
            typer.echo(f"Best single sentence: {found.best_sentence!r}")
    if found.skipped:
        raise typer.Exit(1)
