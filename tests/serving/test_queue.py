"""Batching, the bounds, and clients that are slow or leave."""

import gc
import socket
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from veilcap.documents.document import Part
from veilcap.serving import connections

MIB = 2**20


def test_waiting_requests_share_a_batch_and_each_gets_its_own_answer(serve, photos):
    server = serve()
    bodies = [*photos[:4], b"not a photo", *photos[4:]]
    alone = [server.post(body).json().get("caption") for body in bodies]
    held = server.hold(photos[0])
    waiting = [server.begin(body) for body in bodies]
    server.wait_for(10)
    server.valve.open.set()
    assert [server.answer(connection).json().get("caption") for connection in waiting] == alone
    assert server.answer(held).status_code == 200
    assert server.valve.batches[-2:] == [1, 8]


def test_a_full_queue_answers_503_and_recovers(serve, photos):
    server = serve(queue=3)
    photo, length = photos[1], f"Content-Length: {len(photos[1])}"
    held, waiting, arriving = (
        server.hold(photo),
        server.begin(photo),
        server.begin(photo[:9], length),
    )
    server.wait_for(3)
    # This client sends more than the system buffers before it reads, and asks for a close.
    eager = server.begin(bytes(30 * MIB), f"Content-Length: {30 * MIB}", "Connection: close")
    polite = server.begin(b"", length, "Expect: 100-continue")
    refusals = [server.answer(eager), server.answer(polite)]
    for refusal in (*refusals, server.post(photo), server.post(photo, "/v1/drpe")):
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
        assert "queue is full" in refusal.json()["error"]
    assert refusals[1].headers["Connection"] == "close"  # or its next request would be the body
    assert server.get("/healthz").json() == {"status": "ok"}
    server.valve.open.set()
    arriving.sendall(photo[9:])
    assert [server.answer(x).status_code for x in (held, waiting, arriving)] == [200] * 3
    assert server.post(photo).status_code == 200


def test_under_overload_every_request_gets_the_right_answer_or_503(serve, photos):
    server = serve(queue=4)
    expected = [server.post(photo).json()["caption"] for photo in photos] * 20
    held = server.hold(photos[0])
    with ThreadPoolExecutor(16) as pool:
        pending = pool.map(server.post, photos * 20)
        while not server.metric("veilcap_requests_total", route="/v1/captions", status="503"):
            time.sleep(0.01)
        server.valve.open.set()
        answers = list(pending)
    assert {answer.status_code for answer in answers} == {200, 503}
    for answer, caption in zip(answers, expected, strict=True):
        assert answer.status_code == 503 or answer.json()["caption"] == caption
    assert server.answer(held).status_code == 200
    server.wait_for(0)


def test_a_large_body_is_refused_before_it_ends(serve, photos):
    server = serve(upload_bytes=1000, linger=0.1)
    declared = server.begin(b"", "Content-Length: 1001")
    endless = server.begin((b"1f4\r\n" + bytes(500) + b"\r\n") * 3, "Transfer-Encoding: chunked")
    for connection in (declared, endless):
        refusal = server.answer(connection)
        assert (refusal.status_code, "1,000 bytes" in refusal.json()["error"]) == (413, True)
        assert connection.recv(1) == b""  # closed
    assert server.post(photos[0].ljust(1000, b"\0")).status_code == 200


def test_a_client_that_sends_all_before_it_reads_still_gets_its_413(serve):
    server = serve(upload_bytes=1000)
    assert server.answer(server.begin(bytes(30 * MIB))).status_code == 413


def test_a_stalled_upload_loses_its_place_but_a_steady_one_keeps_it(serve, photos):
    server, photo = serve(patience=0.3, slowest_rate=10), photos[0]
    steady = server.begin(photo[:400], f"Content-Length: {len(photo)}")  # this earns it 40 seconds
    stalled = server.begin(b"", "Content-Length: 100")
    assert server.answer(stalled).status_code == 408
    steady.sendall(photo[400:])
    assert server.answer(steady).status_code == 200
    server.wait_for(0)


def test_clients_that_leave_free_their_places_and_cost_no_work(serve, photos, caplog):
    server = serve()
    connections = [server.hold(photos[0]), server.begin(photos[1])]
    connections.append(server.begin(b"half", "Content-Length: 8"))
    server.wait_for(3)
    for connection in connections:
        connection.close()
    server.wait_for(0)
    server.valve.open.set()
    assert server.post(photos[2]).status_code == 200
    assert server.valve.batches == [1, 1]
    assert server.metric("veilcap_requests_total", route="/v1/captions", status="499") == 3
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_a_forced_stop_answers_503_and_logs_no_crash(serve, caplog):
    server = serve()
    arriving = server.begin(b"half", "Content-Length: 8")
    server.wait_for(1)
    server.stop(force=True)
    assert server.answer(arriving).json() == {"error": "the server is stopping"}
    assert "Traceback" not in caplog.text


@pytest.mark.parametrize("path", ["/v1/captions", "/v1/drpe"])
def test_no_upload_outlives_its_request(serve, photos, path):
    """The collector counts objects, not bytes, so an upload in a cycle could stay for long."""
    server, size = serve(), 8 * MIB
    good, bad = photos[0].ljust(size, b"\0"), bytes(size)
    gc.disable()
    tracemalloc.start()
    try:
        statuses = [server.answer(server.begin(x, path=path)).status_code for x in (good, bad)]
        server.hold(photos[0])
        abandoned = server.begin(good, path=path)
        abandoned.close()
        server.wait_for(1, "veilcap_requests_total", route=path, status="499")
        deadline = time.monotonic() + 30  # a thread may still be at work on the abandoned one
        while any(trace.size >= size for trace in tracemalloc.take_snapshot().traces):
            assert time.monotonic() < deadline, "an upload is still in memory"
            time.sleep(0.1)
    finally:
        tracemalloc.stop()
        gc.enable()
    assert statuses == [200, 422]


@pytest.mark.parametrize(("shared_pixels", "most"), [(96 * 96, 2), (96 * 96 - 1, 1)])
def test_large_photos_are_decoded_one_at_a_time(serve, photos, monkeypatch, shared_pixels, most):
    monkeypatch.setattr("veilcap.models.backends.hardware.cores", lambda: 2)
    meeting, read, together = (
        threading.Barrier(2, timeout=30 if most == 2 else 0.5),
        Part.pixels,
        [],
    )

    def watched(*args, **options):
        try:
            meeting.wait()
            together.append(2)
        except threading.BrokenBarrierError:
            together.append(1)
        return read(*args, **options)

    monkeypatch.setattr(Part, "pixels", watched)
    server = serve(shared_pixels=shared_pixels)
    for connection in [server.begin(photo) for photo in photos[:2]]:
        assert server.answer(connection).status_code == 200
    assert together == [most, most]


def test_a_header_that_never_ends_loses_its_connection(serve, photos, monkeypatch):
    monkeypatch.setattr(connections, "HEADER_SECONDS", 0.3)
    server = serve()
    at_work, kept = server.hold(photos[0]), server.begin(b"", path="/healthz")
    server.answer(kept)
    kept.sendall(b"GET / HT")
    with socket.create_connection(server.address, 60) as silent:
        assert silent.recv(1) == kept.recv(1) == b""
    server.valve.open.set()
    assert server.answer(at_work).status_code == 200
