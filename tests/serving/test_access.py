import socket
from unittest.mock import Mock

import pytest

from veilcap import AgeKey
from veilcap.base.errors import VeilcapError
from veilcap.ciphers.age.sealed import seal
from veilcap.serving.access import read_token
from veilcap.serving.server import listen
from veilcap.storage.sources import Source

TOKEN = "a-token-long-enough"


@pytest.fixture(autouse=True)
def _no_token(monkeypatch):
    monkeypatch.delenv("VEILCAP_TOKEN", raising=False)


def test_the_token_guards_all_but_the_page_and_the_health_check(serve, photos):
    server = serve(token=TOKEN)
    for given in ("", "Bearer", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", TOKEN, "Bearer é"):
        headers = {"Authorization": given.encode()}
        refused = [server.post(photos[0], path, headers) for path in ("/v1/captions", "/v1/drpe")]
        refused += [
            server.get(x, headers=headers) for x in ("/v1/model", "/metrics", "/%761/model")
        ]
        for refusal in refused:
            assert (refusal.status_code, refusal.headers["WWW-Authenticate"]) == (401, "Bearer")
            assert TOKEN[:-1] not in refusal.text
    for path in ("/", "/page/main.js", "/docs", "/openapi.json", "/healthz"):
        assert server.get(path, headers={"Authorization": ""}).status_code == 200
    proxied = {"Authorization": f"bearer  {TOKEN}", "Host": "photos.example"}
    assert server.post(photos[0], headers=proxied).status_code == 200


def test_without_a_token_other_sites_are_refused(serve, photos):
    server = serve()
    for headers, status in [
        ({"Origin": server.url}, 200),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),  # through a tunnel
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": "https://site.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "site.example", "Origin": "http://site.example"}, 403),
        ({"Host": "127.0.0.1.site.example"}, 403),
        ({"Host": "localhost:80@site.example"}, 403),
    ]:
        response = server.post(photos[0], headers=headers)
        assert response.status_code == status, headers
        assert "Access-Control-Allow-Origin" not in response.headers


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0", "192.0.2.1"])
def test_other_addresses_need_a_token(cli, monkeypatch, host):
    monkeypatch.setattr(socket, "create_server", create_server := Mock())  # nothing listens
    result = cli("serve", "--host", host, "--model", "no-such-model")
    assert (result.code, "needs a token" in result.err, create_server.called) == (2, True, False)
    listen(host, 8000, has_token=True)
    create_server.assert_called_once()


@pytest.mark.parametrize("host", ["localhost", "::1", "[::1]"])
def test_every_name_of_loopback_works(serve, photos, host):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        if ":" in host:
            pytest.skip("this machine has no IPv6")
    assert serve(host=host).post(photos[0]).status_code == 200


def test_a_port_in_use_is_explained(cli):
    with socket.create_server(("127.0.0.1", 0)) as other:
        result = cli("serve", "--port", other.getsockname()[1], "--model", "no-such-model")
    assert (result.code, "already in use. Choose another --port" in result.err) == (2, True)


def test_a_token_comes_from_a_file_however_saved_or_from_the_environment(tmp_path, monkeypatch):
    assert read_token(None) is None
    monkeypatch.setenv("VEILCAP_TOKEN", TOKEN.upper())
    assert read_token(None) == TOKEN.upper()
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / "token").write_bytes(f"{TOKEN}\r\n".encode(encoding))
        assert read_token(tmp_path / "token") == TOKEN


@pytest.mark.parametrize("text", ["", "hunter2", "hunter2 hunter2 hunter2", "hunter2" * 3 + "é"])
def test_a_weak_token_is_refused_without_being_shown(monkeypatch, text):
    monkeypatch.setenv("VEILCAP_TOKEN", text)
    with pytest.raises(VeilcapError, match="VEILCAP_TOKEN: a token is") as refusal:
        read_token(None)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("header", ["Forwarded", "X-Forwarded-For", "X-Real-IP", "Via"])
def test_a_forwarded_request_needs_a_token(serve, photos, header):
    refusal = serve().post(photos[0], headers={header: "192.0.2.1"})
    assert (refusal.status_code, "a proxy forwarded" in refusal.text) == (403, True)
    assert serve(token=TOKEN).post(photos[0], headers={header: "192.0.2.1"}).status_code == 200


def test_a_proxy_that_adds_no_header_is_known_by_its_protocol(serve):
    server = serve()
    with socket.create_connection(server.address) as connection:
        connection.sendall(b"GET /v1/model HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        assert server.answer(connection).status_code == 403


def test_a_sealed_upload_gets_its_photos_caption_and_limits(serve, photos):
    key = AgeKey.generate()
    sealed = b"".join(seal(Source.holding("", photos[0]), key.public_keys))
    server = serve(key=key)
    assert server.post(sealed).json() == server.post(photos[0]).json()
    assert serve(key=key, pixels=9).post(sealed).status_code == 413
    twice = b"".join(seal(Source.holding("", sealed), key.public_keys))
    assert [server.post(twice).status_code, serve().post(sealed).status_code] == [422, 422]
