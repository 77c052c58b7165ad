"""The stubs that sync services leave in place of files."""

import plistlib

import pytest

from veilcap.storage.placeholders import is_placeholder, placeholder_of, stands_for
from veilcap.storage.places import is_missing
from veilcap.storage.sources import Source

STUBS = {
    ".a.jpg.icloud": plistlib.dumps({"NSURLNameKey": "a.jpg"}, fmt=plistlib.FMT_BINARY),
    "a.jpg.nextcloud": b" ",
    "a.jpg.cloud": b"",
    "a.jpg.rslsi": b"",
    "a.jpg.gdraw": b'{"doc_id": "1"}',
}
POINTERS = [
    b"version https://git-lfs.github.com/spec/v1\noid sha256:%b\nsize 9\n" % (64 * b"0"),
    b"/annex/objects/SHA256E-s9--%b.jpg\n" % (64 * b"0"),
]


@pytest.mark.parametrize(("name", "content"), [*STUBS.items(), *(("a.jpg", x) for x in POINTERS)])
def test_an_offloaded_file_is_not_missing(tmp_path, name, content):
    (stub := tmp_path / name).write_bytes(content)
    assert stands_for(Source(f"trip/{name}", stub)) == "trip/a.jpg"
    assert placeholder_of(tmp_path / "a.jpg") == stub
    assert [is_missing(str(tmp_path / x)) for x in ("a.jpg", "b.jpg")] == [False, True]


def test_nor_is_one_in_an_offloaded_folder(tmp_path):
    (tmp_path / "2024.cloudf").touch()
    assert not is_missing(str(tmp_path / "2024/may/a.jpg"))
    assert is_missing(str(tmp_path / "2025/may/a.jpg"))


@pytest.mark.parametrize("name", ["points.cloud", "Dockerfile.nextcloud", "a.icloud", ".icloud"])
def test_a_real_file_of_such_a_name_is_no_placeholder(tmp_path, name):
    (tmp_path / name).write_text("something that a person wrote, and wants to keep")
    assert not is_placeholder(Source(name, tmp_path / name))
