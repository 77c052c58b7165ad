import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as coco

import veilcap
from veilcap.ciphers import cipher_for, load_key
from veilcap.datasets.regions import RegionFile
from veilcap.media.decoding import as_pixels, as_planes
from veilcap.models.description import EncoderSettings, InputSettings
from veilcap.models.encoder_decoder.encoder import Encoder
from veilcap.steps.experiment import Reader
from veilcap.steps.pipeline import InputPipeline
from veilcap.storage.sources import Source

ONE = Source("one.png", Path("photos/one.png"))  # 12 high and 20 wide
BOX = np.zeros((12, 20), bool)
BOX[2:7, 3:11] = True


def regions(content):
    Path("regions").write_text(content if isinstance(content, str) else json.dumps(content))
    return RegionFile("regions")


def annotated(*annotations, **image):
    image = {"id": 7, "file_name": "one.png", "width": 20, "height": 12} | image
    return {"images": [image], "annotations": [{"image_id": 7} | x for x in annotations]}


@pytest.mark.parametrize(
    "content",
    [
        "file,x,y,width,height\none.png,3,2,8,5\n",
        "\ufeffFile; X1; Y1; X2; Y2\r\nphotos/one.png;3,4;2;10,2;7\r\n;;;;\r\n",
        "filename,width,height,class,xmin,ymin,xmax,ymax\none.png,20,12,face,3,2,11,7\n",
        "file\tmask\none.png\tmask.png\n",
        'sep=;\nFaces, by day\n\n"file";"x";"y";"w";"h"\n"one.png";3;2;8;5\n',
        annotated({"bbox": [3, 2, 8, 5], "segmentation": []}),
        annotated({"bbox": [0, 0, 1, 1], "segmentation": [[3, 2, 10, 2, 10, 6, 3, 6]]}),
        annotated({"segmentation": {"size": [12, 20], "counts": [38, *[5, 7] * 7, 5, 113]}}),
    ],
)
def test_each_layout_gives_the_same_box(content, desk):
    Image.fromarray(BOX.astype(np.uint8)).save("mask.png")
    np.testing.assert_array_equal(regions(content).mask(ONE, (12, 20)), BOX)


@pytest.mark.parametrize("share", [0.02, 0.5, 0.98])
def test_compressed_runs_are_read_as_coco_writes_them(share, desk):
    mask = np.random.default_rng(0).random((12, 20)) < share
    runs = coco.encode(np.asfortranarray(mask))
    found = regions(annotated({"segmentation": runs | {"counts": runs["counts"].decode()}}))
    np.testing.assert_array_equal(found.mask(ONE, (12, 20)), mask)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file,x,y,w,h\nother.png,1,1,4,4", "one.png: is not listed in regions"),
        ("file,x,y,w,h\none.png,30,1,4,4", "lies outside the photo"),
        ("file,x,y,w,h\none.png,.1,.1,.4,.4", "Give them in pixels"),
        ("file,x,y,w,h\none.png,1,1,four,4", "regions, line 2: a box takes four numbers"),
        ("one.png,1,1,4,4", "headings file,x,y,width,height"),
        ("", "headings file,x,y,width,height"),
        (annotated({"bbox": [1, 1, 4, 4]}, width=12, height=20), "before it was turned"),
        (annotated({"caption": "a cat"}), "has no bbox"),
        ([], "not COCO's annotations"),
    ],
)
def test_nothing_is_left_in_the_clear_by_a_slip(content, message, desk):
    with pytest.raises(veilcap.VeilcapError, match=message):
        regions(content).mask(ONE, (12, 20))


@pytest.mark.parametrize(
    "mask",
    [np.where(BOX, np.arange(20) ** 2, 0).astype("u2"), np.dstack([0 * BOX, BOX]).astype("u1")],
)
def test_any_label_or_opacity_marks_a_region(mask, desk):
    Image.fromarray(mask).save("mask.png")
    np.testing.assert_array_equal(regions("file,mask\none.png,mask.png").mask(ONE, (12, 20)), BOX)


@pytest.mark.parametrize(
    ("row", "folder", "message"),
    [
        ("", "photos", "could be one.png or sub/one.png"),
        ("sub/one.png,9,9,2,2", "photos/sub", "both one.png and sub/one.png could be"),
    ],
)
def test_no_photo_gets_anothers_regions(row, folder, message, cli, desk):
    Path("photos/sub").mkdir()
    Image.new("RGB", (20, 12)).save("photos/sub/one.png")
    regions(f"file,x,y,w,h\none.png,3,2,8,5\n{row}")
    result = cli("encrypt", folder, "--key", "my.key", "--regions", "regions", "-o", "v")
    assert (result.code, message in result.err, Path("v").exists()) == (2, True, False)


def test_no_light_of_a_region_reaches_the_rest_of_a_smaller_copy(desk, pixels):
    mask = regions("file,x,y,w,h\none.png,3,2,8,5").mask(ONE, (7, 7))
    black, white = (as_pixels(np.where(BOX[..., None], np.uint8(x), pixels), 7) for x in (0, 255))
    np.testing.assert_array_equal(black[~mask], white[~mask])
    assert not mask.all()


@pytest.mark.parametrize("name", ["drpe", "chaos"])
def test_only_the_regions_are_encrypted_and_all_comes_back(name, cli, desk, pixels):
    table = "file,x,y,w,h\none.png,3,2,8,5\none.png,8,5,4,4\none.png,15,0,9,3\ntwo.jpg,,,,"
    mask = regions(table).mask(ONE, (12, 20))
    cli("keygen", "k", "--cipher", name)
    command = "encrypt", "photos", "--key", "k", "--size", "original", "-o", "v"
    assert "two.jpg: has no region" in cli(*command, "--regions", "regions").err
    cipher = cipher_for(load_key("k"))
    seen = cipher.as_picture(cipher.read(Source("", Path(f"v/one.png{cipher.suffix}"))))
    same = np.isclose(as_planes(seen)[:3], as_planes(pixels)).all(axis=0)
    np.testing.assert_array_equal(same, ~mask)
    assert "warning" not in cli("decrypt", "v", "--key", "k", "-o", "back").err
    np.testing.assert_array_equal(as_pixels("back/one.png.png"), pixels)
    assert "made with other regions" in cli(*command, "--resume").err


def test_the_second_format_opens(stored, key):
    pixels = (np.arange(5 * 7 * 3) * 2).astype(np.uint8).reshape(5, 7, 3)
    np.testing.assert_array_equal(veilcap.decrypt(stored / "regions-v2.drpe", key), pixels)
    assert veilcap.Ciphertext.load(stored / "regions-v2.drpe").regions.sum() == 9


@pytest.mark.parametrize("view", ["original", "horizontal", "perspective-0"])
def test_masking_hides_what_partial_encryption_does(view, desk, key):
    Image.new("RGB", (20, 12), "white").save(ONE.path)
    found = regions("file,x,y,w,h\none.png,3,2,8,5")
    masked = Reader(InputSettings(), 32, InputPipeline(regions=found)).read(ONE, "", view)
    expected = InputSettings(kind="ciphertext", key_id=key.id, partial=True)
    field = Reader(expected, 32, InputPipeline(key, regions=found)).read(ONE, "", view)
    hidden = field.imag.any(axis=0)
    assert 0.1 < hidden.mean() < 0.3
    assert np.mean(masked[hidden] < 255) > 0.97
    with pytest.raises(veilcap.VeilcapError, match="only regions were encrypted"):
        Reader(expected, 32, InputPipeline(key))


def test_the_first_stream_sees_what_is_clear_as_a_photo():
    settings = EncoderSettings(name="resnet10t", pretrained=False, two_streams=True, size=32)
    encoders = []
    for kind in ("photo", "ciphertext"):
        torch.manual_seed(0)
        encoders.append(Encoder(settings, kind))
    photo = torch.rand(2, 3, 32, 32)
    one, two = encoders[0](photo), encoders[1](torch.cat([photo, 0 * photo], dim=1))
    for single, double in zip(one, two, strict=True):
        real, imaginary = double.chunk(2, dim=-1)
        torch.testing.assert_close(real, single)
        torch.testing.assert_close(imaginary[0], imaginary[1])
