"""The default's graphs, search and rules, on tiny random networks."""

import copy
import pickle
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from tiny_models import TOWER

from veilcap.base.errors import FormatError
from veilcap.media.decoding import as_pixels
from veilcap.models.names import open_model
from veilcap.models.search import candidates
from veilcap.models.siglip.embedder import as_batch
from veilcap.models.smolvlm.spec import Kind, Merging
from veilcap.models.smolvlm.stepping import OFFSET, LanguageStepper
from veilcap.models.smolvlm.wording import Wording

RUNTIMES = [("onnx", "fp32"), ("onnx", "int8"), ("torch", "fp32"), ("torch", "bf16")]


@pytest.fixture(scope="module")
def pictures(drawings):
    return [as_pixels(file, 64) for file in sorted(drawings.glob("photos/dev-*"))[:4]]


@pytest.fixture(scope="module")
def engines(tiny_default):
    return {runtime: tiny_default.load("cpu", *runtime) for runtime in RUNTIMES}


def error(found, true):
    return np.linalg.norm(found - true) / np.linalg.norm(true)


@pytest.mark.parametrize(("precision", "most"), [("fp32", 1e-5), ("int8", 0.06)])
def test_the_towers_match_transformers(engines, pictures, precision, most):
    for work in (
        lambda engine: engine.networks.encode_image(as_batch(pictures, 64)),
        lambda engine: engine.reranker.embed_images(pictures),
        lambda engine: engine.reranker.embed_texts(["A red dog", "Two cats " * 20]),
    ):
        assert error(work(engines["onnx", precision]), work(engines["torch", "fp32"])) < most


@pytest.mark.parametrize(("runtime", "most"), list(zip(RUNTIMES, [1e-3, 0.6] * 2, strict=True)))
def test_each_beam_scores_as_the_whole_model_does(
    engines, tiny_default, tiny_vlm, pictures, runtime, most
):
    """The shared cache and its mask, against one plain pass for each caption."""
    engine, spec = engines[runtime], tiny_default.spec
    processor = transformers.AutoProcessor.from_pretrained(tiny_vlm)
    model = transformers.AutoModelForImageTextToText.from_pretrained(tiny_vlm)
    opening, pixels = " A red dog", as_batch(pictures, 64)
    ids = engine._encode(spec.after_picture + opening)
    patches = engine.networks.encode_image(pixels)
    stepper = LanguageStepper(
        engine.networks, engine._wording, len(engine._prefix), patches, ids, opening
    )
    found = candidates(stepper, 4, spec.search.changed(max_words=40), at_least=3)
    chat = [{"content": [{"type": "image"}, {"type": "text", "text": spec.after_picture}]}]
    chat[0]["content"][1]["text"] = re.search(r">(.*?)<", spec.after_picture)[1]
    checked = 0
    for picture, planes, captions in zip(pictures, pixels, found, strict=True):
        text = processor.apply_chat_template(chat) + opening
        prompt = processor(text=text, images=Image.fromarray(picture)).input_ids[0]
        for caption in captions:
            tokens = [token - OFFSET for token in caption.tokens]
            with torch.no_grad():
                ids = torch.tensor([[*prompt, *tokens]])
                logits = model(ids, pixel_values=torch.tensor(planes)[None, None]).logits[0]
            scores = logits[len(prompt) - 1 :].log_softmax(-1).numpy()
            words = opening + "".join(engine._wording.pieces[token] for token in tokens)
            total = scores[range(len(tokens)), tokens].sum()
            if np.isfinite(caption.rank):
                assert abs(total + engine._wording.ending(words, scores[-1]) - caption.rank) < most
            else:
                assert abs(total / len(tokens) - np.log(caption.confidence)) < most / 10
            checked += 1
    assert checked >= 4


@pytest.mark.parametrize("beam", [1, 3])
def test_a_caption_does_not_depend_on_its_batch(engines, tiny_default, pictures, beam):
    engine, search = copy.copy(engines["onnx", "int8"]), tiny_default.search.changed(beam=beam)
    # Each picture is of the kind that it stands for itself.
    engine._looks = engine.reranker.embed_images(pictures)
    engine._kinds = [Kind(looks=(), opening=x) for x in ("", "A red dog", "", "An")]
    engine._spec = tiny_default.spec.model_copy(update={"kind_margin": 0})
    together = engine.describe(pictures, search, None)
    alone = [engine.describe([picture], search, None)[0] for picture in pictures]
    assert together == alone
    assert together[1].caption.startswith("A red dog")
    assert len({x.confidence for x in together}) == len(pictures)


@pytest.fixture(scope="module")
def merging(tiny_default):
    """The same networks, with the newest default's settings."""
    newest = open_model("default").spec
    layers = TOWER["num_hidden_layers"]
    changes = {
        "merging": Merging(everyday=[0.9] * layers, with_print=[0.95] * layers),
        **{name: getattr(newest, name) for name in ("rules", "rivals_within")},
    }
    return replace(tiny_default, spec=tiny_default.spec.model_copy(update=changes))


def merged_by_hand(tower, pixels, thresholds):
    """One token at a time, with `transformers`' own layers."""
    stream = tower.embeddings(pixels, torch.ones(1, 4, 4, dtype=bool))
    groups = [[patch] for patch in range(16)]
    for layer, threshold in zip(tower.encoder.layers, thresholds, strict=True):
        normed, sizes = layer.layer_norm1(stream), torch.tensor([float(len(x)) for x in groups])
        stream = stream + layer.self_attn(normed, sizes.log().expand(1, 1, len(groups), -1))[0]
        keys = layer.self_attn.k_proj(normed)[0].unflatten(1, (2, -1)).sum(1)
        sums, lengths = stream[0] * sizes[:, None], stream[0].norm(dim=1) * sizes
        for even in range(0, len(groups), 2):
            cosine, odd = torch.cosine_similarity(keys[even], keys[1::2]).max(0)
            if cosine > threshold:
                sums[2 * odd + 1] += sums[even]
                lengths[2 * odd + 1] += lengths[even]
                groups[2 * odd + 1] += groups[even]
                groups[even] = []
        sums = torch.nn.functional.normalize(sums) * lengths[:, None]
        stream = torch.stack([x / len(y) for x, y in zip(sums, groups, strict=True) if y])[None]
        groups = [group for group in groups if group]
        stream = stream + layer.mlp(layer.layer_norm2(stream))
    tokens = {patch: token for token, group in enumerate(groups) for patch in group}
    return tower.post_layernorm(stream)[:, [tokens[x] for x in range(16)]], len(groups)


@pytest.mark.parametrize(("threshold", "tokens"), [(2, {16}), (0.9, range(5, 16)), (-1, {4})])
def test_tokens_merge_as_they_do_by_hand(merging, tiny_vlm, pictures, threshold, tokens):
    model = transformers.AutoModelForImageTextToText.from_pretrained(tiny_vlm).model
    pixels = as_batch(pictures[:1], 64)
    thresholds = np.full((1, len(model.vision_model.encoder.layers)), threshold, np.float32)
    with torch.no_grad():
        features, left = merged_by_hand(model.vision_model, torch.tensor(pixels), thresholds[0])
        expected = model.connector(features).numpy()
    assert left in tokens
    found = merging.load("cpu", "onnx", "fp32").networks.encode_image(pixels, thresholds)
    assert error(found, expected) < 1e-4


def test_merging_depends_on_neither_the_batch_nor_the_other_threads(merging, pictures, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    engine = merging.load("cpu", "onnx", "int8")
    together = engine.describe(pictures, merging.search, None)
    with ThreadPoolExecutor(4) as pool:
        alone = pool.map(lambda x: engine.describe([x], merging.search, None)[0], pictures)
    assert list(alone) == together


@pytest.mark.parametrize(
    ("written", "finished"),
    [
        (" A vase is placed on a table", "A vase on a table"),
        (" A toilet with a lid is shown", "A toilet with a lid"),
        (" A vase which is placed on a table", "A vase which is placed on a table"),
        (" Pears are arranged and sliced", "Pears are arranged and sliced"),
    ],
)
def test_fillers_are_cut(merging, written, finished):
    assert Wording(PIECES, 0, merging.spec.rules).finish(written, []) == finished


def test_given_embeddings_spare_the_image_tower(engines, tiny_default, pictures, monkeypatch):
    embedder = pickle.loads(pickle.dumps(tiny_default.embedder))
    embeddings = embedder.load("cpu", "onnx", "int8").embed_images(pictures)
    assert np.linalg.norm(embeddings, axis=1) == pytest.approx([1] * len(pictures))
    expected = engines["onnx", "int8"].describe(pictures, tiny_default.search, None)

    monkeypatch.delattr("veilcap.models.siglip.onnx_towers.OnnxTowers.load_image_tower")
    engine = tiny_default.load("cpu", "onnx", "int8")
    assert engine.describe(pictures, tiny_default.search, None, embeddings) == expected


def test_two_batches_run_at_once_and_say_what_they_say_alone(engines, tiny_default, pictures):
    def describe(engine, batch):
        return engine.describe(batch, tiny_default.search, None)

    batches = pictures[:2], pictures[1:]
    expected = [describe(engines["onnx", "int8"], batch) for batch in batches]
    engine, together = tiny_default.load("cpu", "onnx", "int8"), threading.Barrier(2, timeout=60)
    encode_image = engine.networks.encode_image

    def encode_together(*arguments):
        together.wait()
        return encode_image(*arguments)

    engine.networks.encode_image = encode_together
    with ThreadPoolExecutor(2) as workers:
        assert list(workers.map(describe, [engine] * 2, batches)) == expected


def test_the_default_keeps_the_identity_that_indexes_know():
    assert open_model("default-2").identity == "e3f6418fcaefc8c36de67052d830bf7f"


def test_a_damaged_graph_is_made_again(tiny_default, pictures, empty_cache):
    def see():
        return tiny_default.load("cpu", "onnx", "fp32").networks.start()[0]

    before = see()
    largest = max(empty_cache.glob("onnx/*.data"), key=lambda file: file.stat().st_size)
    sound = largest.read_bytes()
    largest.write_bytes(bytes(len(sound)))
    assert np.array_equal(see(), before)
    assert largest.read_bytes() == sound != b""


def test_other_weights_are_refused(tiny_default, tmp_path, empty_cache):
    shutil.copytree(tiny_default.encoder_data, tmp_path / "hub")
    with (tmp_path / "hub/tiny/generator/model.safetensors").open("ab") as file:
        file.write(b" ")
    with pytest.raises(FormatError, match="is not that of tiny/generator"):
        replace(tiny_default, encoder_data=tmp_path / "hub").load("cpu")


def test_a_fetched_cache_is_all_that_it_needs(tiny_default, pictures, empty_cache):
    tiny_default.keep_in_cache()
    for backend in ("onnx", "torch"):
        engine = replace(tiny_default, encoder_data=None).load("cpu", backend)
        assert engine.describe(pictures[:1], tiny_default.search, None)[0].caption


PIECES = ["", ".", ",", " A", " The", " Paris", " paris", " 4", ' "', " says", " dog", " man", " a"]
PIECES += [" muslim", " injured", " TV", " showing", " green", "thens"]


@pytest.fixture(scope="module")
def wording(tiny_default):
    return Wording(PIECES, 0, tiny_default.spec.rules)


def scores_for(*likeliest):
    scores = np.full(len(PIECES), -20, np.float32)
    scores[[PIECES.index(piece) for piece in likeliest]] = -1 - np.arange(len(likeliest))
    return scores


@pytest.mark.parametrize(
    ("text", "wanted", "written"),
    [
        ("", [" Paris", " The", " A"], " A"),
        (" A", ["thens", " dog"], " dog"),
        (" A street in", [" Paris", " paris", " a"], " a"),
        (" A bill for", [" 4", ' "', " a"], " a"),
        (" A sign that", [" says", " a"], " a"),
        (" A", [" muslim", " injured", " man"], " man"),
        (" A black", [" man", " dog"], " dog"),
        (" A black", [" TV"], " TV"),
        (" A small,", [" showing", " green"], " green"),
    ],
)
def test_what_cannot_be_checked_is_not_written(wording, text, wanted, written):
    assert PIECES[next(wording.continuations(text, scores_for(*wanted)))] == written


def test_a_caption_ends_before_a_guess_but_not_within_a_phrase(wording):
    assert wording.ending(" A dog on a red rug,", scores_for(" showing")) == pytest.approx(-1)
    assert wording.ending(" A dog on a rug", scores_for(".")) == pytest.approx(-1)
    assert wording.ending(" A desk with a red lamp,", scores_for(" a")) < -15
    assert wording.ending(" A dog on a", scores_for(".")) == -np.inf


def test_a_cut_leaves_nothing_dangling(wording):
    assert (
        wording.finish(" A chart about sales that shows growth", ["shows"]) == "A chart about sales"
    )
    assert wording.finish(" A dog on a rug,", []) == "A dog on a rug"


def test_the_subject_is_the_first_noun_phrase(wording):
    assert wording.subject("A classical guitar rests on a bench") == "A classical guitar"
    assert wording.subject("A close-up view of a goat's face") == "a goat's face"
