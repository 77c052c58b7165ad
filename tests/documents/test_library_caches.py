"""Photo programs keep previews beside their originals."""

import pytest

from veilcap.storage.finding import find_sources

LIBRARY = "Photos Library.photoslibrary"
ORIGINALS = [
    f"{LIBRARY}/originals/A/a.jpg",
    f"{LIBRARY}/scopes/cloudsharing/data/1/b.jpg",
    "iPhoto Library.photolibrary/Masters/2012/Previews/c.jpg",
    "resources/derivatives/d.jpg",
]
CACHES = [
    f"{LIBRARY}/resources/derivatives/masters/A/a_4_5005_c.jpg",
    f"{LIBRARY}/scopes/cloudsharing/resources/derivatives/b.jpg",
    "iPhoto Library.photolibrary/Thumbnails/2012/c.jpg",
]


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_only_a_librarys_originals_are_inputs(tmp_path, scheme):
    for name in ORIGINALS + CACHES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()

    def names(folder, **options):
        found = find_sources([f"{scheme}{tmp_path / folder}"], frozenset({".jpg"}), **options)
        return sorted(source.name for source in found)

    assert names("") == sorted(ORIGINALS)
    assert names(LIBRARY) == ["originals/A/a.jpg", "scopes/cloudsharing/data/1/b.jpg"]
    assert names(f"{LIBRARY}/resources") == ["derivatives/masters/A/a_4_5005_c.jpg"]
    assert names("", takes_hidden=True) == sorted(ORIGINALS + CACHES)  # `encrypt` misses nothing
