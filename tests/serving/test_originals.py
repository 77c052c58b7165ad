"""Original files over HTTP: who gets them, ranges, and what happens when they change."""

import random
import socket
import tracemalloc

import httpx
import pytest
from browsing import TOKEN

import veilcap
from veilcap.serving import tickets
from veilcap.serving.library.downloads import requested_range
from veilcap.storage.sources import Source

LENGTH = 24 * 2**20
URL = "/v1/library/1/original"


@pytest.fixture
def large(cli, photos, age_key, photo_run, as_default, serve, tmp_path):
    """Serve a picture with a long tail. Gives the server, the plain bytes and the stored file."""
    data = photos[0] + random.Random(1).randbytes(LENGTH - len(photos[0]))
    (tmp_path / "plain").mkdir()
    (tmp_path / "plain/a.png").write_bytes(data)
    indexes = []

    def large(layout="vault", **limits):
        folder = tmp_path / layout
        if layout != "plain":
            options = ["--visible-names"] if layout == "visible" else []
            sealing = cli("encrypt", tmp_path / "plain", "--key", age_key, "-o", folder, *options)
            assert sealing.code == 0
        options = "--key", age_key, "--model", photo_run, "--no-ocr"
        assert cli("index", folder, *options, "-o", tmp_path / "x.db").code == 0
        indexes.append(veilcap.Index.open(tmp_path / "x.db", age_key))
        stored = max((x for x in folder.rglob("*") if x.is_file()), key=lambda x: x.stat().st_size)
        return serve(token=TOKEN, index=indexes[-1], **limits), data, stored

    yield large
    for index in indexes:
        index.close()


def as_stranger(server, path):
    return httpx.get(f"{server.url}/{path}", trust_env=False)


def stall(server):
    """Ask for all of the file as a range, as a player does, and read only its start."""
    connection = socket.create_connection(server.address, 60)
    lines = [f"GET {URL} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {TOKEN}"]
    connection.sendall("\r\n".join([*lines, "Range: bytes=0-", "", ""]).encode())
    assert connection.recv(12) == b"HTTP/1.1 206"
    return connection


@pytest.mark.parametrize("layout", ["plain", "visible", "vault"])
def test_ranges_are_the_plain_bytes_and_the_file_is_never_whole_in_memory(large, layout):
    server, data, _ = large(layout)
    assert server.client.post("/v1/library/1/link").json()["is_secret"] == (layout != "plain")
    for asked, start, stop in (
        ("0-1", 0, 2),
        ("65530-2200000", 65530, 2200001),
        ("-70000", LENGTH - 70000, LENGTH),
        (f"{LENGTH - 1}-{2 * LENGTH}", LENGTH - 1, LENGTH),
    ):
        answer = server.get(URL, headers={"Range": f"bytes={asked}"})
        assert answer.status_code == 206
        assert answer.headers["content-range"] == f"bytes {start}-{stop - 1}/{LENGTH}"
        assert answer.content == data[start:stop]
    beyond = server.get(URL, headers={"Range": f"bytes={LENGTH}-"})
    assert (beyond.status_code, beyond.headers["content-range"]) == (416, f"bytes */{LENGTH}")

    tracemalloc.start()
    position = 0
    with server.client.stream("GET", URL) as answer:
        for piece in answer.iter_bytes():
            assert piece == data[position : position + len(piece)]
            position += len(piece)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (position, peak < LENGTH / 2) == (LENGTH, True)


@pytest.mark.parametrize(
    "header", ["bytes=-", "bytes=5-2", "bytes=0-1,4-5", "lines=0-1", "bytes=²-", f"bytes={9**99}-"]
)
def test_an_odd_range_asks_for_the_whole_file(header):
    assert requested_range(header, 10) is None


def test_no_original_is_shown_as_a_page(library_server):
    headers = library_server.get(URL).headers
    assert headers["content-type"] == "application/octet-stream"
    assert headers["content-disposition"] == "attachment"
    assert headers["x-content-type-options"] == "nosniff"
    assert "sandbox" in headers.get_list("content-security-policy")


def test_a_link_opens_one_file_for_a_while_and_nothing_else(library_server, photos, monkeypatch):
    link = library_server.client.post("/v1/library/1/link").json()["url"]
    path, _, ticket = link.partition("?ticket=")
    assert as_stranger(library_server, link).content == photos[0]
    session_ticket = library_server.client.post("/v1/session").json()["ticket"]
    for refused in (
        path,
        link.replace("/1/", "/2/"),
        link.replace("/original", "/thumbnail"),
        f"{path}?ticket={TOKEN}",
        f"{path}?ticket={session_ticket}",
        f"{path}?ticket=9{ticket}",
        f"{path}?ticket=%ff.%00",
    ):
        assert as_stranger(library_server, refused).status_code == 401
    as_bearer = {"Authorization": f"Bearer {ticket}"}
    assert library_server.client.post("/v1/library/1/link", headers=as_bearer).status_code == 401
    monkeypatch.setattr(tickets, "LINK_LIFETIME", -1)
    ended = library_server.client.post("/v1/library/1/link").json()["url"]
    assert as_stranger(library_server, ended).status_code == 401


def test_a_touched_file_is_hashed_once_and_a_changed_one_is_refused(large, monkeypatch):
    server, data, stored = large("plain")
    hashed, digest = [], Source.digest
    monkeypatch.setattr(Source, "digest", lambda x: hashed.append(x) or digest(x))
    stored.touch()
    for _ in range(3):
        assert server.get(URL, headers={"Range": "bytes=0-9"}).content == data[:10]
    assert len(hashed) == 1
    stored.write_bytes(data[:-1] + b"\0\0")
    refused = server.get(URL, headers={"Range": "bytes=0-9"})
    assert refused.json() == {"error": "a.png: has changed since it was indexed"}


@pytest.mark.parametrize("layout", ["plain", "vault"])
def test_damage_on_the_way_breaks_the_download_off(large, layout):
    server, data, stored = large(layout)
    received = []
    with server.client.stream("GET", URL) as answer:
        stored.chmod(0o600)
        with stored.open("r+b") as file:
            file.seek(LENGTH - 2**18)
            file.write(b"damage")
        with pytest.raises(httpx.RemoteProtocolError):
            received.extend(answer.iter_bytes())
    assert data.startswith(b"".join(received))


def test_paused_players_are_bounded_and_do_not_hold_up_a_stop(large):
    server, _, _ = large(downloads=1)
    with stall(server):
        assert server.get(URL).status_code == 503
    server.wait_for(1, "veilcap_requests_total", route="/v1/library/{id}/original", status="206")
    with stall(server):
        server.stop()
