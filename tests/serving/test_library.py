"""The library's routes."""

from datetime import datetime, timedelta
from io import BytesIO

import pytest
from browsing import TOKEN
from PIL import Image

from veilcap import Key
from veilcap.serving import tickets
from veilcap.serving.draft_keys import draft_keys
from veilcap.serving.library import views

VIEW = "0123456789abcdef" * 2
ROUTES = [
    ("GET", "/v1/library", None),
    ("POST", "/v1/library/search", {"query": "red"}),
    ("POST", "/v1/library/timeline", {}),
    ("GET", "/v1/library/folders", None),
    ("PUT", f"/v1/library/views/{VIEW}", {"query": "red"}),
    ("GET", f"/v1/library/views/{VIEW}", None),
    ("GET", "/v1/library/1", None),
    ("GET", "/v1/library/1/parts", None),
    ("GET", "/v1/library/1/original", None),
    ("POST", "/v1/library/1/link", None),
    ("GET", "/v1/library/1/history", None),
    ("GET", "/v1/library/1/thumbnail", None),
    ("GET", "/v1/library/1/picture", None),
    ("PUT", "/v1/library/1/caption", {"caption": "Mine"}),
]


def files(server, **question):
    answer = server.client.post("/v1/library/search", json=question).raise_for_status().json()
    return [entry["file"] for entry in answer["entries"]]


def test_only_the_tokens_holder_gets_anything_and_nothing_may_be_kept(library_server):
    described = library_server.get("/openapi.json").json()["paths"]
    paths = {x.format(id=1, name=VIEW) for x in described if "library" in x}
    assert paths == {x for _, x, _ in ROUTES}
    for method, path, body in ROUTES:
        wrong = {"Authorization": "Bearer another"}
        assert (
            library_server.client.request(method, path, json=body, headers=wrong).status_code == 401
        )
        assert not library_server.index.entry(1).edited
        answer = library_server.client.request(method, path, json=body)
        assert (answer.status_code, answer.headers["cache-control"]) == (200, "no-store")
    assert library_server.index.entry(1).caption == "Mine"
    assert "red" not in library_server.get("/metrics").text.split()
    assert library_server.metric("veilcap_requests_total", route="other", status="401") == 0


def test_pictures_come_decrypted(library_server, photos):
    [hit] = [x for x in library_server.index.browse()[0] if x.file.startswith("b.png")]
    original = Image.open(BytesIO(photos[1])).convert("RGB").resize((1, 1)).getpixel((0, 0))
    for size in ("thumbnail", "picture"):
        sent = Image.open(BytesIO(library_server.get(f"/v1/library/{hit.id}/{size}").content))
        assert sent.resize((1, 1)).getpixel((0, 0)) == pytest.approx(original, abs=4)


def test_searching_listing_and_correcting(library_server):
    everything = files(library_server)
    assert files(library_server, offset=1, limit=2) == everything[1:3]
    assert files(library_server, folder="trip") == everything[3:]
    assert files(library_server, query='zebra" OR *') == []
    library_server.client.put("/v1/library/2/caption", json={"caption": "A zebra"})
    assert files(library_server, query="zebras") == [library_server.index.entry(2).file]
    assert len(files(library_server, like=2)) == 3
    entry = library_server.client.put("/v1/library/2/caption", json={"caption": None}).json()
    assert (entry["caption"], entry["edited"]) == (entry["model_caption"], False)


def test_a_correction_can_say_what_it_replaces(library_server):
    def put(**body):
        return library_server.client.put("/v1/library/2/caption", json=body).status_code

    content = library_server.get("/v1/library/2").json()["content"]
    assert put(caption="First", expected=None, content=content) == 200
    assert put(caption="Stale", expected=None) == put(caption=None, expected="Other") == 409
    assert put(caption="Lost", content=library_server.get("/v1/library/1").json()["content"]) == 404
    assert put(caption="First", expected=None) == 200  # the same request, again
    assert put(caption="Second", expected="First") == put(caption="Third") == 200
    assert put(caption="", expected="Third") == put(caption="", expected="Third") == 200
    versions = library_server.get("/v1/library/2/history").json()["versions"]
    assert [version["caption"] for version in versions] == ["Third", "Second", "First"]
    assert datetime.fromisoformat(versions[0]["replaced"]).utcoffset() == timedelta(0)
    for route in ("/v1/library/{id}", "/v1/library/{id}/history"):
        assert library_server.metric("veilcap_requests_total", route=route, status="200") > 0


def test_bad_requests_name_their_cause(library_server):
    for body, cause in (
        ({"after": "May"}, "after: expected a date"),
        ({"query": "a", "like": 1}, "not both"),
        ({"limit": 0}, "limit:"),
        ({"querry": "secret"}, "querry:"),
    ):
        answer = library_server.client.post("/v1/library/search", json=body)
        assert (answer.status_code, cause in answer.json()["error"]) == (422, True)
        assert "secret" not in answer.text
    for id in (0, 99, 2**70):
        for route in ("", "/thumbnail", "/history"):
            assert library_server.get(f"/v1/library/{id}{route}").status_code == 404


def test_the_views_that_were_used_last_are_kept(library_server, monkeypatch):
    monkeypatch.setattr(views, "MOST_VIEWS", 2)
    first, second, third = (f"/v1/library/views/{digit * 32}" for digit in "abc")
    for path in (first, second):
        library_server.client.put(path, json={"query": path})
    assert library_server.get(first).json() == {"query": first}
    library_server.client.put(third, json={})
    assert [library_server.get(x).status_code for x in (first, second, third)] == [200, 404, 200]
    assert library_server.client.put("/v1/library/views/zebra", json={}).status_code == 422


def test_a_ticket_ends_and_cannot_prolong_itself(serve, monkeypatch):
    server = serve(token=TOKEN)

    def session(credential):
        return server.post(b"", "/v1/session", {"Authorization": f"Bearer {credential}"})

    ticket = session(TOKEN).json()["ticket"]
    monkeypatch.setattr(tickets, "LIFETIME", -1)
    assert session(ticket).json()["ticket"] == ticket
    for refused in (session(TOKEN).json()["ticket"], f"9{ticket}", "x.y"):
        assert session(refused).status_code == 401


def test_the_reference_says_where_the_token_is(serve):
    assert "the part after <code>?token=" in serve(token=TOKEN).get("/docs").text
    assert "VEILCAP_TOKEN" not in serve().get("/docs").text


def test_draft_keys_last_as_long_as_the_secret_that_they_come_from(empty_cache, key):
    assert draft_keys(key, None) == draft_keys(key, TOKEN)[:1] != draft_keys(Key.generate(), None)
    assert draft_keys(None, TOKEN) == draft_keys(key, TOKEN)[1:] != draft_keys(None, TOKEN * 2)
    assert not list(empty_cache.rglob("draft-secret"))
    assert draft_keys(None, None) == draft_keys(None, None) == draft_keys(key, None)[1:]
    assert (empty_cache / "serve" / "draft-secret").stat().st_mode & 0o077 == 0


def test_a_server_starts_without_a_cache_and_says_what_that_costs(empty_cache, caplog):
    empty_cache.write_text("a file, where the folder would be")
    assert draft_keys(None, None) != draft_keys(None, None)
    assert "will not outlive a restart" in caplog.text


def test_curl_is_told_what_to_send(serve, photos):
    server, form = serve(), {"Content-Type": "application/x-www-form-urlencoded"}
    assert f"curl --data-binary @photo.jpg {server.url}/v1/captions" in server.get("/docs").text
    assert server.post(photos[0], headers=form).status_code == 200
    stripped = photos[0].translate(None, b"\0\r\n")  # by `curl -d`
    assert "--data-binary" in server.post(stripped, headers=form).json()["error"]
