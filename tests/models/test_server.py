"""`server:` models against a mock: what is sent, who may see it, and each fault."""

import json
import math
import shutil
import ssl
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from model_server import Reply, describe, model_server, says
from PIL import Image
from programs import free_ports, program

import veilcap
from veilcap.models.names import open_model
from veilcap.models.server import client
from veilcap.models.server.endpoint import Endpoint
from veilcap.models.server.options import ServerOptions
from veilcap.serving.app import create_app
from veilcap.serving.limits import Limits
from veilcap.serving.service import Service
from veilcap.steps.caption import CaptionRunner, CaptionStep
from veilcap.steps.config import CaptionConfig
from veilcap.steps.pipeline import InputPipeline

PHOTOS = Path(__file__).parents[2] / "examples" / "photos"
CAT, MODEL = PHOTOS / "cat.jpg", "server:qwen3-vl:8b"
NOW = (("Retry-After", "0"),)


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.delenv("VEILCAP_API_KEY", raising=False)
    monkeypatch.chdir(tmp_path)
    with model_server() as server:
        server.options = "--model", MODEL, "--server", server.url
        yield server


@pytest.fixture
def elsewhere(server, monkeypatch):
    """The mock, taken for another machine."""
    monkeypatch.setattr(Endpoint, "is_loopback", False)
    monkeypatch.setenv("no_proxy", "*")
    return server


def caption(server, inputs=CAT, **options):
    return veilcap.load(MODEL, server=server.url, **options).caption(inputs)[0]


def test_it_is_sent_only_resized_pixels_and_the_prompt(server, cli):
    exif = Image.Exif()
    exif[0x010E], exif[0x0112] = "Informant's house", 6
    Image.open(CAT).resize((3000, 1500)).save("lopez.jpg", exif=exif, comment="Informant")
    done = cli("caption", "lopez.jpg", *server.options, "--prompt", "Décris-la.")
    (request,) = server.requests
    assert done.out == f"lopez.jpg\t{describe(request).body['choices'][0]['message']['content']}\n"
    assert f"The model server is {server.url}/v1" in done.err
    assert (request.fields["model"], request.prompt) == ("qwen3-vl:8b", "Décris-la.")
    assert request.picture.size == (512, 1024)
    assert all(name.startswith("jfif") for name in request.picture.info)
    assert b"lopez" not in request.body + repr(request.headers).encode()


@pytest.mark.parametrize(
    ("ending", "path"),
    [("/", "/v1"), ("/v1/", "/v1"), ("/v1/chat/completions", "/v1"), ("/a%20b/api", "/a%20b/api")],
)
def test_the_address_may_be_given_with_or_without_its_path(server, ending, path):
    veilcap.load(MODEL, server=server.url.replace("127.0.0.1", "localhost") + ending).caption(CAT)
    assert server.requests[0].path == f"{path}/chat/completions"


def test_other_programs_variables_play_no_part(server, cli, monkeypatch):
    with model_server() as other:
        for name in ("OPENAI_BASE_URL", "http_proxy", "HTTP_PROXY", "all_proxy"):
            monkeypatch.setenv(name, other.url)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("OPENAI_API_KEY", "theirs")
        assert "Give --server URL" in cli("caption", CAT, "--model", MODEL).err
        assert caption(server).caption
        assert other.requests == []
    assert "Authorization" not in server.requests[0].headers


def test_the_api_key_is_sent_and_never_shown(server, cli, monkeypatch, age_key, key_file):
    monkeypatch.setenv("VEILCAP_API_KEY", "from-variable")
    (file := Path("api-key")).write_text("from-file\r\n", "utf-8-sig")
    caption(server)
    server.reply = lambda x: Reply(401, {"error": {"message": x.headers["Authorization"]}})
    refused = cli("caption", CAT, *server.options, "--api-key-file", file)
    assert "answers 401 (Bearer ***). Give its API key" in refused.err
    Path("bare.key").write_text(age_key.read_text().splitlines()[-1])
    for wrong in (age_key, "bare.key", key_file):
        assert cli("caption", CAT, *server.options, "--api-key-file", wrong).code == 2
    replacing = "--api-key-file", file, "-o", file, "--overwrite"
    assert "is one of the inputs" in cli("caption", CAT, *server.options, *replacing).err
    sent = [request.headers["Authorization"] for request in server.requests]
    assert sent == ["Bearer from-variable", "Bearer from-file"]


def test_bad_options_are_refused(server, cli):
    address = server.url.removeprefix("http://")
    for options, message in [
        (("-m", MODEL, "--server", address), "give an http or https address"),
        (("-m", MODEL, "--server", "http://localhost:port"), "give an http or https address"),
        (("-m", MODEL, "--server", f"http://me:hunter2@{address}"), "no user, password"),
        (("-m", MODEL, "--server", f"{server.url}?key=hunter2"), "no user, password"),
        (("-m", "server:", "--server", server.url), "server:NAME"),
        (("-m", f"server:{server.url}"), "goes in --server"),
        (("--server", server.url), "are for a server: model"),
        ((*server.options, "--beam", 3), "takes neither --beam"),
    ]:
        done = cli("caption", CAT, *options)
        assert (done.code, message in done.err, "hunter2" in done.err) == (2, True, False)
    assert server.requests == []


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST", "127.0.0.1", "127.8.0.1", "[::1]"])
def test_loopback_is_told_by_the_whole_name(host):
    assert Endpoint.parse(f"http://{host}:1").is_loopback
    assert not Endpoint.parse(f"http://{host.strip('[:]')}.invalid").is_loopback


def test_no_command_lets_an_opened_picture_leave(elsewhere, cli, age_key, key_file, drawings):
    veilcap.encrypt_files(CAT, "vault", key=age_key)
    veilcap.encrypt_files(PHOTOS, "drpe", key=key_file, size=48)
    veilcap.write_lens("drpe", "my.lens")
    teacher = "--teacher", *elsewhere.options[1:]
    for command in [
        ("caption", "vault", "--key", age_key, *elsewhere.options),
        ("caption", "vault", "--key", age_key, *elsewhere.options, "--ray"),
        ("caption", "drpe", "--key", key_file, *elsewhere.options),
        ("caption", "drpe", "--lens", "my.lens", *elsewhere.options),
        ("index", "vault", "-o", "index", "--key", age_key, *elsewhere.options),
        ("evaluate", "--data", drawings, "--key", age_key, *elsewhere.options),
        ("serve", "--port", 0, "--key", age_key, *elsewhere.options),
        ("train", "tiny", "-o", "run", "--photos", "vault", "--key", age_key, *teacher),
    ]:
        for trust in ((), ("--trust-server",)):
            done = cli(*command, *trust)
            assert (done.code, "needs an https address and --trust" in done.err) == (2, True)
    captioner = veilcap.load(MODEL, server=elsewhere.url)
    with pytest.raises(veilcap.VeilcapError, match="would leave this machine"):
        captioner.caption("vault", key=age_key)
    assert (elsewhere.requests, Path("index").exists()) == ([], False)
    plain = cli("caption", CAT, *elsewhere.options)
    assert (plain.code, "HTTP shows the pictures to the network" in plain.err) == (0, True)


def test_an_opened_picture_leaves_with_trust_and_a_valid_certificate(elsewhere, cli, age_key):
    request = "req -x509 -newkey ed25519 -nodes -keyout tls.key -out tls.pem -subj /CN=mock"
    name = "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *request.split(), *name], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("tls.pem", "tls.key")
    veilcap.encrypt_files(CAT, "vault", key=age_key)
    with model_server(tls) as server:
        command = "caption", "vault", "--key", str(age_key), "-m", MODEL, "--server", server.url
        assert "add --trust-server" in cli(*command).err
        assert "certificate verify failed" in cli(*command, "--trust-server").err
        assert server.requests == []
        # In a new process, since the certificates that are trusted are read once.
        script = (
            "import os; os.environ['SSL_CERT_FILE'] = 'tls.pem'\n"
            "from veilcap.models.server.endpoint import Endpoint; Endpoint.is_loopback = False\n"
            "from veilcap.cli import main; main()"
        )
        subprocess.run([sys.executable, "-c", script, *command, "--trust-server"], check=True)
        assert len(server.requests) == 1


def test_an_index_remembers_the_prompt_but_not_the_server(server, cli, as_default):
    command = "index", shutil.copy(CAT, "."), "-o", "index", "--no-ocr"
    assert cli(*command, *server.options, "--trust-server", "--prompt", "Auf Deutsch.").code == 0
    assert server.url.removeprefix("http://").encode() not in Path("index").read_bytes()
    assert "Give --server URL" in cli(*command).err
    with model_server() as moved:
        assert (
            cli(*command, shutil.copy(PHOTOS / "coffee.jpg", "."), "--server", moved.url).code == 0
        )
    assert [x.prompt for x in server.requests + moved.requests] == ["Auf Deutsch."] * 2


def test_another_key_or_precision_does_not_outdate_a_prompts_captions(server):
    model = open_model(MODEL, server=ServerOptions(server.url))
    keyed = InputPipeline(key=veilcap.AgeKey.generate())
    plain = CaptionConfig(model, prompt="Auf Deutsch.")
    same = replace(plain, pipeline=keyed, precision="int8", ocr=True)
    others = [replace(plain, prompt=prompt) for prompt in ("En français.", None)]
    assert CaptionStep(same).identity == CaptionStep(plain).identity
    assert len({CaptionStep(config).identity for config in (plain, *others)}) == 3
    assert not {"beam", "max_words", "precision"} & plain.settings().keys()


def test_it_teaches_a_student_and_is_evaluated(server, drawings):
    options = {"server": server.url, "prompt": "Briefly."}
    photos = sorted(drawings.glob("photos/test-*"))
    settings = {"training.epochs": 1}
    run = veilcap.train(
        "tiny", None, "run", teacher=MODEL, photos=photos, settings=settings, **options
    )
    assert (run.agreement.teacher, run.agreement.labels) == (MODEL, len(photos))
    assert len(veilcap.evaluate(drawings, model=MODEL, meteor=False, **options).captions) == 10
    assert [request.prompt for request in server.requests] == ["Briefly."] * 20


def test_the_service_outlives_a_failing_server(server):
    config = CaptionConfig(open_model(MODEL, server=ServerOptions(server.url)))
    with Service(CaptionRunner(config), Limits()) as service:
        web = TestClient(create_app(service, None), "http://localhost")
        server.reply = lambda _: Reply(404)
        for _ in range(5):  # more than it has threads
            failed = web.post("/v1/captions", content=CAT.read_bytes())
            assert (failed.status_code, server.url in failed.text) == (502, False)
        server.reply = lambda _: says("A cat.")
        assert web.post("/v1/captions", content=CAT.read_bytes()).json()["caption"] == "A cat."


def test_several_requests_are_under_way(server):
    together = threading.Barrier(4, timeout=60)
    server.reply = lambda request: (together.wait(), describe(request))[1]
    photos = sorted(PHOTOS.glob("*.jpg"))
    found = veilcap.load(MODEL, server=server.url).caption(photos)
    server.reply = describe
    assert found == [caption(server, photo) for photo in photos]


@pytest.mark.parametrize(
    "reply",
    [
        says("A cat.", reasoning_content="Hmm.", reasoning="Hmm."),
        says("<think>\nIs it a dog?\n</think>\n\nA cat."),
        says("Is it a dog?</think>A cat."),
        says("[THINK]Hmm.[/THINK]A cat."),
        says("<|channel>thought\nHmm.<channel|>A cat."),
        says("<think>Hmm.</think><answer><|begin_of_box|>A cat.<|end_of_box|></answer>"),
        says(" A\n\ncat.\x00"),
    ],
)
def test_the_caption_is_the_answer_alone_on_one_line(server, reply):
    server.reply = lambda _: reply
    assert caption(server).caption == "A cat."


def test_confidence_doubt_and_no_answer(server):
    def given(reply):
        server.reply = lambda _: reply
        return caption(server)

    tokens = [("<think>", -9), ("Hmm", -9), ("</", -9), ("think>", -9), ("A", -1), (" cat", -3)]
    assert given(says("A cat", tokens=tokens)).confidence == pytest.approx(math.exp(-2))
    assert given(says("A cat", tokens=None)) == veilcap.Caption("cat.jpg", "A cat", 0.0)
    assert given(says("A cat on", "length")).uncertain
    assert "reasoned until" in given(says("<think>It may be", "length")).error
    assert "reasoned until" in given(says(None, "length", reasoning="It may be")).error
    assert given(says("")).error == "cat.jpg: the model server gave an empty caption"
    assert len(server.requests) == 6  # none was asked again


@pytest.mark.parametrize("fault", [Reply(429, headers=NOW), Reply(503, headers=NOW), None])
def test_a_busy_server_or_a_lost_connection_is_tried_again(server, fault):
    server.reply = lambda request: describe(request) if len(server.requests) == 3 else fault
    assert caption(server).caption


@pytest.mark.parametrize("field", ["reasoning_effort", "chat_template_kwargs", "logprobs"])
def test_a_field_that_the_server_rejects_is_left_out(server, field):
    server.reply = lambda request: Reply(400) if field in request.fields else describe(request)
    captioner = veilcap.load(MODEL, server=server.url)
    assert captioner.caption(CAT)[0].caption
    assert ("logprobs" in server.requests[-1].fields) == (field != "logprobs")
    server.requests.clear()
    captioner.caption(CAT)
    assert len(server.requests) == 1


@pytest.mark.parametrize("status", [400, 413, 500])
def test_a_picture_that_is_refused_fails_alone_and_is_not_repeated(server, cli, status):
    def reply(request):
        is_cat = request.picture.size == Image.open(CAT).size
        return Reply(status, {"message": request.body.decode()}) if is_cat else describe(request)

    server.reply = reply
    done = cli("caption", CAT, PHOTOS / "receipt.png", *server.options)
    assert (done.code, len(done.out.splitlines())) == (1, 1)
    assert f"cat.jpg: the model server at {server.url}/v1 answers {status}" in done.err
    assert "base64,***" in done.err
    assert sum(x.picture.size == Image.open(CAT).size for x in server.requests) == 2


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (Reply(503, headers=NOW), "answers 503"),
        (Reply(500, {"error": {"message": "no image input"}}), "answers 500 (no image input)"),
        (Reply(400, {"error": "too long\n\x1b[2J"}), r"answers 400 (too long \x1b[2J)"),
        (Reply(404, {"detail": "no such model"}), "(no such model). Check the model's name"),
        (Reply(200, b"<html>"), "does not answer as the OpenAI chat API does"),
        (Reply(200, {"choices": []}), "does not answer as the OpenAI chat API does"),
        (Reply(200, b" " * (2**24 + 1)), "an answer of more than"),
        (None, "closed the connection"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_server_that_fails_ends_the_job_so_that_it_resumes(server, cli, fault, message):
    first = Image.open(PHOTOS / "astronaut.jpg").size
    server.reply = lambda request: describe(request) if request.picture.size == first else fault
    command = "caption", PHOTOS, "-m", MODEL, "-o", "out", "--format", "jsonl", "--resume"
    stopped = cli(*command, "--server", server.url)
    assert (stopped.code, message in stopped.err, Path("out").exists()) == (2, True, False)
    with model_server() as moved:
        assert cli(*command, "--server", moved.url).code == 0
    rows = [json.loads(line) for line in Path("out").read_text().splitlines()]
    assert [row["model"] for row in rows] == [MODEL] * 5
    assert len(moved.requests) == 4


def test_a_server_that_is_down_or_silent_ends_the_job(server, cli, monkeypatch):
    down = cli("caption", CAT, "-m", MODEL, "--server", f"http://localhost:{free_ports(1)[0]}")
    assert (down.code, "cannot be reached. Start it" in down.err) == (2, True)
    monkeypatch.setattr(client, "_LONGEST_WAIT", 0.05)
    woken = threading.Event()
    server.reply = lambda _: woken.wait(60) and None
    silent = cli("caption", PHOTOS, *server.options)
    woken.set()
    assert (silent.code, "gave no answer" in silent.err) == (2, True)


@pytest.mark.parametrize("status", [302, 307, 308])
def test_no_redirect_is_followed(server, status):
    with model_server() as other:
        server.reply = lambda _: Reply(status, headers=[("Location", other.url)])
        with pytest.raises(veilcap.VeilcapError, match="a redirect, which is never followed"):
            caption(server)
        assert other.requests == []
