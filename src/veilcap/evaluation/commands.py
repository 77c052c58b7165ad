"""`veilcap.evaluate`, the Python twin of the command `evaluate`."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path

from veilcap.base.arguments import as_path
from veilcap.base.files import StrPath, write_atomic
from veilcap.base.secrecy import secret
from veilcap.ciphers.damage import Damage
from veilcap.datasets import ReadOptions, read_dataset
from veilcap.evaluation.evaluate import Evaluation, evaluate_split
from veilcap.jobs.contract import Policy
from veilcap.models.names import open_model
from veilcap.models.server.options import ServerOptions
from veilcap.steps.caption import CaptionRunner
from veilcap.steps.config import CaptionConfig
from veilcap.steps.pipeline import GivenKey, InputPipeline

log = logging.getLogger(__name__)


def evaluate(
    data: StrPath,
    output: StrPath | None = None,
    *,
    model: StrPath = "default",
    split: str = "test",
    images: StrPath | None = None,
    read: ReadOptions | None = None,
    encrypt_with: GivenKey = None,
    regions: StrPath | None = None,
    key: GivenKey = None,
    lens: GivenKey = None,
    allow_other_key: bool = False,
    controls: bool = False,
    pixel_loss: float = 0.0,
    noise: float = 0.0,
    seed: int = 0,
    repair: bool = False,
    beam: int | None = None,
    length_penalty: float | None = None,
    prompt: str | None = None,
    server: str | None = None,
    trust_server: bool = False,
    api_key_file: StrPath | None = None,
    overwrite: bool = False,
    meteor: bool = True,
    meteor_data: StrPath | None = None,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
    encoder_data: StrPath | None = None,
) -> Evaluation:
    """Caption one split of the data set `data`, and score the captions.

    With `output`, the captions are also saved to that file as COCO results. Photos that cannot be
    read are left out of the scores, and named in the result's `skipped`.
    """
    file = as_path(output)
    if file:
        given = [as_path(x) for x in (data, key, lens, encrypt_with, regions, api_key_file)]
        Policy(overwrite, protected=given).check_file(file)
    damage = Damage(pixel_loss, noise, seed)
    opened = open_model(model, encoder_data, ServerOptions(server, trust_server, api_key_file))
    pipeline = InputPipeline.load(
        key, lens, encrypt_with, damage, allow_other_key, regions=regions, repair=repair
    )
    if damage and pipeline.key and not repair:
        log.warning("The damage is left as it is. --repair undoes most of it.")
    config = CaptionConfig(
        opened, pipeline, device, backend, precision, beam, length_penalty, prompt
    )
    dataset = read_dataset(data, images, options=read or ReadOptions(), key=pipeline.key)
    if file:
        model_files = [Path(opened.folder or "", name) for name in opened.own_files()]
        policy = Policy(protected=[*dataset.read_from, *model_files])
        policy.refuse_inputs([file], (example.source for example in dataset.examples))
    found = evaluate_split(
        CaptionRunner(config),
        dataset,
        split=split,
        controls=controls,
        meteor=meteor,
        meteor_data=meteor_data,
    )
    if file:
        with secret(pipeline.key):
            write_atomic(file, _as_coco_results(found.captions), overwrite=overwrite)
    return found


def _as_coco_results(captions: Mapping[str, str]) -> str:
    results = []
    for id, caption in captions.items():
        # pycocotools matches ids by type, and COCO's are numbers.
        is_number = id.isdecimal() and str(int(id)) == id
        results.append({"image_id": int(id) if is_number else id, "caption": caption})
    return json.dumps(results, indent=1) + "\n"
