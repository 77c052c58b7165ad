"""`veilcap.train`: from a recipe and a data set to a finished run."""

import hashlib
import json
import logging
from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch

from veilcap.base.arguments import Paths, as_list, as_model_name
from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath
from veilcap.base.progress import progress
from veilcap.base.secrecy import secret
from veilcap.base.threads import chunks
from veilcap.base.wording import counted
from veilcap.datasets import Dataset, Example, ReadOptions, read_dataset
from veilcap.datasets.selection import digest_examples, references_of, take_split, usable
from veilcap.datasets.sentences import read_sentences
from veilcap.models.backends.graphs import NotExportableError
from veilcap.models.backends.runtime import Runtime
from veilcap.models.description import InputSettings
from veilcap.models.encoder_decoder.encoder import Encoder
from veilcap.models.encoder_decoder.export import save_graphs
from veilcap.models.encoder_decoder.folder import StoredModel
from veilcap.models.encoder_decoder.frozen_encoder import FrozenEncoder
from veilcap.models.encoder_decoder.network import Model
from veilcap.models.encoder_decoder.stored_graphs import GRAPHS_FILE
from veilcap.models.names import open_model
from veilcap.models.server.options import ServerOptions
from veilcap.steps.config import CaptionConfig
from veilcap.steps.experiment import Reader
from veilcap.steps.pipeline import GivenKey, InputPipeline
from veilcap.training.batches import Batches
from veilcap.training.building import Builder, calibrate
from veilcap.training.distil import Teaching
from veilcap.training.distributed import ALONE, SharedFeatures, World, join
from veilcap.training.features import CachedFeatures, FeatureStore, LiveFeatures, PhotoView
from veilcap.training.inputs import settle_input
from veilcap.training.loop import Trainer
from veilcap.training.recipe import Recipe, load_recipe
from veilcap.training.run import VERSION, Run, RunFolder, RunSummary

log = logging.getLogger(__name__)


def train(
    recipe: StrPath,
    data: StrPath | None = None,
    output: StrPath | None = None,
    *,
    teacher: StrPath | None = None,
    photos: Paths = (),
    labels: Paths = (),
    prompt: str | None = None,
    server: str | None = None,
    trust_server: bool = False,
    api_key_file: StrPath | None = None,
    start: StrPath | None = None,
    text: StrPath | None = None,
    budget: str | None = None,
    settings: Mapping[str, Any] | None = None,
    images: StrPath | None = None,
    read: ReadOptions | None = None,
    encrypt_with: GivenKey = None,
    regions: StrPath | None = None,
    key: GivenKey = None,
    lens: GivenKey = None,
    overwrite: bool = False,
    distributed: bool = False,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
) -> Run:
    """Train a captioner into the folder `output`. The same call resumes an interrupted run.

    `recipe` is a name or a TOML file; `settings` changes it, as in {"training.epochs": 10}.
    `start` is a trained model to go on from, and `text` a file of sentences without photos.
    The model reads ciphertexts if the data set's images are ciphertexts or `encrypt_with` is
    given, unless `key` or `lens` decrypts them. With a file of `regions` only those are encrypted
    or, with no key, masked. With `distributed`, torchrun's processes train this run together.

    A `teacher` labels `photos`, which are learned beside any `data`. Files of `labels` spare it
    the photos that they hold.
    """
    if output is None:
        raise TypeError("train() needs an output folder")
    if (teacher is None) == bool(photos) or (teacher is None and (labels or prompt)):
        raise VeilcapError("--teacher and --photos go together. --labels and --prompt need both.")
    server_options = ServerOptions(server, trust_server, api_key_file)
    if teacher is None and server_options.are_given:
        raise VeilcapError("--server, --trust-server and --api-key-file need --teacher server:NAME")
    if data is None and teacher is None:
        raise VeilcapError("Give captioned photos with --data, or --teacher and --photos.")
    if start is not None:
        settings = {**(settings or {}), "start": as_model_name(start)}
    loaded, read = load_recipe(recipe, budget, settings), read or ReadOptions()
    pipeline = InputPipeline.load(key, lens, encrypt_with, regions=regions)
    chosen = Runtime.choose(device, backend, precision, int8=loaded.encoder.int8, training=True)
    joined = join(chosen) if distributed else nullcontext((ALONE, chosen))
    with secret(pipeline.key), joined as (world, runtime):
        dataset = read_dataset(data, images, options=read, key=pipeline.key) if data else None
        learn = partial(
            train_recipe,
            loaded,
            output=Path(output),
            pipeline=pipeline,
            runtime=runtime,
            text=read_sentences(Path(text), read.encoding) if text else (),
            overwrite=overwrite,
            world=world,
        )
        if teacher is None:
            assert dataset is not None
            return _with_graphs(learn(dataset), world)
        if encrypt_with is not None or regions is not None:
            raise VeilcapError("--encrypt-with and --regions cannot go with --teacher")
        if loaded.start:  # before hours of labelling
            _check_start(StoredModel(loaded.start), loaded, InputSettings(), Path(output))
        opened = open_model(teacher, server=server_options)
        config = CaptionConfig(opened, pipeline, runtime.device, prompt=prompt)
        if (own := config.model.folder) and own.resolve().is_relative_to(Path(output).resolve()):
            raise VeilcapError(f"{output}: holds the teacher. Choose a new folder.")
        teaching = Teaching(config, as_list(photos), list(map(Path, as_list(labels))), overwrite)
        return _with_graphs(teaching.run(RunFolder(Path(output)), dataset, learn, world), world)


def _with_graphs(run: Run, world: World) -> Run:
    """Let the finished model run without torch. A study's many models are spared the time."""

    def save() -> None:
        stored = StoredModel(run.folder)
        if not (stored.folder / GRAPHS_FILE).exists():
            try:
                save_graphs(stored)
            except NotExportableError as error:
                log.warning(
                    "warning: this model will run only where PyTorch is installed. %s", error
                )

    world.on_rank_zero(save)
    return run


def train_recipe(
    recipe: Recipe,
    dataset: Dataset,
    output: Path,
    pipeline: InputPipeline,
    runtime: Runtime,
    *,
    text: Sequence[str] = (),
    overwrite: bool = False,
    world: World = ALONE,
) -> Run:
    training, dev = (take_split(dataset, name, recipe.data.photos) for name in ("train", "dev"))
    expected, recipe = settle_input(recipe, training, pipeline)
    reader = Reader(expected, recipe.encoder.size, pipeline)
    folder, start = RunFolder(output), StoredModel(recipe.start) if recipe.start else None
    version = VERSION if overwrite else world.on_rank_zero(folder.version)
    examples = digest_examples(training + dev, version)
    data = {"examples": examples, "input": expected.model_dump()}
    if pipeline.lens:  # its public id: another lens gives other pixels
        data["lens"] = pipeline.lens.id
    if pipeline.regions:
        data["regions"] = pipeline.regions.id
    if (sealing := pipeline.encrypt_with) and sealing.identity != sealing.id:
        data["cipher"] = sealing.identity
    if text:
        data["text"] = hashlib.sha256(json.dumps(text).encode()).hexdigest()
    if start:
        _check_start(start, recipe, expected, output)
        data["start"] = start.identity
    if any(theirs != (recipe, data) for theirs in world.gather((recipe, data))):
        raise VeilcapError("The processes were given different recipes, data or keys.")
    with ExitStack() as held:
        world.on_rank_zero(lambda: held.enter_context(folder.locked()))
        if resuming := world.on_rank_zero(folder.has_progress) and not overwrite:
            recipe = recipe.pinned_to(world.on_rank_zero(folder.recipe).encoder)
            world.on_rank_zero(lambda: folder.require_same(recipe, data))
            if run := world.on_rank_zero(folder.finished):
                log.info("%s has finished already.", output)
                return run

        torch.manual_seed(recipe.training.seed)
        keeps_encoder = start is not None and start.description.encoder.name == recipe.encoder.name
        encoder = Encoder(recipe.encoder, expected.channels_of, fetch=not keeps_encoder)
        if start and keeps_encoder:
            encoder.load_state_dict(start.model.encoder.state_dict())
            encoder.ranges = start.description.int8_ranges
        if recipe.encoder.int8 and not encoder.ranges:
            encoder.ranges = world.on_rank_zero(lambda: calibrate(encoder, reader, training))
        recipe = recipe.pinned_to(encoder.to(runtime.device).settings)
        store: FeatureStore = (
            LiveFeatures(encoder, reader, runtime)
            if recipe.encoder.fine_tune
            else CachedFeatures(FrozenEncoder(encoder.spec, lambda: encoder, runtime), reader)
        )
        store = SharedFeatures(store, world) if world.size > 1 else store
        (training, skipped), (dev, skipped_dev) = (
            usable(split, store.prepare(PhotoView(example.source) for example in split))
            for split in (training, dev)
        )
        builder = Builder(recipe, training, text, start.model if start else None)
        model = builder.build(expected, encoder).to(runtime.device)
        batches = Batches(training, model.vocabulary, recipe, builder.texts)
        trainer = Trainer(model, store, batches, runtime, world)
        if not (resuming and world.on_rank_zero(folder.state.exists)):
            builder.fit_to_features(model, store, runtime)
            if world.size > 1:  # each machine's features may round differently
                weights = world.on_rank_zero(
                    lambda: {k: x.cpu() for k, x in model.own_weights().items()}
                )
                model.load_own_weights(weights)
        if not resuming:  # last, so that a mistake above costs no earlier run
            world.on_rank_zero(lambda: folder.start(recipe, data, version))
        log.info(
            f"Training on {counted(len(training), expected.kind)}, and choosing the best epoch on "
            f"{len(dev):,} more. The vocabulary has {len(model.vocabulary):,} tokens. "
            f"Running on {runtime.device} in {runtime.precision}"
            + (f", with {world.size} processes." if world.size > 1 else ".")
        )

        references = references_of(dev, model.vocabulary.for_scoring)

        def validate() -> dict[str, float]:
            found = ChainMap(*world.gather(_caption(model, store, world.share(dev))))
            captions = {x.id: model.vocabulary.for_scoring(found[x.id]) for x in dev}
            return world.on_rank_zero(lambda: references.score(captions, meteor=False).corpus)

        if skipped := skipped | skipped_dev:
            examples = digest_examples(training + dev, version)
        best = trainer.run(folder, validate, examples)
        result = RunSummary(best_epoch=best["epoch"], dev=best["dev"], skipped=skipped)
        world.on_rank_zero(lambda: folder.finish(result))
        run = world.on_rank_zero(folder.finished)
        assert run is not None
        return run


@torch.no_grad()
def _caption(model: Model, store: FeatureStore, examples: Sequence[Example]) -> dict[str, str]:
    captions = {}
    with progress("captioning", len(examples), "photo") as bar:
        for batch in chunks(examples, 64):
            features = store.get([PhotoView(x.source) for x in batch], model.decoder.needs_grid)
            for x, best in zip(
                batch, model.search(features, model.description.search), strict=True
            ):
                captions[x.id] = model.vocabulary.decode(best.tokens)
            bar.update(len(batch))
    return captions


def _check_start(start: StoredModel, recipe: Recipe, expected: InputSettings, output: Path) -> None:
    before = start.description
    if start.folder.resolve().is_relative_to(output.resolve()):
        raise VeilcapError(f"{output}: holds the model to start from. Choose a new folder.")
    if before.input.kind != expected.kind:
        raise VeilcapError(f"{start.name}: reads {before.input.kind}s, not {expected.kind}s")
    if before.input.pixels != expected.pixels:
        raise VeilcapError(f"{start.name}: reads another kind of ciphertext")
    if before.unit != recipe.data.unit:
        raise VeilcapError(f"{start.name}: its data.unit cannot be changed")
    same = before.encoder.name == recipe.encoder.name
    if same and before.encoder.stored_with_model and not recipe.encoder.stored_with_model:
        raise VeilcapError(f"{start.name}: has its own encoder. Set encoder.pretrained=false.")
