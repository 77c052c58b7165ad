import base64
import logging
from io import BytesIO
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

import veilcap
from veilcap.ciphers.drpe.lens import Lens


def picture(text):
    return np.asarray(Image.open(BytesIO(base64.b64decode(text))))


def test_captions_are_those_of_the_library(serve, photo_run, photos, key):
    server, expected = serve(key=key), veilcap.load(photo_run, precision="fp32").caption(photos)
    assert len({result.caption for result in expected}) > 2
    for photo, result in zip(photos, expected, strict=True):
        same = {"caption": result.caption, "confidence": pytest.approx(result.confidence, abs=1e-3)}
        assert server.post(photo).json() == same
        assert server.post(veilcap.encrypt(photo, key, size=32).to_bytes()).json() == same
    assert server.post(iter([photo[:50], photo[50:]])).json() == same  # chunked
    assert server.get("/v1/model").json()["accepts"] == ["photo", "ciphertext"]


def test_a_lens_stands_in_for_the_key(serve, photos, key):
    server = serve(key=Lens(key.masks(32, 32).spectral, key.id, key.transform))
    for photo in photos[:3]:
        answer = server.post(veilcap.encrypt(photo, key, size=32).to_bytes()).json()
        assert answer["caption"] == server.post(photo).json()["caption"]
    assert server.post(veilcap.encrypt(photo, key, size=16).to_bytes()).status_code == 422


def test_a_model_of_ciphertexts_needs_no_key(serve, cipher_run, photos, key):
    server, size = serve(cipher_run), veilcap.load(cipher_run)._engine.encoder.spec.settings.size
    ciphertext = veilcap.encrypt(photos[0], key, size=size)
    (expected,) = veilcap.load(cipher_run, precision="fp32").caption(ciphertext)
    assert server.post(ciphertext.to_bytes()).json()["caption"] == expected.caption
    assert "reads only ciphertexts" in server.post(photos[0]).json()["error"]
    assert server.get("/v1/model").json()["accepts"] == ["ciphertext"]
    assert server.post(photos[0], "/v1/drpe").json()["result"] is None


def test_bad_input_gets_its_cause(serve, photos, key):
    server, keyless = serve(key=key, pixels=10_000), serve()
    ciphertext, large = veilcap.encrypt(photos[0], key, size=32).to_bytes(), BytesIO()
    Image.new("1", (101, 100)).save(large, "PNG")
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    for response, status, cause in [
        (server.post(b""), 422, "the file is empty"),
        (server.post(b"SECRET words"), 422, "no format that veilcap reads"),
        (server.post(photos[0][:200]), 422, "truncated"),
        (server.post(ciphertext[:-1]), 422, "truncated"),
        (server.post(ciphertext[:-1] + b"x"), 422, "checksum"),
        (
            server.post(veilcap.encrypt(photos[0], veilcap.Key.generate()).to_bytes()),
            422,
            "with another key",
        ),
        (keyless.post(ciphertext), 422, "this server has no key"),
        (server.post(large.getvalue()), 413, "10,100 pixels"),
        (server.post(large.getvalue(), "/v1/drpe"), 413, "10,100 pixels"),
        (server.post(photos[0], headers=form), 415, "--data-binary"),
        (server.post(photos[0], attention="SECRET"), 422, "attention:"),
        (server.post(photos[0], "/v1/drpe", pixel_loss=2), 422, "pixel_loss:"),
        (server.post(photos[0], "/v1/drpe", noise="nan"), 422, "noise"),
        (server.post(ciphertext, "/v1/drpe"), 422, "is a ciphertext already"),
        (server.post(photos[0], "/SECRET"), 404, "Not Found"),
        (server.get("/v1/captions"), 405, "Not Allowed"),
        (server.get("/page/%2e%2e/app.py"), 404, "Not Found"),
    ]:
        assert (response.status_code, cause in response.json()["error"]) == (status, True), cause
        assert "SECRET" not in response.text
    assert server.post(photos[0]).status_code == 200


def test_attention_has_a_grid_for_each_word(serve, attention_run, photos):
    server, blind = serve(attention_run), serve()
    answer = server.post(photos[0], attention=True).json()
    assert " ".join(look["word"] for look in answer["attention"]) == answer["caption"].lower()
    weights = np.array([look["weights"] for look in answer["attention"]])
    assert weights.shape[1] == weights.shape[2] > 1
    assert weights.sum((1, 2)) == pytest.approx(1, abs=0.01)
    assert set(server.post(photos[0]).json()) == {"caption", "confidence"}
    assert set(blind.post(photos[0], attention=True).json()) == {"caption", "confidence"}


def test_captions_stand_where_attention_cannot_be_loaded(serve, photos, monkeypatch, caplog):
    failure = Mock(side_effect=veilcap.VeilcapError("/private/folder: is missing"))
    monkeypatch.setattr("veilcap.models.encoder_decoder.model.EncoderDecoderEngine._trace", failure)
    answer = serve().post(photos[0], attention=True).json()
    assert set(answer) == {"caption", "confidence", "attention_failed"}
    assert "/private/folder" in caplog.text


def test_the_demonstration_follows_the_damage(serve, photos):
    server = serve()

    def show(**damage):
        return server.post(photos[0], "/v1/drpe", **damage).json()

    clean, noisy, lossy, lossier = (
        show(),
        show(noise=1),
        show(pixel_loss=0.25),
        show(pixel_loss=0.5),
    )
    original = Image.open(BytesIO(photos[0])).resize((256, 256), Image.Resampling.BILINEAR)
    assert (picture(clean["decrypted"]) == original).all()
    assert clean["result"]["caption"] == server.post(photos[0]).json()["caption"]
    assert clean["psnr"] is None
    assert lossy["psnr"] > lossier["psnr"]
    lost, more_lost = (~picture(x["amplitude"]).any(2) for x in (lossy, lossier))
    assert (lost.mean(), more_lost.mean()) == pytest.approx((0.25, 0.5), abs=0.002)
    assert more_lost[lost].all()
    gain = picture(noisy["amplitude"]).mean() / picture(clean["amplitude"]).mean()
    assert gain == pytest.approx(1.5, abs=0.15)
    assert np.abs(picture(noisy["phase"]).astype(int) - picture(clean["phase"])).mean() < 0.1
    assert picture(clean["phase"]).std() == pytest.approx(255 / 12**0.5, rel=0.02)  # uniform
    assert serve().post(photos[0], "/v1/drpe").json()["phase"] != clean["phase"]  # another key


def test_metrics_count_requests_under_fixed_labels(serve, photos):
    server = serve()
    for body in (photos[0], photos[1], b"bad"):
        server.post(body)
    for path in ("/secret-1.jpg", "/v1/secret-2.jpg"):
        server.get(path)
    assert server.metric("veilcap_requests_total", route="/v1/captions", status="200") == 2
    assert server.metric("veilcap_requests_total", route="/v1/captions", status="422") == 1
    assert server.metric("veilcap_requests_total", route="other", status="404") == 2
    assert server.metric("veilcap_request_seconds_count", route="/v1/captions") == 2
    assert server.metric("veilcap_batch_size_sum") == 2
    assert server.metric("veilcap_queue_limit") == 64
    assert "secret" not in server.get("/metrics").text


def test_the_description_is_whole_and_needs_no_other_site(serve):
    server = serve(token="a-token-long-enough")
    api, page = server.get("/openapi.json").json(), server.get("/docs")
    post = api["paths"]["/v1/captions"]["post"]
    assert "application/octet-stream" in post["requestBody"]["content"]
    assert set(post["responses"]) == {"200", "401", "408", "413", "415", "422", "502", "503"}
    assert list(post["security"][0]) == list(api["components"]["securitySchemes"])
    assert all(name in page.text for name in [*api["paths"], "pixel_loss", "confidence"])
    assert "//" not in page.text.replace(server.url, "")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]


def test_a_fault_spares_its_batch_and_keeps_the_upload_out_of_the_log(serve, photos, caplog):
    server, grey = serve(), BytesIO()
    Image.linear_gradient("L").save(grey, "PNG")
    held, encoder, secret = server.hold(photos[0]), server.engine.encoder, "what the photo shows"

    def fussy(inputs):
        inputs = list(inputs)
        if any((planes == planes[0]).all() for planes in inputs):
            raise RuntimeError(secret)
        return encoder(inputs)

    fussy.batch_size, server.engine.encoder = encoder.batch_size, fussy
    waiting = [server.begin(body) for body in (photos[1], grey.getvalue(), photos[2])]
    server.wait_for(4)
    with caplog.at_level(logging.DEBUG):
        server.valve.open.set()
        answers = [server.answer(connection) for connection in (held, *waiting)]
    assert [answer.status_code for answer in answers] == [200, 200, 500, 200]
    assert "RuntimeError" in caplog.text
    assert secret not in caplog.text + answers[2].text


def test_a_hub_model_is_served_like_any_other(serve, photos, tiny_vlm):
    [expected] = veilcap.load(tiny_vlm, device="cpu", precision="fp32").caption(photos[0])
    answer = serve(tiny_vlm).post(photos[0], attention=True).json()
    assert (answer["caption"], "attention" in answer) == (expected.caption, False)
