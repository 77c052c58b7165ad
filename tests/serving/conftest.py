import copy
import random
import re
import shutil
import socket
import threading
import time
from contextlib import ExitStack
from functools import cache
from http.client import HTTPResponse
from io import BytesIO

import httpx
import pytest
from browsing import MARKUP, TOKEN
from drawings import draw
from playwright.sync_api import expect, sync_playwright
from programs import program
from prometheus_client.parser import text_string_to_metric_families

import veilcap
from veilcap.index import library
from veilcap.models.names import open_model
from veilcap.serving.app import create_app
from veilcap.serving.library.service import LibraryService
from veilcap.serving.limits import Limits
from veilcap.serving.server import create_server, listen, url_of
from veilcap.serving.service import Service
from veilcap.steps.caption import CaptionRunner
from veilcap.steps.config import CaptionConfig
from veilcap.steps.pipeline import InputPipeline

PATIENCE = 60  # seconds; only a failing test waits so long
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="session")
def photos():
    """Eight PNG files that no model has seen, as bytes."""
    generator, files = random.Random(3), [BytesIO() for _ in range(8)]
    for file in files:
        draw(generator)[0].save(file, "PNG")
    return [file.getvalue() for file in files]


@pytest.fixture(scope="session")
def key(key_file):
    return veilcap.Key.load(key_file)


@pytest.fixture(scope="session")
def attention_run(tmp_path_factory, drawings):
    folder = tmp_path_factory.mktemp("attention") / "run"
    settings = {"encoder.size": 96}
    return veilcap.train("attention", drawings, folder, budget="smoke", settings=settings).folder


@pytest.fixture(scope="session")
def cipher_run(tmp_path_factory, drawings, key_file):
    folder = tmp_path_factory.mktemp("cipher") / "run"
    return veilcap.train("tiny", drawings, folder, budget="smoke", encrypt_with=key_file).folder


@cache
def _engine(model):
    return open_model(model).load("cpu", "torch", "fp32")


class Valve:
    """A decoder that the test can hold up."""

    def __init__(self, decoder):
        self._decoder = decoder
        self.open, self.reached, self.batches = threading.Event(), threading.Event(), []
        self.open.set()

    def __call__(self, encoded, *options):
        self.reached.set()
        assert self.open.wait(PATIENCE)
        self.batches.append(len(encoded.pooled))
        return self._decoder(encoded, *options)


class Server:
    """A real server on a loopback port, in this process."""

    def __init__(
        self,
        stack,
        model,
        token=None,
        key=None,
        host="127.0.0.1",
        ocr=False,
        index=None,
        is_token_new=False,
        after=None,
        **limits,
    ):
        """`after` is a server to stop, whose port this one takes."""
        if after:
            after.stop()
        port = after.address[1] if after else 0
        self.engine = copy.copy(_engine(model))
        self.valve = Valve(getattr(self.engine, "decoder", None))
        self.engine.decoder = self.valve  # only an encoder-decoder model has one
        listener = stack.enter_context(listen(host, port, has_token=bool(token)))
        self.url, self.address = url_of(listener), listener.getsockname()[:2]
        config = CaptionConfig(open_model(model), InputPipeline(key=key), ocr=ocr)
        service = stack.enter_context(Service(CaptionRunner(config, self.engine), Limits(**limits)))
        library_service = index and stack.enter_context(LibraryService(index))
        app = create_app(service, token, library_service, is_token_new=is_token_new)
        self.index, self._stack, self._server = index, stack, create_server(app)
        self._thread = threading.Thread(target=self._server.run, args=[[listener]])
        self._thread.start()
        stack.callback(self.stop)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.client = stack.enter_context(
            httpx.Client(
                base_url=self.url, headers=headers, timeout=PATIENCE, trust_env=False, verify=False
            )
        )
        self.get = self.client.get
        self.get("/healthz").raise_for_status()

    def stop(self, force=False):
        self.valve.open.set()
        self._server.force_exit, self._server.should_exit = force, True
        self._thread.join()

    def post(self, body, path="/v1/captions", headers=None, **query):
        return self.client.post(path, content=body, params=query, headers=headers)

    def begin(self, body, *headers, path="/v1/captions"):
        """Send these bytes, without waiting. The length is the body's, unless headers are given."""
        connection = self._stack.enter_context(socket.create_connection(self.address, PATIENCE))
        lines = [f"POST {path} HTTP/1.1", "Host: localhost"]
        lines += headers or [f"Content-Length: {len(body)}"]
        connection.sendall("\r\n".join([*lines, "", ""]).encode() + body)
        return connection

    @staticmethod
    def answer(connection):
        response = HTTPResponse(connection)
        response.begin()
        return httpx.Response(
            response.status, headers=response.getheaders(), content=response.read()
        )

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        return sum(s.value for s in self.samples() if (s.name, s.labels) == (name, labels))

    def wait_for(self, value, name="veilcap_queue_length", **labels):
        deadline = time.monotonic() + PATIENCE
        while (found := self.metric(name, **labels)) != value:
            assert time.monotonic() < deadline, f"{name} is {found}, not {value}"
            time.sleep(0.01)

    def hold(self, photo):
        """Keep the only worker busy with one request, until `valve.open` is set."""
        self.valve.open.clear()
        self.valve.reached.clear()
        connection = self.begin(photo)
        assert self.valve.reached.wait(PATIENCE)
        return connection


@pytest.fixture
def serve(monkeypatch, photo_run):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # one worker, so that batches can be foreseen
    with ExitStack() as stack:
        yield lambda model=photo_run, **options: Server(stack, model, **options)


@pytest.fixture
def originals(photos):
    """What `archive` holds, by name. A test file may define its own."""
    return dict(zip([f"{MARKUP}.png", "b.png", "c.png", "trip/d.png"], photos, strict=False))


@pytest.fixture
def archive(cli, originals, age_key, photo_run, as_default, tmp_path, monkeypatch):
    """The encrypted index of a vault. The tiny matcher's cosines mean nothing: only words fit."""
    monkeypatch.setattr(library, "FITS", 2)
    monkeypatch.setattr(library, "ALIKE", -1)
    plain, vault, path = (tmp_path / name for name in ("plain", "vault", "x.db"))
    for name, data in originals.items():
        (plain / name).parent.mkdir(parents=True, exist_ok=True)
        (plain / name).write_bytes(data)
    assert cli("encrypt", plain, "--key", age_key, "-o", vault).code == 0
    shutil.rmtree(plain)
    options = "--key", age_key, "--model", photo_run, "--no-ocr"
    assert cli("index", vault, *options, "-o", path).code == 0
    with veilcap.Index.open(path, age_key) as index:
        yield index


@pytest.fixture
def library_server(archive, serve):
    return serve(token=TOKEN, index=archive)


@pytest.fixture
def enter(library_server, visit):
    """Open the Library view."""

    def enter(count=4, **options):
        page = visit(library_server, f"/?token={TOKEN}", **options)
        expect(page.locator("#found")).to_have_text(f"{count:,} photos, latest first")
        return page

    return enter


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=1000 * PATIENCE)
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(browser, serve):
    """No page may raise an error, break its security policy, or ask another site for anything."""
    pages, faults = [], []

    def answer(dialog):
        if dialog.type == "beforeunload":
            return dialog.accept()
        faults.append(dialog.message)
        return dialog.dismiss()

    def visit(server, path="", url=None, **options):
        page, url = browser.new_page(**options), url or server.url
        pages.append(page)
        page.set_default_timeout(1000 * PATIENCE)
        own = re.compile(rf"{re.escape(url)}/|blob:|data:")
        page.on("request", lambda request: own.match(request.url) or faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda x: "Failed to load resource" in x.text or faults.append(x.text))
        page.on("dialog", answer)
        page.goto(url + path)
        return page

    yield visit
    for page in pages:
        page.close()
    assert not faults
