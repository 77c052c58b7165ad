"""People's words in each format: ExifTool writes them, and reads what a sidecar would repeat."""

import json

import numpy as np
import pytest
from tagged import box, exiftool, photo

from veilcap.media.metadata import OwnWords, find_own_words, read_metadata
from veilcap.storage.sources import Source

CANON = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
FIELDS = {
    "XMP": ["XMP-dc:Description=Łódź", "XMP-dc:Subject=quay", "XMP-dc:Subject=été"],
    "EXIF": ["EXIF:ImageDescription=Łódź", "EXIF:XPKeywords=quay;été"],
    "comment": ["EXIF:UserComment=Łódź", "EXIF:XPKeywords=quay;été"],
    "IPTC": ["IPTC:CodedCharacterSet=UTF8", "IPTC:Caption-Abstract=Łódź"],
}
FIELDS["IPTC"] += ["IPTC:Keywords=quay", "IPTC:Keywords=été"]
CASES = [(x, "XMP") for x in ("gif", "jp2")]
CASES += [(x, y) for x in ("heic", "avif", "jxl", "webp") for y in ("XMP", "EXIF")]
CASES += [(x, y) for x in ("jpg", "png", "tif", "dng") for y in FIELDS]


def own_words(data):
    return find_own_words(Source.holding("a", data))


def assert_found(data, folder):
    words = own_words(data)
    (folder / "a.xmp").write_bytes(words.xmp)
    [found] = json.loads(exiftool("-json", folder / "a.xmp"))
    assert words.has_description
    assert (found["ImageDescription"], found["Subject"]) == ("Łódź", ["quay", "été"])


@pytest.mark.parametrize(("suffix", "kind"), CASES)
def test_words_are_found_in_each_format(tmp_path, suffix, kind):
    assert_found(photo(tmp_path, suffix, FIELDS[kind]), tmp_path)


@pytest.mark.parametrize(("kind", "name"), [("XMP", b"xml "), ("EXIF", b"Exif")])
def test_words_in_a_compressed_box(tmp_path, kind, name):
    plain = photo(tmp_path, "jxl", FIELDS[kind])
    start = plain.index(name) - 4
    end = start + int.from_bytes(plain[start : start + 4])
    packed = pytest.importorskip("imagecodecs").brotli_encode(plain[start + 8 : end])
    assert_found(plain[:start] + box(b"brob", name + packed) + plain[end:], tmp_path)


def test_words_in_raw_files_that_are_not_quite_tiffs(tmp_path):
    data = photo(tmp_path, "dng", [*FIELDS["EXIF"], "DateTimeOriginal=1998:04:05 06:07:08"])
    canon = box(b"ftyp", b"crx \0\0\0\1") + box(b"moov", box(b"uuid", CANON + box(b"CMT1", data)))
    for raw in (b"IIRO" + data[4:], b"IIU\0" + data[4:], canon):
        assert_found(raw, tmp_path)
        assert read_metadata(Source.holding("a", raw)).taken == "1998-04-05T06:07:08"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_damaged_metadata_fails_no_photo(tmp_path, suffix):
    assert own_words(photo(tmp_path, suffix, ["all="])) == OwnWords()
    data = np.frombuffer(photo(tmp_path, suffix, sum(FIELDS.values(), [])), np.uint8)  # noqa: RUF017
    random = np.random.default_rng(0)
    described = 0
    for _ in range(100):
        damaged = data.copy()
        damaged[random.integers(0, min(len(data), 1500), 4)] = random.integers(0, 256, 4)
        described += own_words(damaged.tobytes()).has_description
    assert described  # the damage has spared some


def repeated(folder, suffix, fields):
    (folder / "a.xmp").write_bytes(own_words(photo(folder, suffix, fields)).xmp)
    return json.loads(exiftool("-json", folder / "a.xmp"))[0]


def test_each_iptc_field_goes_where_exiftool_puts_it(tmp_path):
    names = {
        "SupplementalCategories": "SupplementalCategories",
        "Writer-Editor": "CaptionWriter",
        "Category": "Category",
        "By-lineTitle": "AuthorsPosition",
        "Country-PrimaryLocationCode": "CountryCode",
        "OriginalTransmissionReference": "TransmissionReference",
    }
    found = repeated(tmp_path, "jpg", [f"IPTC:{name}={name[:3]}" for name in names])
    assert [found[name] for name in names.values()] == [name[:3] for name in names]


@pytest.mark.parametrize("suffix", ["jpg", "png", "gif"])
def test_a_persons_comment_is_repeated(tmp_path, suffix):
    assert repeated(tmp_path, suffix, ["Comment=Łódź"])["ImageDescription"] == "Łódź"
    found = repeated(tmp_path, suffix, ["Comment=Łódź", "XMP:Description=Quay"])
    assert (found["ImageDescription"], found["UserComment"]) == ("Quay", "Łódź")


def test_a_subject_and_comments_are_all_repeated(tmp_path):
    found = repeated(tmp_path, "jpg", ["XPSubject=Łódź", "XPComment=one", "Comment=two"])
    assert (found["ImageDescription"], found["UserComment"]) == ("Łódź", "one\ntwo")


@pytest.mark.parametrize(
    "field",
    [
        "Comment=CREATOR: gd-jpeg v1.0 (using IJG JPEG v62), quality = 90",
        "Comment=Created with GIMP",
        "Comment=Lavc58.54.100",
        "EXIF:ImageDescription=OLYMPUS DIGITAL CAMERA   ",
    ],
)
def test_a_stock_comment_is_nobodys_words(tmp_path, field):
    assert own_words(photo(tmp_path, "jpg", [field])) == OwnWords()
