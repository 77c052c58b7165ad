"""Which sidecars a file has, and what counts once they and its name are read."""

import json
import os

import pytest
from PIL import ExifTags, Image
from tagged import xmp_packet

import veilcap
from veilcap.documents.document import Document
from veilcap.documents.finding import as_items
from veilcap.documents.sidecars import SidecarLister, final_metadata
from veilcap.media.metadata import Metadata
from veilcap.media.xmp import Packet
from veilcap.media.xmp.copies import copy_into
from veilcap.media.xmp.keywords import write_keywords
from veilcap.storage.sources import Source

NOON = 1563710400  # 2019-07-21T12:00:00 in universal time
LONG = "Screenshot_from_the_holiday_with_a_very_long_name"
PARIS = {"latitude": 48.8584, "longitude": 2.2945}


def put(path, taken=None, **options):
    (tags := Image.Exif()).get_ifd(ExifTags.IFD.Exif).update({36867: taken} if taken else {})
    path.parent.mkdir(exist_ok=True)
    Image.new("RGB", (8, 8)).save(path, exif=tags, **options)
    return path


def takeout(path, title="a.jpg", **fields):
    about = {"title": title, "photoTakenTime": {"timestamp": str(NOON)}, **fields}
    path.write_text(json.dumps(about))


def described(text):
    return xmp_packet(f"<dc:description>{text}</dc:description>")


def final(given, key=None):
    [item] = as_items(given, key)
    embedded = Document(item.name, item.content, key).metadata()
    return final_metadata(embedded, SidecarLister().of(item.content), item.name, key)


@pytest.mark.parametrize(
    ("name", "sidecar", "is_its_own"),
    [
        ("a.jpg", "a.jpg.xmp", True),
        ("a.JPG", "A.XMP", True),
        ("caf\u00e9.jpg", "cafe\u0301.jpg.xmp", True),
        ("a.jpg.age", "a.jpg.xmp.age", True),
        ("a.jpg", "a.png.xmp", False),
        ("a.jpg", "a.b.xmp", False),
        ("a.jpg", "a.json", True),
        ("a.jpg", "a.jpg.json", True),
        ("a.jpg", "a.jpg..json", True),
        ("a.jpg", "a.jpg.suppl.json", True),
        ("a.jpg.age", "a.jpg.supplemental-metadata.json.age", True),
        ("a(1).jpg", "a.jpg(1).json", True),
        ("a(1).jpg", "a.jpg.supplemental-meta(1).json", True),
        ("a(1).jpg", "a(1).jpg.json", True),
        ("a(1).jpg", "a.jpg.json", False),
        ("a.jpg", "a.jpg(1).json", False),
        ("a-bearbeitet(2).jpg", "a.jpg.supplemental-metadata(2).json", True),
        ("a.MP4", "a.HEIC.supplemental-metadata.json", True),
        ("a.jpg", "a.png.json", False),
        ("ab.jpg", "a.json", False),
        (f"{LONG[:47]}.jpg", f"{LONG[:46]}.json", True),
        (f"{LONG[:44]}.jpg", f"{LONG[:44]}.j.json", True),
        (f"{LONG[:47]}(1).jpg", f"{LONG[:46]}(1).json", True),
    ],
)
def test_the_names_of_sidecars(tmp_path, name, sidecar, is_its_own):
    (tmp_path / sidecar).touch()
    found = SidecarLister().of(Source(f"trip/{name}", tmp_path / name))
    assert found == [Source(f"trip/{sidecar}", tmp_path / sidecar)] * is_its_own


def test_a_folder_is_listed_once(tmp_path, monkeypatch):
    listed = []
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(folder) or ["b.xmp"])
    lister = SidecarLister()
    counts = [len(lister.of(Source(x, tmp_path / x))) for x in ("a.jpg", "b.jpg", "b.cr2")]
    assert (counts, listed) == ([0, 1, 1], [tmp_path])


def test_names_that_were_cut_alike_are_told_apart(tmp_path):
    takeout(tmp_path / f"{LONG[:46]}.json", f"{LONG}1.jpg", description="One")
    takeout(tmp_path / f"{LONG[:46]}(1).json", f"{LONG}2.jpg", description="Two")
    found = [final(put(tmp_path / f"{LONG}{number}.jpg")).description for number in (1, 2, 3)]
    assert found == ["One", "Two", None]


def test_a_sidecar_outranks_the_file_and_the_file_its_name(tmp_path):
    path = put(tmp_path / "IMG-20220121-WA0004.jpg")
    assert final(path) == Metadata(taken="2022-01-21", date_kind="named")
    put(path, "2021:03:04 10:00:00", xmp=xmp_packet("<dc:title>Quay</dc:title>"), comment="Old")
    assert final(path).taken == "2021-03-04T10:00:00"

    sidecar = path.with_suffix(".xmp")
    sidecar.write_bytes(xmp_packet("<xmp:CreateDate>2023</xmp:CreateDate>"))  # when it was scanned
    assert final(path).taken == "2021-03-04T10:00:00"
    date = "<photoshop:DateCreated>1987</photoshop:DateCreated>"
    sidecar.write_bytes(xmp_packet(f"{date}<dc:description>New</dc:description>"))
    assert final(path) == Metadata(description="New", title="Quay", taken="1987")


def test_takeout_gives_words_a_place_and_the_local_time(tmp_path):
    path, sidecar = put(tmp_path / "a.jpg"), tmp_path / "a.jpg.json"
    takeout(sidecar, description="Quay", people=[{"name": "Ola"}], geoData=PARIS)
    found = final(path)
    assert (found.description, found.people, found.title) == ("Quay", ("Ola",), None)
    assert (found.place, found.taken) == ("Paris, Île-de-France, France", "2019-07-21T14:00:00")

    takeout(sidecar, geoData={"latitude": 0.0, "longitude": 0.0})
    assert (final(path).place, final(path).taken) == (None, "2019-07-21T12:00:00")
    assert final(put(path, "2019:07:22 01:00:00")).taken == "2019-07-22T01:00:00"  # the same moment
    assert final(put(path, "2000:01:01 10:00:00")).taken == "2019-07-21T12:00:00"  # a wrong clock


def test_our_own_fields_count_only_once_they_are_edited(tmp_path):
    path, packet = put(tmp_path / "a.jpg", xmp=described("Now")), Packet(b"", "")
    copy_into(packet, [Packet(xmp_packet("<dc:title>Copied</dc:title>"), "").properties()])
    packet.describe("A cat", {})
    write_keywords(packet, ["cat"], None, None)
    (tmp_path / "a.jpg.xmp").write_bytes(packet.to_bytes())
    assert final(path) == Metadata(description="Now")
    edited = packet.to_bytes().replace(b"A cat", b"Tom").replace(b">Copied<", b">Mine<")
    (tmp_path / "a.jpg.xmp").write_bytes(edited)
    assert final(path) == Metadata(description="Tom", title="Mine")


@pytest.mark.parametrize(
    ("name", "content", "warns"),
    [
        ("a.xmp", b"<x:xmpmeta", True),
        ("a.json", b'{"photoTakenTime": ', True),
        ("a.json", b'{"photoTakenTime": [], "geoData": 1, "people": 2, "description": 3}', False),
        ("a.json", b'{"description": "Another program\'s"}', False),
    ],
)
def test_a_damaged_or_foreign_sidecar_fails_nothing(tmp_path, caplog, name, content, warns):
    (tmp_path / name).write_bytes(content)
    assert final(put(tmp_path / "a.jpg", xmp=described("Quay"))) == Metadata(description="Quay")
    assert (name in caplog.text) == warns


@pytest.mark.parametrize("visible_names", [False, True])
def test_sealed_sidecars(tmp_path, visible_names):
    photos, key = put(tmp_path / "photos/a.jpg").parent, veilcap.AgeKey.generate()
    (photos / "a.xmp").write_bytes(described("Quay"))
    takeout(photos / "a.jpg.supplemental-metadata.json")
    veilcap.encrypt_files(photos, tmp_path / "vault", key=key, visible_names=visible_names)
    one = tmp_path / "vault" / ("a.jpg.age" if visible_names else "a.jpg")
    for given in (tmp_path / "vault", one):
        found = final(given, key)
        assert (found.description, found.taken) == ("Quay", "2019-07-21T12:00:00")
