"""The twins of the commands under `private`, called as a program would call them."""

import json
import shutil

import pytest

import veilcap
from veilcap import private


def captions_in(file):
    return [json.loads(line)["caption"] for line in file.read_text().splitlines()]


def test_init_cluster_and_serve(tmp_path, caplog):
    cluster, *keys = private.init_cluster(str(tmp_path))
    assert {cluster, *keys} == set(tmp_path.iterdir())
    assert "keep no copy" in caplog.text
    with pytest.raises(veilcap.VeilcapError, match="three times"):
        private.init_cluster(tmp_path / "other", servers="127.0.0.1:7001")
    with pytest.raises(veilcap.VeilcapError, match="is a client's key"):
        private.serve(str(tmp_path / "client.key"), cluster=str(cluster))


def test_caption_files(rig, plain, drawings, tmp_path):
    photo, output = next(drawings.glob("photos/test-*")), tmp_path / "out.jsonl"
    report = private.caption_files(photo, output, cluster=rig.file, format="jsonl")
    assert (report.written, report.errors) == (1, [])
    assert captions_in(output) == [plain.caption(photo)[0].caption]


def test_the_key_beside_the_cluster_file_is_never_replaced(rig, drawings, tmp_path):
    folder = shutil.copytree(rig.folder, tmp_path / "copy")
    photo, key = next(drawings.glob("photos/test-*")), folder / "client.key"
    with pytest.raises(veilcap.VeilcapError, match="is one of the inputs"):
        private.caption_files(photo, key, cluster=folder / "cluster.toml", overwrite=True)
    assert key.read_bytes() == (rig.folder / "client.key").read_bytes()


def test_demo(tiny_model, plain, drawings, tmp_path):
    photo, output = next(drawings.glob("photos/test-*")), tmp_path / "out.jsonl"
    assert private.demo(photo, output, model=tiny_model, format="jsonl").written == 1
    assert captions_in(output) == [plain.caption(photo)[0].caption]
