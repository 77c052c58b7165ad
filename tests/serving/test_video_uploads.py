from io import BytesIO

import numpy as np
from clips import difference, scene, scenes, write_clip, write_sound
from PIL import Image


def test_an_uploaded_video_is_captioned_by_its_most_typical_frame(serve, tmp_path):
    server, data = serve(), write_clip(tmp_path / "a.mkv", scenes(2, 4, 2, 2)).read_bytes()
    answer = server.post(data).json()
    assert answer.keys() - {"uncertain"} == {"caption", "confidence", "time"}
    assert 2 <= answer["time"] < 6
    preview = Image.open(BytesIO(server.post(data, "/v1/preview").content))
    assert difference(np.asarray(preview), scene(1)) < 15
    assert "is cut short" in server.post(data[: len(data) * 2 // 3]).json()["warning"]
    assert ".mov" in server.get("/v1/model").json()["suffixes"]


def test_a_video_that_is_too_long_or_has_no_picture_is_refused(serve, tmp_path):
    server = serve(pixels=2000)  # and so 49 of these frames
    assert server.post(write_clip(tmp_path / "a.mp4", scenes(1)).read_bytes()).status_code == 200
    assert server.post(write_clip(tmp_path / "a.mp4", scenes(3)).read_bytes()).status_code == 413
    silent = server.post(write_sound(tmp_path / "b.mp4").read_bytes())
    assert (silent.status_code, silent.json()["error"]) == (422, "the upload: has no picture")
