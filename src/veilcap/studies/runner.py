"""`veilcap.study`: run what is missing from a study's results, and write its reports."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath, exclusive, write_atomic
from veilcap.base.wording import counted
from veilcap.ciphers.drpe import Key
from veilcap.datasets import ReadOptions, read_dataset
from veilcap.datasets.selection import take_split
from veilcap.evaluation.evaluate import evaluate_split
from veilcap.models.backends.runtime import Runtime
from veilcap.models.encoder_decoder.folder import StoredModel
from veilcap.models.encoder_decoder.model import EncoderDecoderModel
from veilcap.steps.caption import CaptionRunner
from veilcap.steps.config import CaptionConfig
from veilcap.studies.grid import load_study
from veilcap.studies.known import KnownResults
from veilcap.studies.page import SAMPLE_PHOTOS, sample_pictures, to_html
from veilcap.studies.plan import Plan, Trial
from veilcap.studies.results import COMPARED, Measured, Result, captions_file
from veilcap.studies.summary import summarise
from veilcap.studies.text_reports import to_latex, to_markdown
from veilcap.training.run import Run
from veilcap.training.train import train_recipe

log = logging.getLogger(__name__)

_REPORTS = (".md", ".tex", ".html")


def study(
    name: StrPath,
    data: StrPath,
    output: StrPath,
    *,
    budget: str = "cpu",
    seeds: int = 1,
    settings: Mapping[str, Any] | None = None,
    only: str = "",
    images: StrPath | None = None,
    read: ReadOptions | None = None,
    encrypt_with: Key | StrPath | None = None,
    meteor: bool = True,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
) -> dict[str, Any]:
    """Run a bundled study or a TOML file into the folder `output`. The same call resumes it.

    Returns what `output`/NAME.json holds. Rows that could not be run are in its "failures".
    """
    loaded = load_study(name, budget, settings)
    dataset = read_dataset(data, images, options=read or ReadOptions())
    plan = Plan(loaded, dataset, encrypt_with, seeds, Path(output))
    trials, choice = plan.trials(only), (device, backend, precision)
    Runtime.choose(*choice, training=True)  # a wrong choice is refused before any work
    pictures = sample_pictures(take_split(dataset, "test"), plan)
    file = plan.file
    for report in map(file.with_suffix, _REPORTS):
        if report.exists() and not file.exists():
            raise VeilcapError(f"{report}: exists, and no study wrote it. Choose another folder.")

    with exclusive(file.with_name(f".{loaded.name}.lock"), f"{file}: the study is running already"):
        known = KnownResults(plan)
        failures: dict[str, str] = {}

        def write() -> dict[str, Any]:
            summary = summarise(plan, known.current, failures)
            results = known.current | known.superseded
            stored = {name: result.model_dump(mode="json") for name, result in results.items()}
            document = summary | {"results": stored}
            write_atomic(file, json.dumps(document, indent=1) + "\n", overwrite=True)
            texts = [to_markdown(document).encode(), to_latex(document).encode()]
            texts.append(to_html(document, pictures))
            for suffix, text in zip(_REPORTS, texts, strict=True):
                # The page shows photos, so it is as private as they are.
                private = suffix == ".html"
                write_atomic(file.with_suffix(suffix), text, overwrite=True, private=private)
            return document

        pending = [trial for trial in trials if trial.result not in known.current]
        done = len(trials) - len(pending)
        log.info("%s already holds %d of %s.", file, done, counted(len(trials), "result"))
        document = write()
        for number, trial in enumerate(pending, 1):  # which can grow below
            seed = trial.row.recipe.training.seed
            log.info("[%d/%d] %s, seed %d", number, len(pending), trial.row.label, seed)
            try:
                result = _run(trial, plan, choice, meteor)
            except VeilcapError as error:
                log.error("error: %s is not run: %s", trial.row.label, error)
                failures[trial.result] = str(error)
            else:
                superseded = known.add(trial.result, result)
                again = [other for other in plan.trials() if other.result in superseded]
                if again:
                    labels = "; ".join(other.row.label for other in again)
                    log.info("These rows are from another training, and are redone: %s.", labels)
                pending += again
            document = write()
        return document


def _run(trial: Trial, plan: Plan, choice: tuple[str, str, str], meteor: bool) -> Result:
    """Also writes the test captions. `choice` is the device, the back end and the precision."""
    row, runs = trial.row, plan.file.parent / "runs"
    if row.trained and row.recipe.start:
        model, run = StoredModel(row.recipe.start), Run(runs / trial.run, 0, {}, [], {})
    else:
        runtime = Runtime.choose(*choice, training=True)
        run = train_recipe(row.recipe, plan.dataset, runs / trial.run, trial.pipeline, runtime)
        model = StoredModel(run.folder)
        choice = runtime.device, runtime.backend, runtime.precision
    found = evaluate_split(
        CaptionRunner(
            CaptionConfig(EncoderDecoderModel.of(model), plan.test_pipeline(trial), *choice)
        ),
        plan.dataset,
        most=row.recipe.data.photos,
        controls=row.input == "ciphertext" and not row.damage,
        meteor=meteor,
    )
    curves = {metric: [entry["dev"][metric] for entry in run.log] for metric in COMPARED}
    curves["loss"] = [entry["loss"] for entry in run.log]
    recipe = row.recipe.pinned_to(model.description.encoder)
    result = Result(
        run=trial.run,
        recipe=recipe.model_dump(mode="json"),
        input="lens" if row.lens else "attacked" if row.attacked else row.input,
        damage={"pixel_loss": row.damage.pixel_loss, "noise": row.damage.noise},
        test=Measured.of(found.scores),
        controls={name: Measured.of(scores) for name, scores in found.controls.items()},
        best_sentence=found.best_sentence,
        best_epoch=run.best_epoch,
        curves={name: [round(value, 4) for value in curve] for name, curve in curves.items()},
        training_seconds=round(sum(entry["seconds"] for entry in run.log), 1),
        samples=dict(list(found.captions.items())[:SAMPLE_PHOTOS]),
        skipped=len(run.skipped) + len(found.skipped),
    )
    captions = [{"image_id": id, "caption": text} for id, text in found.captions.items()]
    file = captions_file(plan.file.parent, trial.result, result)
    write_atomic(file, json.dumps(captions, indent=1) + "\n", overwrite=True, private=True)
    return result
