import io
import logging
import os
from pathlib import Path

import pytest

from veilcap.base.errors import VeilcapError
from veilcap.media.formats import PHOTO_SUFFIXES
from veilcap.storage.finding import gather_inputs

pytestmark = pytest.mark.usefixtures("desk")


def names(*inputs, listing=None):
    sources = gather_inputs([*map(Path, inputs)], listing and Path(listing), PHOTO_SUFFIXES)
    return [source.name for source in sources]


def test_other_kinds_are_counted_and_litter_is_not(caplog):
    for name in ["a.txt", "b.TXT", "c.mov", "._one.png", "Thumbs.db"]:
        Path("photos", name).touch()
    with caplog.at_level(logging.INFO, "veilcap"):
        assert names("photos") == ["one.png", "trip/two.jpg"]
    assert caplog.messages == ["photos: passed over files of other kinds: 2 .txt, 1 .mov"]


def test_linked_folders_are_followed_but_loops_are_not():
    Path("album").mkdir()
    Path("album/holiday").symlink_to("../photos/trip")
    Path("album/up").symlink_to("..")
    Path("album/itself").symlink_to("itself")
    Path("photos/trip/back").symlink_to("../../album")
    assert names("album") == ["holiday/two.jpg"]


def test_a_folder_is_listed_once_and_by_its_own_name():
    Path("photos/alias").symlink_to("trip")
    Path("photos/trip/home").symlink_to("..")
    assert names("photos") == ["one.png", "trip/two.jpg"]


def test_a_folder_that_cannot_be_listed_is_a_failed_input(cli, monkeypatch):
    scandir = os.scandir

    def deny(path):  # modes do not stop root, who runs many test machines
        if Path(path).name == "trip":
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", deny)
    result = cli("encrypt", "photos", "--key", "my.key", "-o", "vault", "--size", 4)
    assert result.code == 1
    assert "error: trip: cannot be read" in result.err


@pytest.mark.parametrize(
    "text",
    [
        "photos/one.png\nphotos/trip/two.jpg",
        "\ufeffphotos/one.png\r\n\r\nphotos/trip/two.jpg\r\n",
        '"photos/one.png" \r\t./photos/trip/two.jpg\r  \r',
    ],
)
def test_a_list_is_read_as_people_save_it(text):
    Path("list").write_bytes(text.encode())
    assert names(listing="list") == ["photos/one.png", "photos/trip/two.jpg"]


def test_a_list_on_standard_input_adds_to_the_arguments(desk, monkeypatch):
    Path(" odd.png").touch()
    text = f"{desk}/photos/one.png\nphotos/trip\n../outside.png\n odd.png\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert names("a.png", listing="-") == ["a.png", "one.png", "two.jpg", "outside.png", " odd.png"]


@pytest.mark.parametrize(
    ("data", "message"), [("one.png".encode("utf-16"), "UTF-8"), (b"\n", "no input found")]
)
def test_an_unusable_list_is_named(data, message):
    Path("list").write_bytes(data)
    with pytest.raises(VeilcapError, match=f"list: .*{message}"):
        names(listing="list")
