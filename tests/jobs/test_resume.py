import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from veilcap import NewerFormatError, VeilcapError
from veilcap.ciphers import INPUT_SUFFIXES
from veilcap.jobs import journal
from veilcap.jobs.contract import Captioning, Policy
from veilcap.jobs.one_file import CaptionFile
from veilcap.steps.outcomes import CaptionResult, Outcome
from veilcap.storage.finding import find_sources
from veilcap.storage.places import locate
from veilcap.storage.url import Url

STORED = Path(__file__).parents[1] / "fixtures"


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def _save_each_caption(monkeypatch):
    monkeypatch.setattr(journal, "_LONGEST_WAIT", 0)


class Job:
    """A job over `photos` whose model says a file's length, and notes what it was asked."""

    def __init__(self, output="out", output_format="jsonl"):
        self.output, self.asked = output, []
        self.settings = {"model": "m", "format": output_format}

    def __call__(self, *inputs, overwrite=False, resume=False, after=None):
        def run(items):
            for item in items:
                self.asked.append(item.name)
                if size := item.content.length():
                    results = {"caption": CaptionResult(f"{size} bytes, é", 0.5)}
                    yield Outcome(item.name, results, digest=item.content.digest())
                else:
                    yield Outcome(item.name, error=VeilcapError("empty"))
                if after:
                    after(item.name)

        self.asked.clear()
        sources = find_sources(inputs or ["photos"], INPUT_SUFFIXES)
        job = CaptionFile(sources, locate(self.output), Policy(overwrite, resume))
        job.run(Captioning(run, self.settings))
        return locate(self.output).read_bytes()

    def stop_after(self, last, *inputs, **options):
        def interrupt(name):
            if name == last:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            self(*inputs, after=interrupt, **options)


def names(output):
    return [json.loads(line)["file"] for line in output.splitlines()]


def die_at(step, patch):
    """From the given change to storage on, none happens, as after a kill."""
    steps = itertools.count()

    def mortal(function):
        def call(*arguments, **options):
            if ".partial" not in str(arguments[0]) and next(steps) >= step:
                raise Killed
            return function(*arguments, **options)

        return call

    for owner, name in [(journal, "save"), (journal, "update"), (Path, "unlink"), (Url, "unlink")]:
        patch.setattr(owner, name, mortal(getattr(owner, name)))


@pytest.mark.parametrize(
    ("start", "output_format", "remote"),
    [
        *itertools.product(["new", "overwrite", "extend"], ["text", "jsonl", "coco"], [False]),
        ("extend", "jsonl", True),
    ],
)
def test_a_job_killed_at_any_step_ends_as_if_it_never_was(
    photos, request, monkeypatch, start, output_format, remote
):
    folder = request.getfixturevalue("bucket") if remote else "outputs"
    Path("photos/z.png").write_bytes(b"")
    shutil.rmtree("photos/trip")
    expected = Job("whole", output_format)()
    for step in itertools.count():
        job = Job(f"{folder}/{step}", output_format)
        if start == "extend":
            job("photos/a.png")
        elif start == "overwrite":
            Job(job.output, "text")("photos/a.png")
        with monkeypatch.context() as patch:
            die_at(step, patch)
            try:
                job(overwrite=start == "overwrite", resume=start == "extend")
                break
            except Killed:
                first = list(job.asked)
        if (start, step) != ("overwrite", 0):  # which died before it did anything
            assert job(resume=True) == expected
            assert len(set(first) & set(job.asked) - {"z.png"}) <= 1
    assert step > 7


def test_a_really_killed_command_goes_on(caption, photo_run, drawings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(drawings / "photos", "photos")
    os.mkfifo("last.png")  # it fails, and so is left for the resumed job
    arguments = ["photos", "last.png", "--format", "jsonl", "-o", "out"]
    script = "import signal, veilcap.cli, veilcap.jobs.journal as j; j.SHORTEST_WAIT = 0\n"
    script += "j.Journal.publish = lambda *_, **__: signal.pause()\n"  # held until it is killed
    command = [sys.executable, "-c", script + "veilcap.cli.main()", "caption", "-m", photo_run]
    with subprocess.Popen([*command, *arguments]) as process:
        try:
            while process.poll() is None and not list(Path().glob(".out.veilcap/*-000001.json")):
                time.sleep(0.05)
            assert "another job is writing it" in caption(*arguments, "--resume").err
        finally:
            process.kill()
    Path("last.png").unlink()
    shutil.copy("photos/dev-000.png", "last.png")
    assert "beam was 3, and is 2" in caption(*arguments, "--resume", "--beam", 2).err
    assert not Path("out").exists()
    result = caption(*arguments, "--resume")
    assert (result.code, "Resuming" in result.err) == (0, True)
    assert Path("out").read_text() == caption(*arguments[:-2]).out


def test_a_stopped_command_may_be_given_again_as_it_was(photos):
    job, other = Job(), Job("other")
    job.stop_after("z.png")
    assert job() == Job("whole")()
    assert job.asked == photos[photos.index("z.png") + 1 :]
    other.stop_after("z.png")
    assert Job("other", "text")() == Job("plain", "text")()


def test_resuming_keeps_a_link_its_mode_and_an_edit_made_meanwhile(photos):
    job, real = Job(), Path("real")
    job("photos/a.png")
    Path("out").rename(real).chmod(0o600)
    Path("out").symlink_to(real)
    job("photos/a.png", "photos/z.png", resume=True)
    assert (names(real.read_text()), real.stat().st_mode & 0o777) == (["a.png", "z.png"], 0o600)
    with pytest.raises(VeilcapError, match="edited while the job ran"):
        job(resume=True, after=lambda _: real.write_text("mine"))
    assert real.read_text() == "mine"
    Path("out").unlink()
    assert names(job(resume=True)) == photos
    assert job.asked == ["a.png", "z.png"]


def test_errors_are_retried_on_another_machine(caption, photos, monkeypatch):
    Path("photos/late.png").write_text("still uploading")
    arguments = "photos", "--format", "jsonl", "-o", "out"
    assert caption(*arguments).code == caption(*arguments, "--resume").code == 1
    shutil.copy("photos/a.png", "photos/late.png")
    monkeypatch.setenv("VEILCAP_CACHE", "elsewhere")
    result = caption(*arguments, "--resume")
    assert (result.code, result.err) == (0, "Resuming, with 6 of 7 inputs done.\n")
    assert Path("out").read_text() == caption(*arguments[:-2]).out


def test_changed_settings_are_refused(caption, photos, key_file):
    caption("photos", "-o", "out")
    before = Path("out").read_bytes()
    for change in [("--format", "coco"), ("--key", key_file), ("-m", "fast"), ("--beam", 1)]:
        result = caption("photos", "-o", "out", "--resume", *change)
        assert (result.code, "other settings" in result.err) == (2, True)
    assert "pick one" in caption("photos", "-o", "out", "--resume", "--overwrite").err
    os.mkfifo("photos/pipe")
    assert "is a device or a pipe" in caption("photos", "-o", "photos/pipe", "--overwrite").err
    assert "needs -o" in caption("photos", "--resume").err
    assert Path("out").read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == ["out", "photos"]


def test_a_finished_job_keeps_no_caption_or_name_but_in_its_output(photos, empty_cache):
    Job()(resume=True)
    Job("plain")()
    records = [*Path(".out.veilcap").iterdir(), *empty_cache.rglob("*.json")]
    assert len(records) == 2
    assert not [file for file in records if b"bytes" in file.read_bytes()]
    assert not [file for file in records if b".png" in file.read_bytes()]


def test_inputs_may_come_go_and_change(photos):
    job = Job()
    job.stop_after("z.png")
    Path("photos/a.png").rename("photos/0.png")
    Path("photos/z.png").write_bytes(b"edited")
    assert job(resume=True) == Job("whole")()
    assert job.asked == ["0.png", "z.png", *photos[4:]]
    Path("photos/0.png").unlink()
    assert names(job(resume=True)) == [*photos[1:], "0.png"]  # published, and so never dropped
    assert job.asked == []


def test_files_of_one_name_are_kept_apart(photos):
    job = Job()
    shutil.copy("photos/z.png", "a.png")
    job("photos")
    assert job("photos", "a.png", resume=True) == Job("whole")("photos", "a.png")
    assert job.asked == ["photos/a.png", "a.png"]
    shutil.copytree("photos", "others")
    with pytest.raises(VeilcapError, match="none of the files"):
        job("others", resume=True)


@pytest.mark.parametrize("made", [True, False])
def test_an_edited_or_foreign_file_is_left_alone(photos, made):
    if made:
        Job()()
    Path("out").write_text("mine")
    with pytest.raises(VeilcapError, match="cannot be resumed"):
        Job()(resume=True)
    assert Path("out").read_text() == "mine"


def test_a_file_that_appears_during_the_job_is_not_replaced(photos):
    job = Job()
    with pytest.raises(VeilcapError, match="already exists"):
        job(after=lambda _: Path("out").write_text("mine"))
    Path("out").rename("mine")
    assert names(job(resume=True)) == photos
    assert job.asked == []


@pytest.mark.parametrize("option", ["resume", "overwrite"])
def test_a_second_job_on_a_remote_output_stops_the_first(bucket, photos, option):
    first, second = Job(f"{bucket}/out"), Job(f"{bucket}/out")

    def intrude(name):
        if name == photos[1]:
            second.stop_after("z.png", **{option: True})

    with pytest.raises(VeilcapError, match="another job"):
        first(after=intrude)
    assert names(second(resume=True)) == photos


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_record_resumes_and_a_newer_one_is_refused(tmp_path, version):
    folder = shutil.copytree(STORED / f"resume-v{version}", tmp_path / ".out.veilcap")
    locate("memory://stored/a.png").write([b"a"], overwrite=True)
    locate("memory://stored/b.png").write([b"bb"], overwrite=True)
    locate("memory://stored/c.png").write([b"ccc"], overwrite=True)
    (folder / "output.txt").rename(tmp_path / "out")
    job, header = Job(tmp_path / "out", "text"), (folder / "job.json").read_text()
    (folder / "job.json").write_text(header.replace(f'"version": {version}', '"version": 3'))
    with pytest.raises(NewerFormatError):
        job("memory://stored", resume=True)
    (folder / "job.json").write_text(header)
    assert len(job("memory://stored", resume=True).splitlines()) == 3
    assert job.asked == ["c.png"]
