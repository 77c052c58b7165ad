"""What holds for every job that writes files."""

import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

from veilcap.ciphers import load_key, unsealed
from veilcap.storage.sources import Source


def outputs():
    files = [Path("out"), *Path("out").rglob("*")]
    return {file: (file.read_bytes(), file.stat().st_ino) for file in files if file.is_file()}


def paint(name, colour):
    Image.new("RGB", (8, 8), colour).save(f"photos/{name}.bmp")  # all have one length


JOBS = ["encrypt", "decrypt", "seal", "unseal", "arrays", "xmp", "one file", "index"]


@pytest.fixture(params=JOBS)
def job(request, cli, key_file, age_key, photo_run, tmp_path, monkeypatch, empty_cache, as_default):
    """Runs the job from `inputs` to `out`. `job.put` makes or edits an input, keeping its time."""
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    Path("inputs").mkdir()
    encrypt = "encrypt", "--key", key_file, "--size", 8
    seal = "encrypt", "--key", age_key, "--visible-names"
    command = {
        "encrypt": encrypt,
        "decrypt": ("decrypt", "--key", key_file),
        "seal": seal,
        "unseal": ("decrypt", "--key", age_key),
        "arrays": ("arrays",),
        "xmp": ("caption", "--model", photo_run, "--format", "xmp"),
        "one file": ("caption", "--model", photo_run),
        "index": ("index", "--model", photo_run, "--no-ocr"),
    }[request.param]

    def run(*options):
        if request.param == "index":  # it always resumes
            options = [option for option in options if option != "--resume"]
        return cli(*command, "inputs", "-o", "out", *options)

    def put(name, colour):
        paint(name, colour)
        made = Path("photos", f"{name}.bmp")
        if request.param in ("decrypt", "arrays"):
            cli(*encrypt, made, "-o", "vault", "--overwrite")
            made = Path("vault", f"{name}.bmp.drpe")
        elif request.param == "unseal":
            cli(*seal, made, "-o", "vault", "--overwrite")
            made = Path("vault", f"{name}.bmp.age")
        os.utime(target := shutil.copyfile(made, Path("inputs", made.name)), (9, 9))
        return target

    def contents():
        """What the outputs say. No two age files are alike, and nor are two indexes."""
        if request.param == "index":
            return {cli("publish", "out", "--format", "jsonl").out}
        return {unsealed(Source("", x), load_key(age_key)).read() for x in outputs()}

    def state():
        """An index notes a copy's new times. Any other output must not even be written again."""
        return contents() if request.param == "index" else outputs()

    run.put, run.contents, run.state = put, contents, state
    run.always_resumes = request.param == "index"
    run.keeps_earlier = command[0] in ("encrypt", "decrypt", "arrays")
    put("a", "red")
    put("b", "blue")
    return run


def test_nothing_is_replaced_unasked(job):
    assert job().code == 0
    before = outputs()
    again = job()
    refusal = 1 if "has alt text already" in again.err else 2
    assert again.code == (0 if job.always_resumes else refusal)
    assert job("--resume", "--overwrite").code == 2
    assert outputs() == before
    assert job("--overwrite").code == (2 if job.always_resumes else 0)


def test_a_bad_input_fails_alone_and_is_tried_again(job):
    (bad := job.put("c", "green")).unlink()
    bad.symlink_to("nowhere")
    result = job()
    assert (result.code, "error: c.bmp" in result.err) == (1, True)
    bad.unlink()
    job.put("c", "green")
    result = job("--resume")
    assert result.code == 0
    assert "2 already done" in result.out or "2 of 3 inputs done" in result.err


def test_resuming_reads_no_input_that_is_as_it_was(job, monkeypatch):
    job()
    before = outputs()
    monkeypatch.setattr(Source, "read", None)
    assert (job("--resume").code, outputs()) == (0, before)


def test_a_copy_of_an_input_is_done_on_any_machine(job, empty_cache):
    job("--resume")
    before = job.state()
    job.put("a", "red")
    shutil.rmtree(empty_cache, ignore_errors=True)
    assert (job("--resume").code, job.state()) == (0, before)


def test_an_edit_that_keeps_length_and_time_is_done_again(job):
    job()
    before = job.contents()
    job.put("a", "white")
    assert job("--resume").code == 0
    resumed = job.contents()
    shutil.rmtree("out") if Path("out").is_dir() else Path("out").unlink()
    job()
    assert resumed == job.contents() | (before if job.keeps_earlier else set())
