"""Real clusters, each in a network namespace that has only loopback."""

import contextlib
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest
from clips import scenes, write_clip
from programs import offline, program

import veilcap
from veilcap.index.database import Database
from veilcap.index.entries import FILES
from veilcap.jobs import captions
from veilcap.steps.outcomes import CaptionResult, Outcome


@pytest.fixture
def ray_folder():
    """Not `tmp_path`, which is too long for Ray's sockets."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


def run_offline(command, ray_folder, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
    environment |= {"RAY_TMPDIR": str(ray_folder), "OMP_NUM_THREADS": "1", **variables}
    command = offline(*command, contained=True)
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)


def test_two_workers_give_the_same_captions_though_one_is_killed(
    cli, caption, photo_run, drawings, tmp_path, ray_folder
):
    job, home, key_file = tmp_path / "job", tmp_path / "home", tmp_path / "my.key"
    cli("keygen", key_file, "--cipher", "drpe")
    cli("encrypt", drawings / "photos", "--key", key_file, "--size", 32, "-o", job / "vault")
    (job / "vault" / "broken.png").write_text("no photo")
    first = shutil.copy(drawings / "photos" / "dev-000.png", job)
    shutil.copytree(photo_run, job / photo_run.name)
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    options = "--key", key_file, "--format", "jsonl", "--beam", 2
    script = Path(__file__).with_name("two_workers.py")
    result = run_offline(
        [sys.executable, script, first, "vault", "--model", f"./{photo_run.name}", *options],
        ray_folder,
        HOME=str(home),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_worker_niceness="0",
    )
    assert "a worker was killed" in result.stderr
    assert "error: broken.png: not a readable photo" in result.stderr
    assert (result.returncode, result.stdout) == (1, caption(first, job / "vault", *options).out)
    logs = [path for path in ray_folder.glob("ray/session_2*/logs/**/*") if path.is_file()]
    secret = tomllib.loads(key_file.read_text())["secret"]
    spellings = secret, repr(bytes.fromhex(secret))[2:-1]
    text = "".join(log.read_text(errors="replace") for log in logs)
    assert "MapBatches(Worker)" in text
    assert not [spelling for spelling in spellings if spelling in text]


def test_a_cluster_of_its_own_resumes_a_job_and_asks_nothing_of_the_network(
    caption, photo_run, photos, ray_folder
):
    caption("photos/a.png", "-o", "out.txt")
    watch = [program("strace"), "-fqq", "--seccomp-bpf", "-e", "trace=connect,bind", "-o", "calls"]
    script = "import veilcap.cli, veilcap.jobs.ray_data as r; r._MOST, r._TASKS_EACH = 3, 1\n"
    script += "veilcap.cli.main()"  # in two rounds
    command = [sys.executable, "-c", script, "caption", "--ray", "photos", "-m", photo_run]
    result = run_offline([*watch, *command, "-o", "out.txt", "--resume"], ray_folder)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    assert "1 of 6 inputs done" in result.stderr
    assert Path("out.txt").read_text() == caption("photos").out
    calls = [line for line in Path("calls").read_text().splitlines() if "AF_INET" in line]
    assert any("connect(" in call for call in calls)
    # Looking up a name would go to port 53.
    loopback = ('127.0.0.1"', '"::1"')
    assert not [c for c in calls if "htons(53)" in c or not any(a in c for a in loopback)]


def test_a_videos_scan_travels_between_workers(caption, photo_run, photos, ray_folder):
    write_clip("photos/clip.mp4", scenes(2, 3, 2))
    options = "photos", "--format", "vtt", "-m", photo_run
    command = [sys.executable, "-m", "veilcap", "caption", "--ray", *options, "-o", "by-ray"]
    result = run_offline(command, ray_folder)
    assert result.returncode == 0, result.stderr
    caption(*options, "-o", "here")
    assert Path("by-ray/clip.mp4.vtt").read_text() == Path("here/clip.mp4.vtt").read_text()


def test_workers_write_no_core_dump_and_have_the_real_home(ray_folder):
    script = """
import ctypes, pathlib
from veilcap.jobs.ray_cluster import connected
def state():
    return ctypes.CDLL(None).prctl(3, 0, 0, 0, 0), str(pathlib.Path.home())
with connected("local"):
    import ray
    found = ray.get(ray.remote(state).remote())
print(*found)
"""
    result = run_offline([sys.executable, "-c", script], ray_folder)
    assert result.stdout == f"0 {Path.home()}\n", result.stderr


def test_a_vocabulary_travels_to_the_workers(photo_run, tmp_path, ray_folder):
    (tmp_path / "terms.txt").write_text("Katze\nFahrrad\n")
    cat = Path(__file__).parents[2] / "examples" / "photos" / "cat.jpg"
    command = ["caption", cat, "-m", photo_run, "--vocabulary", tmp_path / "terms.txt", "--ray"]
    result = run_offline([sys.executable, "-m", "veilcap", *command], ray_folder)
    assert result.stdout.endswith("\tKatze\n"), result.stderr


def test_a_hub_model_travels_with_its_prompt(cli, tiny_vlm, photos, ray_folder):
    command = "caption", "photos/a.png", "--model", f"vlm:{tiny_vlm}", "--prompt", "Two cats?"
    result = run_offline([sys.executable, "-m", "veilcap", *command, "--ray"], ray_folder)
    assert (result.returncode, result.stdout) == (0, cli(*command).out), result.stderr
    assert result.stdout != cli(*command[:-2]).out


@pytest.mark.parametrize(
    ("arguments", "variable", "address"),
    [
        ("photos --ray", None, "local"),
        ("--ray photos", None, "local"),
        ("--ray --beam 1 photos", "head:6379", "head:6379"),
        ("--ray auto photos", "head:6379", "auto"),
        ("photos --ray [::1]:6379", None, "[::1]:6379"),
        ("--ray=head:1 photos", None, "head:1"),
    ],
)
def test_the_address_is_optional(caption, photos, monkeypatch, arguments, variable, address):
    def run(steps, config, given, items):
        return (Outcome(item.name, {"caption": CaptionResult(given, 1)}) for item in items)

    monkeypatch.setattr(captions, "run_on_ray", run)
    monkeypatch.setenv("RAY_ADDRESS", variable or "")
    assert caption(*arguments.split()).out == "".join(f"{name}\t{address}\n" for name in photos)


def test_a_mistake_is_explained_before_ray_starts(caption, photos, dead_end):
    for arguments, message in [
        (["--ray", dead_end], "no cluster answers there"),
        (["--ray=127.0.0.1:port"], "give HOST:PORT"),
        (["--ray", f"ray://{dead_end}"], "--ray auto"),
        (["--ray", dead_end, "--attention", "maps"], "Leave out --ray"),
    ]:
        result = caption("photos", *arguments)
        assert (result.code, result.out) == (2, "")
        assert message in result.err


def test_the_object_store_gets_no_key_and_no_name(
    cli, caption, photo_run, photos, age_key, ray_folder
):
    cli("encrypt", "photos", "--key", age_key, "-o", "vault")
    script = """
import veilcap.cli, ray._private.worker as w
def put(self, value, *rest, real=w.Worker.put_object, **options):
    with open("stored", "ab") as file:
        file.write(__import__("ray").cloudpickle.dumps(value))
    return real(self, value, *rest, **options)
w.Worker.put_object = put
veilcap.cli.main()
"""
    options = "vault", "--key", age_key
    command = [sys.executable, "-c", script, "caption", "-m", photo_run, *options, "--ray"]
    variables = {"RAY_AUTH_MODE": "token", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    result = run_offline(command, ray_folder, **variables)
    assert (result.returncode, result.stdout) == (0, caption(*options).out), result.stderr
    stored = Path("stored").read_bytes()
    assert b"weights.safetensors" in stored
    assert veilcap.AgeKey.load(age_key)._identities[0] not in stored
    assert b"f.png" not in stored


def test_the_documented_cluster_fills_an_index(cli, photo_run, photos, tiny_default, ray_folder):
    manual = (Path(__file__).parents[2] / "docs" / "archives.md").read_text()
    lines = [x for x in manual.splitlines() if x.startswith(("export RAY", "ray "))]
    small = " --num-cpus 1 --object-store-memory 134217728 --resources '{\"TPU\": 0}' #"
    lines = [re.sub(" #", small, x) if "start" in x else x for x in lines]
    Path("model").write_bytes(pickle.dumps(tiny_default))
    script = "import pickle, veilcap.cli; model = pickle.load(open('model', 'rb'))\n"
    script += "type(model.embedder).bundled = lambda *_: model.embedder; veilcap.cli.main()"
    index = "index", "photos", "--model", photo_run, "--no-ocr", "-o", "x.db", "--ray", "auto"
    shell = "\n".join(["set -e", *lines, '"$@"']).replace("HEAD", "127.0.0.1")
    Path("ray_bootstrap_config.yaml").write_text("{}")
    result = run_offline(
        ["sh", "-c", shell, "sh", sys.executable, "-c", script, *index],
        ray_folder,
        HOME=str(Path.cwd()),
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        RAY_USAGE_STATS_ENABLED="0",
    )
    assert result.returncode == 0, result.stderr
    with contextlib.closing(Database(Path("x.db"), None)) as database:
        query = f"SELECT name, caption FROM {FILES} JOIN embeddings USING (picture)"
        lines = {f"{name.decode()}\t{caption}" for name, caption in database.rows(query)}
    assert lines == set(cli("caption", "photos", "--model", photo_run).out.splitlines())


def test_workers_caption_through_a_model_server(drawings, age_key, tmp_path, ray_folder):
    veilcap.encrypt_files(sorted(drawings.glob("photos/test-*")), tmp_path / "vault", key=age_key)
    script = f"""
import sys, veilcap
sys.path.append({str(Path(__file__).parents[1])!r})
from model_server import model_server
with model_server() as server:
    options = dict(model="server:mock", server=server.url, key={str(age_key)!r})
    for ray in (None, "local"):
        veilcap.caption_files({str(tmp_path / "vault")!r}, ray=ray, **options)
print(*{{request.headers["Authorization"] for request in server.requests}})
"""
    done = run_offline([sys.executable, "-c", script], ray_folder, VEILCAP_API_KEY="the-api-key")
    *lines, header = done.stdout.splitlines()
    assert (len(lines), header) == (20, "Bearer the-api-key"), done.stderr
    assert lines[:10] == lines[10:]
