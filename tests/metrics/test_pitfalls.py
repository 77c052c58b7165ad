"""What users of the Java scorer trip over."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import veilcap
from veilcap.base.errors import VeilcapError

pytestmark = pytest.mark.usefixtures("with_meteor")


def test_one_image_warns_that_cider_is_zero(caplog):
    assert veilcap.score({1: "a dog"}, {1: ["a dog"]}).corpus["CIDEr"] == 0
    assert "CIDEr is always 0 for a single image" in caplog.text


def test_cider_is_not_clamped():
    captions = {1: "a dog runs fast", 2: "two cats sleep here"}
    scores = veilcap.score(captions, {image: [text] for image, text in captions.items()})
    assert scores.corpus["CIDEr"] == pytest.approx(10)


def test_scores_stay_with_their_ids_in_any_order(candidates, references):
    candidates["1"] = references["1"][0]
    scores = veilcap.score(dict(reversed(candidates.items())), references)
    assert scores.per_image == veilcap.score(candidates, references).per_image
    assert [image for image, x in scores.per_image.items() if x["METEOR"] == 1] == ["1"]


@pytest.mark.parametrize("line_break", ["\n", "\r", "\r\n", "\v", "\f", "\u2028", "\u2029"])
def test_a_line_break_is_a_space(candidates, references, line_break):
    expected = veilcap.score(candidates, references).to_json()
    candidates["1"] = candidates["1"].replace(" ", line_break)
    references["1"][0] = references["1"][0].replace(" ", line_break)
    assert veilcap.score(candidates, references).to_json() == expected


def test_no_java_decimal_commas_spaces_and_read_only_folders(files, meteor_index, tmp_path):
    home = tmp_path / "my files"
    cache = shutil.copytree(meteor_index, home / "meteor")
    paths = [shutil.copy(path, home) for path in files]
    before = {path: path.stat().st_mtime_ns for path in [home, *home.rglob("*")]}
    program = (
        "import locale, sys\n"
        "from veilcap.cli import main\n"
        # The German locale itself is seldom installed.
        "locale._override_localeconv['decimal_point'] = ','\n"
        "try: main()\n"
        "finally: assert not {'torch', 'scipy', 'pycocoevalcap'} & set(sys.modules)"
    )
    for folder in (cache, home):
        folder.chmod(0o500)
    try:
        result = subprocess.run(
            [sys.executable, "-c", program, "score", "--json", *paths],
            env=os.environ | {"PATH": "", "LC_ALL": "de_DE.UTF-8", "VEILCAP_CACHE": str(home)},
            cwd=home,
            capture_output=True,
            check=True,
        )
    finally:
        for folder in (home, cache):
            folder.chmod(0o700)
    assert json.loads(result.stdout) == veilcap.score(*files).to_json()
    # Permissions do not stop root, so also check that nothing was written.
    assert {path: path.stat().st_mtime_ns for path in [home, *home.rglob("*")]} == before


def test_an_empty_set_is_explained(cli, files, write):
    result = cli("score", write("none.json", []), files[1])
    assert (result.code, result.out) == (2, "")
    assert "none.json: JSON, but with no records" in result.err
    with pytest.raises(VeilcapError, match="no references"):
        veilcap.score({1: "a dog"}, {})


def test_unknown_ids_are_named(candidates, references):
    with pytest.raises(VeilcapError, match=r"lacks 2 of its 5 images: .*'77', '78'"):
        veilcap.score(candidates | {77: "a", 78: "b"}, references)


def test_tables_print_their_scale(cli, files):
    heading, row, _ = cli("score", *files).out.splitlines()
    assert heading.startswith("Scores \N{MULTIPLICATION SIGN}100")
    corpus = json.loads(cli("score", *files, "--json").out)["corpus"]
    assert row.split()[1:8] == [f"{100 * value:.1f}" for value in corpus.values()]
