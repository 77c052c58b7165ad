"""The command `evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from veilcap.base.files import write_atomic
from veilcap.base.secrecy import secret
from veilcap.cli.data_options import Images, Read
from veilcap.cli.job_options import Overwrite
from veilcap.cli.model_options import (
    AllowOtherKey,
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
)
from veilcap.cli.score import AsJson, Intervals, Meteor, MeteorData
from veilcap.cli.tables import print_scores


def evaluate(
    data: Data,
    model: ModelName = "default",
    split: Annotated[
        str, typer.Option(metavar="train|dev|test|all", help="The photos to score.")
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
            "--controls", help="Also score the best single sentence, and other photos' inputs."
        ),
    ] = False,
    pixel_loss: Annotated[
        float, typer.Option(metavar="SHARE", help="Zero this share (0-1) of each ciphertext.")
    ] = 0.0,
    noise: Annotated[
        float, typer.Option(metavar="WEIGHT", help="Multiply ciphertexts by 1 + WEIGHT x noise.")
    ] = 0.0,
    seed: Annotated[int, typer.Option(help="The seed of the pixel loss and the noise.")] = 0,
    repair: Repair = False,
    beam: Beam = None,
    length_penalty: LengthPenalty = None,
    prompt: Prompt = None,
    intervals: Intervals = False,
    as_json: AsJson = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Save the captions as COCO results."),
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
    from veilcap.ciphers.damage import Damage
    from veilcap.datasets import ReadOptions, read_dataset
    from veilcap.evaluation.evaluate import CONTROL_LABELS, evaluate
    from veilcap.jobs.contract import Policy
    from veilcap.models.names import open_model
    from veilcap.steps.caption import CaptionRunner
    from veilcap.steps.config import CaptionConfig
    from veilcap.steps.pipeline import InputPipeline

    if output:
        Policy(overwrite, protected=[data, key, lens, encrypt_with, regions]).check_file(output)
    damage, opened = Damage(pixel_loss, noise, seed), open_model(model, encoder_data)
    pipeline = InputPipeline.load(
        key, lens, encrypt_with, damage, allow_other_key, regions=regions, repair=repair
    )
    if damage and pipeline.key and not repair:
        typer.echo("The damage is left as it is. --repair undoes most of it.", err=True)
    config = CaptionConfig(
        opened, pipeline, device, backend, precision, beam, length_penalty, prompt
    )
    dataset = read_dataset(data, images, options=ReadOptions.parse(read), key=pipeline.key)
    if output:
        in_use = [*dataset.read_from, *(Path(opened.folder or "", x) for x in opened.own_files())]
        Policy(protected=in_use).refuse_inputs([output], (x.source for x in dataset.examples))
    found = evaluate(
        CaptionRunner(config),
        dataset,
        split=split,
        controls=controls,
        meteor=meteor,
        meteor_data=meteor_data,
    )
    if output:
        # pycocotools matches ids by type, and COCO's are numbers.
        results = [
            {"image_id": int(id) if id.isdecimal() and str(int(id)) == id else id, "caption": text}
            for id, text in found.captions.items()
        ]
        with secret(pipeline.key):
            write_atomic(output, json.dumps(results, indent=1) + "\n", overwrite=overwrite)
    if as_json:
        typer.echo(json.dumps(found.to_json(intervals)))
    else:
        rows = {CONTROL_LABELS[name]: x for name, x in found.controls.items()}
        print_scores({f"{model} on {split}": found.scores} | rows, intervals=intervals)
        if found.best_sentence:
            typer.echo(f"Best single sentence: {found.best_sentence!r}")
    if found.skipped:
        raise typer.Exit(1)
