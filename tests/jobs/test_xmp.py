import json
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from programs import program

from veilcap.media.xmp import Packet

STORED = Path(__file__).parents[1] / "fixtures" / "xmp"
ALT, DESCRIPTION = "XMP-iptcCore:AltTextAccessibility", "XMP-dc:Description"
MARK = "XMP-veilcap:MadeWith"
ALIAS, RATING, KEYWORDS = "XMP-tiff:ImageDescription", "XMP-xmp:Rating", "XMP-dc:Subject"


def exiftool(*arguments):
    return subprocess.check_output([program("exiftool"), *map(str, arguments)], text=True)


def tags(*files):
    found = json.loads(exiftool("-json", "-G1", "-struct", "-xmp:all", "-warning", *files))
    return [{name: value for name, value in one.items() if name != "SourceFile"} for one in found]


@pytest.fixture
def xmp(caption, photos):
    return lambda *arguments: caption("--format", "xmp", *arguments)


@pytest.fixture
def said(caption, photos):
    return dict(line.split("\t") for line in caption("photos").out.splitlines())


def test_exiftool_reads_each_caption(xmp, said):
    before = Path("photos/a.png").read_bytes()
    assert xmp("photos").out == "Wrote 6 sidecars\n"
    found = tags(*(f"photos/{name}.xmp" for name in said))
    assert [one[ALT] for one in found] == [one[DESCRIPTION] for one in found] == [*said.values()]
    assert set(found[0]) == {ALT, DESCRIPTION, MARK}
    assert Path("photos/a.png").read_bytes() == before
    assert xmp("photos", "-o", "alt").out == "Wrote 6 sidecars into alt\n"
    assert Path("alt/trip/x/f.png.xmp").read_text() == Path("photos/trip/x/f.png.xmp").read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_all_else_in_a_sidecar_stays(xmp, said, encoding):
    files = Path("photos/a.png.xmp"), Path("photos/z.xmp")
    for file, sample in zip(files, ["attributes.xmp", "elements.xmp"], strict=True):
        file.write_text((STORED / sample).read_text(), encoding, newline="\r\n")
    files[0].chmod(0o640)
    attributes, elements = tags(STORED / "attributes.xmp", STORED / "elements.xmp")
    assert xmp("photos", "--overwrite").code == 0
    after = [{name: value for name, value in one.items() if name != MARK} for one in tags(*files)]
    assert after[0] == attributes | {ALT: said["a.png"], DESCRIPTION: said["a.png"]}
    assert after[1] == elements | {ALT: said["z.png"]}
    assert (elements[DESCRIPTION], elements[f"{ALT}-fr"]) == ("Our first day", "Une croix")
    assert "line one&#10;line two" in files[0].read_text()
    assert "<!-- checked -->" in files[1].read_text()
    assert files[0].stat().st_mode & 0o777 == 0o640
    assert not Path("photos/z.png.xmp").exists()


def test_alt_text_is_replaced_only_on_request_and_a_description_never(xmp, said):
    xmp("photos/z.png")
    exiftool("-overwrite_original", f"-{ALT}=Edited", f"-{DESCRIPTION}=Edited", "photos/z.png.xmp")
    exiftool(f"-{ALT}=Mine", f"-{DESCRIPTION}=Mine", "photos/a.png.xmp")
    result = xmp("photos")
    assert (result.code, result.out) == (1, "Wrote 4 sidecars; 2 failed\n")
    assert "has alt text already" in result.err
    assert xmp("photos", "--resume").out == "Wrote 0 sidecars; 6 already done\n"
    assert "beam was 3, and is 1" in xmp("photos/z.png", "--resume", "--beam", 1).err
    assert tags("photos/a.png.xmp")[0][ALT] == "Mine"
    assert xmp("photos", "--overwrite").code == 0
    mine, edited = tags("photos/a.png.xmp", "photos/z.png.xmp")
    assert (mine[ALT], mine[DESCRIPTION], edited[DESCRIPTION]) == (said["a.png"], "Mine", "Edited")


def test_a_stored_sidecar_is_known_as_ours(tmp_path):
    packet = Packet((STORED / "ours-v1.xmp").read_bytes(), "ours")
    assert packet.settings["model"] == "m"
    packet.describe("A <dog> & a ball " * 20 + "end", {})
    (tmp_path / "a.xmp").write_bytes(packet.to_bytes())
    [found] = tags(tmp_path / "a.xmp")
    assert found[DESCRIPTION].endswith("ball end")
    assert found[ALT] == "A <dog> & a ball " * 14 + "A <dog> & a…"


def test_a_short_name_that_two_photos_share_is_neithers(xmp):
    shutil.copy("photos/a.png", "photos/a.jpg")
    shutil.copy(STORED / "attributes.xmp", "photos/a.xmp")
    assert xmp("photos").out == "Wrote 7 sidecars\n"
    assert Path("photos/a.xmp").read_bytes() == (STORED / "attributes.xmp").read_bytes()
    shutil.copy("photos/a.png", "a.png")
    assert "would both be written" in xmp("photos", "a.png", "-o", "alt").err


def test_a_raw_files_sidecar_is_not_its_jpegs(xmp, bucket, s3):
    Path("photos/a.X3F").write_bytes(b"raw")
    shutil.copy(STORED / "attributes.xmp", "photos/a.xmp")
    for name in ("a.X3F", "a.xmp"):
        s3.pipe_file(f"{bucket}/photos/{name}", Path("photos", name).read_bytes())
    assert xmp("photos/a.png", "photos").code == xmp(f"{bucket}/photos/a.png").code == 0
    assert Path("photos/a.xmp").read_bytes() == (STORED / "attributes.xmp").read_bytes()
    assert s3.cat_file(f"{bucket}/photos/a.png.xmp") == Path("photos/a.png.xmp").read_bytes()


@pytest.mark.parametrize(
    "content",
    [
        (STORED / "elements.xmp").read_text()[:400],
        "<html/>",
        "<a>" * 5000 + "</a>" * 5000,
        '<?xml version="1.0" encoding="nonsense"?><a/>',
        '<!DOCTYPE a [<!ENTITY b "c">]>' + (STORED / "attributes.xmp").read_text(),
    ],
    ids=["cut", "other", "deep", "encoding", "entity"],
)
def test_an_unreadable_sidecar_is_named_and_left(xmp, content):
    Path("photos/a.png.xmp").write_text(content)
    result = xmp("photos", "--overwrite")
    assert (result.code, result.out) == (1, "Wrote 5 sidecars; 1 failed\n")
    assert "a.png.xmp: is not" in result.err
    assert Path("photos/a.png.xmp").read_text() == content


def test_sidecars_in_a_bucket(xmp, bucket, s3):
    shutil.copy(STORED / "attributes.xmp", "photos/z.xmp")
    s3.pipe_file(f"{bucket}/photos/z.xmp", Path("photos/z.xmp").read_bytes())
    xmp("photos")
    assert xmp(f"{bucket}/photos/a.png").code == 0
    assert xmp(f"{bucket}/photos", "--resume").out == "Wrote 5 sidecars; 1 already done\n"
    for file in Path("photos").rglob("*.xmp"):
        assert s3.cat_file(f"{bucket}/{file}") == file.read_bytes()


@given(st.text(st.characters(exclude_categories=["Cc", "Cs", "Cn"]), min_size=1, max_size=250))
def test_any_text_stays_text_and_rewriting_changes_nothing(text):
    def described(data):
        packet = Packet(data, "a.xmp")
        packet.describe(text, {"model": text})
        return packet.to_bytes()

    once = described(b"")
    assert Packet(once, "a.xmp").alt_text == text.strip()
    assert described(once) == once


def test_edited_alt_text_outlives_a_change_of_its_photo(xmp):
    xmp("photos/z.png")
    exiftool("-overwrite_original", f"-{ALT}=Edited", "photos/z.png.xmp")
    shutil.copy("photos/a.png", "photos/z.png")
    assert xmp("photos/z.png", "--resume").out == "Wrote 0 sidecars; 1 already done\n"


@pytest.mark.parametrize(
    ("photo", "tag"),
    [
        ("p.jpg", DESCRIPTION),
        ("p.webp", f"{DESCRIPTION}-de"),
        ("p.png", DESCRIPTION),
        ("p.tif", DESCRIPTION),
        ("p.jpg", "EXIF:ImageDescription"),
        ("p.jpg", "IPTC:Caption-Abstract"),
        ("p.jpg", "EXIF:UserComment"),
        ("p.jpg", "XMP-tiff:ImageDescription"),
        ("p.png", "PNG:Description"),
    ],
)
def test_a_description_in_the_photo_is_not_hidden(xmp, photo, tag):
    Image.open("photos/a.png").save(photo)
    xmp(photo)
    exiftool("-overwrite_original", f"-{tag}=Mine", photo)
    assert xmp(photo, "--resume").code == 0
    [found] = tags(f"{photo}.xmp")
    assert DESCRIPTION not in found
    assert [value for name, value in found.items() if name.startswith(ALIAS)] == ["Mine"]


@pytest.mark.parametrize("holder", ["a.png", "a.xmp", "A.PNG.XMP"])
@pytest.mark.parametrize("way", ["beside", "elsewhere", "sealed"])
def test_alt_text_anywhere_counts_as_existing(cli, xmp, age_key, holder, way):
    Path("photos/a.cr2").touch()
    exiftool("-overwrite_original", f"-{ALT}-en-US=Mine", f"photos/{holder}")
    cli("encrypt", "photos", "--key", age_key, "-o", "vault")
    command = {
        "beside": ["photos"],
        "elsewhere": ["photos", "-o", "alt"],
        "sealed": ["vault", "--key", age_key, "-o", "alt"],
    }[way]
    result = xmp(*command)
    assert (result.code, "Wrote 5 sidecars" in result.out) == (1, True)
    assert "has alt text already" in result.err
    assert "--overwrite" not in result.err
    assert xmp(*command).code == 1  # by now every photo has some
    assert "6 already done" in xmp(*command, "--resume").out
    assert "Wrote 6 sidecars" in xmp(*command, "--overwrite").out


def test_a_sidecar_in_another_case_is_the_one_to_add_to(xmp, said):
    for name in ("A.XMP", "z.png.XMP"):
        exiftool(f"-{DESCRIPTION}=Mine", f"photos/{name}")
    xmp("photos")
    found = tags("photos/A.XMP", "photos/z.png.XMP")
    assert [(x[ALT], x[DESCRIPTION]) for x in found] == [
        (said[x], "Mine") for x in ("a.png", "z.png")
    ]
    assert not [*Path("photos").glob("[az].png.xmp")]


def write(file, *fields):
    exiftool("-q", "-overwrite_original", *(f"-{field}" for field in fields), file)


@pytest.mark.parametrize("key", ["age_key", "key_file"])
@pytest.mark.parametrize("renamed", [False, True])
def test_nothing_readable_goes_beside_a_ciphertext_unasked(cli, xmp, request, key, renamed):
    key = request.getfixturevalue(key)
    cli("encrypt", "photos/a.png", "--key", key, "-o", "vault", "--visible-names")
    [sealed] = Path("vault").glob("a.png.*")
    if renamed:
        sealed.rename("vault/a.png")
    result = xmp("photos/z.png", "vault", "--key", key)
    assert (result.code, "Pass -o" in result.err) == (2, True)
    assert not [*Path().rglob("*.xmp")]
    assert xmp("vault", "--key", key, "-o", "vault").code == 0


@pytest.mark.parametrize("key", ["age_key", "key_file"])
def test_a_sidecar_is_named_for_the_decrypted_file(cli, xmp, request, key):
    arguments = "vault", "--key", request.getfixturevalue(key), "-o", "web"
    cli("encrypt", "photos/a.png", *arguments[1:3], "-o", "vault")
    cli("decrypt", *arguments)
    [photo] = Path("web").iterdir()
    assert xmp(*arguments).code == 0
    assert set(Path("web").iterdir()) == {photo, Path(f"{photo}.xmp")}


@pytest.mark.parametrize("folder", ["vault", "web"])
def test_a_sidecar_named_for_the_ciphertext_is_taken_over(cli, xmp, age_key, folder):
    cli(
        "encrypt",
        "photos/a.png",
        "photos/z.png",
        "--key",
        age_key,
        "-o",
        "vault",
        "--visible-names",
    )
    Path("web").mkdir()
    edited, rated = (Path(folder, f"{x}.png.age.xmp") for x in "az")
    (packet := Packet(b"", "a")).describe("An earlier caption", {})
    for file in (edited, rated):
        file.write_bytes(packet.to_bytes())
    write(edited, f"{ALT}=Mine")
    write(rated, f"{RATING}=4")
    before = edited.read_bytes()
    command = "vault", "--key", age_key, "-o", "web"
    assert f"{edited} has alt text already" in xmp(*command).err
    assert xmp(*command, "--resume").out == "Wrote 1 sidecar into web; 1 already done\n"
    first, second = tags("web/a.png.xmp", "web/z.png.xmp")
    assert (first[ALT], second[RATING], second[DESCRIPTION]) == ("Mine", 4, second[ALT])
    assert edited.read_bytes() == before


@pytest.mark.parametrize("twin", ["a.MOV", "a.AAE", "a.X3F"])
def test_a_shared_sidecars_words_are_copied_but_not_its_settings(xmp, said, twin):
    Path("photos", twin).touch()
    write("photos/a.xmp", f"{DESCRIPTION}=Mine", f"{RATING}=5", f"{KEYWORDS}=Łódź")
    write("photos/a.xmp", "XMP-crs:Exposure2012=2", "XMP-tiff:Orientation#=6")
    write("photos/a.png", f"{RATING}=1", f"{KEYWORDS}=quay", "XMP-exif:GPSLatitude=51")
    assert xmp("photos/a.png").code == 0
    [found] = tags("photos/a.png.xmp")
    assert {name: value for name, value in found.items() if "veilcap" not in name} == {
        ALT: said["a.png"],
        DESCRIPTION: "Mine",
        RATING: 5,
        KEYWORDS: ["Łódź", "quay"],
    }


@pytest.mark.parametrize("sample", ["attributes.xmp", "elements.xmp"])
@pytest.mark.parametrize("sealed", [False, True])
def test_a_sidecar_elsewhere_repeats_all_of_the_photos_own(cli, xmp, age_key, sample, sealed):
    shutil.copy(STORED / sample, "photos/a.xmp")
    cli("encrypt", "photos", "--key", age_key, "-o", "vault")
    inputs = ["vault/a.png", "--key", age_key] if sealed else ["photos/a.png"]
    assert xmp(*inputs, "-o", "alt", "--overwrite").code == 0
    before, after = tags("photos/a.xmp", "alt/a.png.xmp")
    for name in (ALT, "XMP-x:XMPToolkit", "XMP-rdf:About"):
        before.pop(name, None)
    assert before
    assert {name: after.get(name) for name in before} == before


def test_sealed_words_are_not_copied_beside_a_plain_photo(cli, xmp, age_key):
    write("a.xmp", f"{KEYWORDS}=confidential")
    cli("encrypt", "a.xmp", "--key", age_key, "-o", "photos", "--visible-names")
    assert xmp("photos/a.png", "--key", age_key).code == 0
    assert "confidential" not in Path("photos/a.png.xmp").read_text()


def test_copies_follow_the_photo_until_a_person_changes_them(xmp):
    write("photos/a.png", f"{RATING}=1", f"{KEYWORDS}=one", "XMP-dc:Title=one", "XMP-xmp:Label=one")
    xmp("photos/a.png")
    write("photos/a.png.xmp", "XMP-dc:Title=Mine", "XMP-xmp:Label=")
    write("photos/a.png", f"{RATING}=2", f"{KEYWORDS}=two", "XMP-dc:Title=two", "XMP-xmp:Label=two")
    assert xmp("photos/a.png", "--resume").out == "Wrote 1 sidecar\n"
    [found] = tags("photos/a.png.xmp")
    assert (found[RATING], found[KEYWORDS], found["XMP-dc:Title"]) == (2, ["two"], "Mine")
    assert "XMP-xmp:Label" not in found


def test_no_models_caption_replaces_a_published_correction(cli, xmp, photo_run):
    packet = Packet(b"", "a")
    packet.describe("Mine", {"edited": True})
    Path("photos/a.png.xmp").write_bytes(packet.to_bytes())
    cli("index", "photos/a.png", "-o", "x.db", "--model", photo_run, "--no-ocr")
    assert xmp("photos/a.png", "--resume").code == 0
    assert "holds a correction" in cli("publish", "x.db", "--format", "xmp", "--resume").err
    assert Path("photos/a.png.xmp").read_bytes() == packet.to_bytes()


def test_resuming_brings_in_what_another_sidecar_has_gained(xmp, said):
    Path("photos/a.MOV").touch()
    write("photos/a.png", f"{KEYWORDS}=quay")
    xmp("photos", "--no-videos")
    write("photos/a.xmp", f"{DESCRIPTION}=Mine", f"{RATING}=5", f"{KEYWORDS}=boat")
    assert xmp("photos", "--resume", "--no-videos").out == "Wrote 1 sidecar; 5 already done\n"
    [found] = tags("photos/a.png.xmp")
    assert (found[ALT], found[DESCRIPTION], found[RATING]) == (said["a.png"], "Mine", 5)
    assert found[KEYWORDS] == ["boat", "quay"]
    assert xmp("photos", "--resume", "--no-videos").out == "Wrote 0 sidecars; 6 already done\n"
