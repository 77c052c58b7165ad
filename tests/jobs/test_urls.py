import base64
import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from veilcap.base import extras
from veilcap.documents.finding import as_items
from veilcap.models.names import open_model
from veilcap.steps.caption import CaptionRunner
from veilcap.steps.config import CaptionConfig
from veilcap.storage.faults import redacted
from veilcap.storage.places import locate
from veilcap.storage.url import Url


@pytest.mark.parametrize("folder", ["s3:", "a::b", "[ab]*", "c:"])
def test_a_path_that_looks_odd_is_still_a_path(caption, photos, folder):
    expected = caption("photos").out
    Path("photos").rename(folder)
    assert caption(folder).out == caption(f"file://{Path.cwd()}/{folder}").out == expected


def test_names_in_an_archive_never_lead_outside_the_output(cli, caption, photos, key_file):
    Path("deep").mkdir()
    with zipfile.ZipFile("all.zip", "w") as archive:
        for name in ("in/a.png", "in/../../up.png", f"in/{Path.cwd()}/root.png"):
            archive.writestr(name, Path("photos/a.png").read_bytes())
    url = f"zip://in::file://{Path.cwd()}/all.zip"
    before = set(Path().rglob("*"))
    assert len(caption(url).out.splitlines()) == 3
    assert caption("ZIP://in::all.zip").out == caption(url).out
    for result in [
        cli("encrypt", url, "--key", key_file, "--size", 4, "-o", "deep/out"),
        caption(url, "--format", "xmp", "-o", "deep/out"),
    ]:
        assert (result.code, result.err.count("outside deep/out")) == (1, 2)
    assert "outside deep/out" in caption(url, "--attention", "deep/out").err
    assert "can only be read" in caption(url, "--format", "xmp").err
    new = {path.as_posix() for path in set(Path().rglob("*")) - before}
    assert new == {"deep/out", "deep/out/a.png.drpe", "deep/out/a.png.xmp"}


def test_a_store_of_ordinary_files_is_read_and_written(cli, caption, photos, key_file, tmp_path):
    store = f"memory://{tmp_path.name}"
    cli("encrypt", "photos", "--key", key_file, "--size", "original", "-o", f"{store}/vault")
    assert caption(f"{store}/vault", "--key", key_file, "-o", f"{store}/out").code == 0
    text = locate(f"{store}/out").read_bytes().decode()
    assert text.replace(".drpe", "") == caption("photos").out


@pytest.fixture
def web(photos):
    """A web server for the working folder, which wants the password "hush"."""

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            if self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:hush').decode()}":
                return super().send_head()
            return self.send_error(403)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=Path.cwd())) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_passwords_and_signatures_are_never_shown(caption, web, dead_end):
    shutil.copy("photos/z.png", "a.png")
    inputs = [f"http://me:hush@{web}/{path}?sig=hush" for path in ("photos/a.png", "a.png", "no")]
    inputs.append(f"http://me:hush%21@{web}/photos/z.png?sig=hush%2F")
    result = caption(*inputs, "--format", "jsonl", "-o", "out")
    written = [path.read_text() for path in [Path("out"), *Path(".out.veilcap").iterdir()]]
    assert (result.code, written[0].count('"caption"')) == (1, 2)
    assert f"http://***@{web}/photos/a.png?***" in written[0]
    twins = caption(*(f"http://me:hush@{web}/a.png?id={number}" for number in (7, 8)))
    assert [line.split("\t")[0][-6:] for line in twins.out.splitlines()] == ["?***#1", "?***#2"]
    others = [caption(f"{scheme}://me:hush@{dead_end}/a.png") for scheme in ("http", "ftp", "none")]
    assert [other.code for other in others] == [2, 2, 2]
    assert "hush" not in "".join([*written, result.err, *(other.err for other in others)])


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://id:12/x@bucket/a.png", "s3://***@bucket/a.png"),
        ("ftp://me:p@ss@host/a@2x.png", "ftp://***@host/a@2x.png"),
        ("https://a@host:80/a1.png?1", "https://***@host:80/a1.png?***"),
        ("zip://in::https://me:x@host/a.zip", "zip://in::https://***@host/a.zip"),
        ("az://box/a.png?sv=1&sig=x", "az://box/a.png?***"),
        ("zip://::s3://bucket/a@b.zip", None),
        ("http://host:80/a@2x.png", None),
        ("s3://bucket/12:30@home?.png", None),
    ],
)
def test_only_the_secret_is_hidden(url, shown):
    assert redacted(url) == (shown or url)


def test_a_missing_extra_is_named(caption, bucket, dead_end, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    assert "pip install '.[s3]'" in caption(f"{bucket}/photos").err
    assert "pip install '.[ray]'" in caption("photos", "--ray", dead_end).err


def test_only_a_few_batches_are_fetched_ahead(photo_run, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    data, fetched, read = Path("photos/a.png").read_bytes(), [], Url.read
    for index in range(200):
        locate(f"memory://{tmp_path.name}/{index:03}.png").write([data], overwrite=False)
    monkeypatch.setattr(Url, "read", lambda url, *span: fetched.append(url) or read(url, *span))
    runner = CaptionRunner(CaptionConfig(open_model(photo_run)))
    outcomes = runner.run(as_items(f"memory://{tmp_path.name}"))
    assert next(outcomes).caption.caption
    assert 16 <= len(fetched) <= 5 * 16
    assert len(list(outcomes)) + 1 == len(fetched) == 200
