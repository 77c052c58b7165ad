"""Real torchrun processes, in a network that has only loopback."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from programs import offline

import veilcap

# Batches of 13 photos leave the shares uneven, and those of one leave a process with none.
BASE = {"encoder.size": 32, "training.epochs": 2, "training.batch": 26, "data.photos": 39}
BASE |= {"training.optimiser": "rmsprop", "training.learning_rate": 1e-4}
FROZEN = BASE | {"encoder.fine_tune": False}
CASES = {
    "batch-norm": BASE | {"training.encoder_learning_rate": 1e-5},
    "penalty": FROZEN | {"decoder.name": "attention", "decoder.dropout": 0, "decoder.hidden": 16}
    | {"decoder.embedding": 16, "decoder.attention": 16, "data.augment": "horizontal"},
    "one-photo": BASE | {"training.batch": 2, "data.photos": 5, "encoder.size": 64}
    | {"training.encoder_learning_rate": 1e-5},
}  # fmt: skip
# Runs every case in one start of torchrun, and stops the last one midway.
SCRIPT = """
import json, os, sys
import torch.distributed as dist
import veilcap
from veilcap.training import loop

dist.init_process_group("gloo")
dist.init_process_group = dist.destroy_process_group = lambda *args, **options: None
data, cases = sys.argv[1], json.loads(sys.argv[2])
for name, settings in cases.items():
    if name == "stopped":
        loop.SECONDS_BETWEEN_SAVES, step = 0, loop.Trainer.step
        def step_or_stop(trainer, *args):
            if trainer.position.log and trainer.position.steps == 1:
                dist.barrier()
                os._exit(0)
            return step(trainer, *args)
        loop.Trainer.step = step_or_stop
    veilcap.train("tiny", data, name, settings=settings, precision="fp32", distributed=True)
"""


def torchrun(folder, *args):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    command += ["--master-addr", "127.0.0.1", "--local-addr", "127.0.0.1", *args]
    changes = {"GLOO_SOCKET_IFNAME": "lo", "VEILCAP_CACHE": str(folder / "cache")}
    return subprocess.run(
        offline(*command, contained=True),
        cwd=folder,
        env=os.environ | changes,
        capture_output=True,
        text=True,
        timeout=900,
    )


@pytest.fixture(scope="module")
def together(drawings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("together")
    (folder / "cases.py").write_text(SCRIPT)
    cases = json.dumps(CASES | {"stopped": CASES["batch-norm"]})
    result = torchrun(folder, "cases.py", drawings, cases)
    assert result.returncode == 0, result.stderr
    return folder


def outcome(run):
    log = [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]
    return log, safetensors.numpy.load_file(run / "model" / "weights.safetensors")


@pytest.mark.parametrize("name", CASES)
def test_two_processes_match_one(name, together, drawings, tmp_path):
    veilcap.train("tiny", drawings, tmp_path, settings=CASES[name], precision="fp32")
    (log, weights), (expected_log, expected) = outcome(together / name), outcome(tmp_path)
    for entry, expected_entry in zip(log, expected_log, strict=True):
        assert entry["loss"] == pytest.approx(expected_entry["loss"], rel=1e-5)
        assert entry["dev"] == pytest.approx(expected_entry["dev"])
    for key, values in expected.items():
        assert np.abs(weights[key] - values).mean() < 1e-5, key


def test_each_photo_and_view_is_encoded_once(together):
    shards = (together / "cache" / "features").rglob("*.safetensors")
    ids = [row.tobytes() for shard in shards for row in safetensors.numpy.load_file(shard)["ids"]]
    assert len(ids) == len(set(ids)) > 39 + 10


def test_the_command_resumes_to_the_same_weights(together, drawings, tmp_path):
    shutil.copytree(together / "stopped", tmp_path / "run")
    options = [x for item in CASES["batch-norm"].items() for x in ("--set", "{}={}".format(*item))]
    options += ["--data", drawings, "--precision", "fp32", "-o", "run"]
    result = torchrun(tmp_path, "-m", "veilcap", "train", "tiny", *options)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("Resuming after 1 epoch and 1 step.") == 1
    assert result.stdout.count("kept epoch") == 1
    (log, weights), (expected_log, expected) = map(
        outcome, (tmp_path / "run", together / "batch-norm")
    )
    assert [x["loss"] for x in log] == pytest.approx([x["loss"] for x in expected_log], rel=1e-6)
    for key, values in expected.items():
        np.testing.assert_allclose(weights[key], values, atol=1e-6)


def test_two_processes_share_the_labelling(photo_run, drawings, tmp_path):
    options = "--teacher", photo_run, "--from", photo_run, "--photos", drawings / "photos"
    settings = "--set", "training.epochs=1", "--precision", "fp32"
    result = torchrun(
        tmp_path, "-m", "veilcap", "train", "distil", *options, *settings, "-o", "run"
    )
    assert result.returncode == 0, result.stderr
    labels = (tmp_path / "run" / "teacher.jsonl").read_text().splitlines()
    said = veilcap.load(photo_run).caption(drawings / "photos")
    assert sorted(json.loads(x)["caption"] for x in labels) == sorted(x.caption for x in said)
    assert json.loads((tmp_path / "run" / "run.json").read_text())["agreement"]["held_out"]
