"""Captions on shares, and what the servers can see of them."""

import json
import logging
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import chisquare

import veilcap
from veilcap.base.errors import VeilcapError
from veilcap.models.description import DecoderChoice, InputSettings
from veilcap.models.encoder_decoder.decoders import settings_of
from veilcap.models.encoder_decoder.encoder import Encoder
from veilcap.models.encoder_decoder.folder import StoredModel, save_model
from veilcap.models.encoder_decoder.network import Model
from veilcap.private.encoder import FULL, HALF
from veilcap.private.folding import fold
from veilcap.private.session import Session
from veilcap.private.shares import RING
from veilcap.private.tunnel import _CONTENT, Inbox, _fields
from veilcap.text.vocabulary import END, UNKNOWN

WATCHED = """
import sys
from veilcap.cli import main
try:
    main(sys.argv[1:])
finally:
    print([name for name in ("torch", "spu", "jax", "onnxruntime") if name in sys.modules])
"""


def run_watched(*arguments, **options):
    command = [sys.executable, "-c", WATCHED, "private", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    *lines, imported = done.stdout.splitlines()
    return done, lines, imported


def test_the_demo_gives_the_plain_captions_through_three_processes(
    tiny_model, plain, drawings, tmp_path, tmp_path_factory
):
    photos = sorted(drawings.glob("photos/test-*"))[:8]  # with two more, two requests
    photos.append(tmp_path / "blank.png")
    Image.new("RGB", (8, 8)).save(photos[-1])
    (bad := tmp_path / "bad.jpg").write_text("no photo")
    scratch = tmp_path_factory.mktemp("s")  # short, since sockets go in it
    done, lines, imported = run_watched(
        *("demo", bad, *photos, "--model", tiny_model, "--format", "jsonl"),
        cwd=scratch,
        env=os.environ | {"TMPDIR": str(scratch)},
    )
    assert done.returncode == 1, done.stderr
    assert "gives no privacy" in done.stderr
    assert "Traceback" not in done.stderr
    assert imported == "[]"
    failure, *found = map(json.loads, lines)
    assert list(failure) == ["file", "error"]
    expected = plain.caption(photos)
    assert len({x.caption for x in expected}) > 2
    for line, x in zip(found, expected, strict=True):
        confidence = pytest.approx(x.confidence, abs=0.005)
        assert line == dict(file=x.file, caption=x.caption, confidence=confidence, model="tiny")  # noqa: C408
    assert [x.name for x in scratch.rglob("*") if not x.is_dir()] == []


def test_the_client_imports_no_model_and_decrypts_for_itself(
    rig, plain, drawings, key_file, tmp_path
):
    photo, hidden = next(drawings.glob("photos/test-*")), tmp_path / "a.drpe"
    veilcap.encrypt(photo, key := veilcap.Key.load(key_file)).save(hidden)
    done, lines, imported = run_watched("caption", hidden, "--key", key_file, cwd=rig.folder)
    assert (done.returncode, imported) == (0, "[]"), done.stderr
    assert lines == [f"a.drpe\t{plain.caption(hidden, key=key)[0].caption}"]


def test_the_client_takes_a_vault(rig, cli, plain, drawings, age_key, tmp_path):
    photo = next(drawings.glob("photos/test-*"))
    cli("encrypt", photo, "--key", age_key, "-o", tmp_path)
    done, lines, _ = run_watched("caption", tmp_path, "--key", age_key, cwd=rig.folder)
    assert lines == [f"{photo.name}\t{plain.caption(photo)[0].caption}"], done.stderr


def test_an_output_file_is_kept_and_resumed(rig, cli, plain, drawings, tmp_path):
    photo, output = next(drawings.glob("photos/test-*")), tmp_path / "out.txt"
    command = "private", "caption", photo, "--cluster", rig.file, "-o", output
    assert cli(*command).code == 0
    assert "already exists" in cli(*command).err
    assert "1 of 1 input done" in cli(*command, "--resume").err
    assert output.read_text() == f"{photo.name}\t{plain.caption(photo)[0].caption}\n"


def test_a_server_sees_fresh_noise_and_the_same_traffic(rig, monkeypatch, caplog, pair):
    seen, run = {rank: [] for rank in range(3)}, Session.run

    def watched(session, computation, pixels, *others):
        seen[session._rank].append(pixels.copy())
        return run(session, computation, pixels, *others)

    monkeypatch.setattr(Session, "run", watched)
    caplog.set_level(logging.DEBUG, "veilcap")
    black = np.zeros((1, 32, 32, 3))
    replies = [rig.client().request(pixels) for pixels in (black, black, *pair[0])]
    captions = [reply.captions[0][0] for reply in replies]
    assert captions[2:] == pair[1]

    for first, again, *_ in seen.values():
        assert not (first == again).any()
        for numbers in (first, first[..., 0] + first[..., 1], first - again):
            for byte in np.frombuffer(numbers.tobytes(), np.uint8).reshape(-1, 8).T:
                assert chisquare(np.bincount(byte, minlength=256)).pvalue > 1e-9
    # SPU draws lots for the servers' roles, so it is the sum over the links that is fixed.
    assert len({tuple(np.sum(reply.traffic, axis=0)) for reply in replies}) == 1
    assert sum(messages for messages, _ in replies[0].traffic) > 1000
    assert "1 photo" in caplog.text
    assert not {"circle", "cross", "square", "page"} & set(caplog.text.split())


def test_every_message_is_masked_afresh(rig, monkeypatch):
    """Even for the same shares, which hide nothing: all zeros. So any repeat is a missing mask."""
    blocks, admit = [], Inbox.admit

    def watched(inbox, envelope, message):
        content = bytes(_fields(message).get(_CONTENT, b""))
        whole = range(0, len(content) - 127, 128)  # a byte may hold just one bit
        blocks.extend([content[x : x + 128] for x in whole])
        return admit(inbox, envelope, message)

    monkeypatch.setattr(Inbox, "admit", watched)
    for _ in range(2):
        rig.client().submit([np.zeros((1, 32, 32, 3, 2), RING)] * 3)
    assert len(set(blocks)) == len(blocks) > 10_000


@pytest.mark.parametrize(
    ("never", "opening"), [((), "A on a on page"), (("on", "a page", "a cross"), "A ")]
)
def test_the_search_rules_hold_on_shares(never, opening, tiny_model, empty_rig, pair, tmp_path):
    """A model that would loop, say <unk> and stop at "a" takes the plain search's way out."""
    model = StoredModel(tiny_model).model
    with torch.no_grad():
        model.decoder.to_logits.gain *= 0.1
        a, on, page = model.vocabulary.ids_of(["a", "on", "page"])
        model.decoder.to_logits.bias[[UNKNOWN, a, on, END, page]] = torch.tensor(
            [30.0, 24, 18, 12, 6]
        )
    search = model.description.search.changed(never=never)
    model.description = model.description.model_copy(update={"search": search})
    save_model(model, tmp_path / "loops")
    prepared = fold(StoredModel(tmp_path / "loops"))
    for rank in range(3):
        empty_rig.start(rank, prepared)
    pixels = (pair[0][0][0] * 255).round().astype(np.uint8)
    [expected] = veilcap.load(tmp_path / "loops", backend="torch").caption(pixels)
    assert expected.caption.startswith(opening)
    assert not any(f" {x} " in f" {expected.caption.lower()} " for x in never)
    assert empty_rig.client().caption(pixels)[0].caption == expected.caption


@pytest.mark.parametrize(
    ("part", "change", "reason"),
    [
        ("decoder", {"name": "baseline", "hidden": 8, "embedding": 8}, "its decoder is `baseline`"),
        ("decoder", {"name": "conv", "width": 8, "blocks": 2}, "its decoder has 2 blocks"),
        ("decoder", {"name": "conv", "width": 8, "attention": True}, "its decoder has attention"),
        ("encoder", {"name": "timm/test_efficientnet"}, "its encoder is timm/test_efficientnet"),
        ("encoder", {"size": 40}, "an encoder.size that 32 divides"),
        ("input", {"kind": "ciphertext"}, "it reads ciphertexts"),
    ],
)
def test_another_shape_is_refused_with_the_reason(tiny_model, tmp_path, part, change, reason):
    description = StoredModel(tiny_model).description
    kinds = {
        "decoder": lambda: DecoderChoice(
            name=change["name"], **settings_of(DecoderChoice(**change), "").model_dump()
        ),
        "input": lambda: InputSettings(**change),
    }
    new = kinds[part]() if part in kinds else description.encoder.model_copy(update=change)
    description = description.model_copy(update={part: new})
    save_model(Model(description, Encoder(description.encoder, "photo"), ""), tmp_path)
    with pytest.raises(VeilcapError, match=f"cannot run on shares, because .*{reason}"):
        fold(StoredModel(tmp_path))


def test_an_encoder_too_large_for_the_half_ring_gets_the_full_one(
    tiny_model, folded, empty_rig, pair, tmp_path
):
    model = StoredModel(tiny_model).model
    stem = model.encoder.backbone.conv1
    with torch.no_grad():  # the same function, by way of activations 2^9 times as large
        for norm, after, gain in ((stem[1], stem[3], 2**4), (stem[4], stem[6], 2**9)):
            norm.weight *= gain  # in two steps, or one filter would be too heavy
            norm.bias *= gain
            after.weight /= gain
    save_model(model, tmp_path / "large")
    prepared = fold(StoredModel(tmp_path / "large"))
    assert [pickle.loads(x.computation).encoder.ring for x in (folded, prepared)] == [HALF, FULL]
    for rank in range(3):
        empty_rig.start(rank, prepared)
    assert [text for text, _ in empty_rig.client().request(pair[0][:, 0]).captions] == pair[1]


def test_a_kernel_may_be_longer_than_a_caption(drawings, empty_rig, pair, tmp_path):
    settings = {"encoder.size": 32, "decoder.kernel": 12, "search.max_words": 8}
    options = {"budget": "smoke", "settings": settings, "backend": "torch", "precision": "fp32"}
    folder = veilcap.train("private-2", drawings, tmp_path / "run", **options).folder
    prepared = fold(StoredModel(folder))
    for rank in range(3):
        empty_rig.start(rank, prepared)
    pixels = (pair[0][0][0] * 255).round().astype(np.uint8)
    [expected] = veilcap.load(folder, backend="torch", precision="fp32").caption(pixels)
    [found] = empty_rig.client().caption(pixels)
    assert found.caption == expected.caption
    assert found.confidence == pytest.approx(expected.confidence, abs=0.005)


@pytest.mark.parametrize("command", [["serve", "--identity", "a.key"], ["demo", "a.jpg"]])
def test_without_the_extra_each_command_says_what_to_install(cli, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "spu", None)
    outcome = cli("private", *command)
    assert (outcome.code, "pip install '.[private]'" in outcome.err) == (2, True)
