import shutil
from types import SimpleNamespace

import pytest

import veilcap
from veilcap.base.files import require_space
from veilcap.base.wording import counted


def test_words_agree_with_their_number():
    assert [counted(n, "file") for n in (0, 1, 1200)] == ["0 files", "1 file", "1,200 files"]
    assert [counted(n, "box is", "boxes are") for n in (1, 2)] == ["1 box is", "2 boxes are"]


@pytest.mark.parametrize(
    ("needed", "free", "said"),
    [
        (1_200_000, 4096, r"1.20MB is needed .* only 4.10kB is free"),
        (35 * 10**9 + 2000, 35 * 10**9, r"35.0GB is needed .* Free 2.00kB more"),
    ],
)
def test_a_full_disk_is_told_in_a_unit_that_shows_it(needed, free, said, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    with pytest.raises(veilcap.VeilcapError, match=said):
        require_space(tmp_path, needed, "1 file")


def test_the_audit_speaks_of_one_age_file_as_one(tmp_path):
    (tmp_path / "a.txt.age").write_bytes(veilcap.encrypt(b"a", veilcap.AgeKey.generate()))
    veilcap.audit_archive(tmp_path / "a.txt.age", tmp_path / "report", model=None)
    page = (tmp_path / "report" / "report.html").read_text()
    assert "1 is an age file, which is not attacked" in page
    assert "examined 1 file, which holds 1 byte." in page
