import json

import pytest

import veilcap
from veilcap.base.errors import VeilcapError
from veilcap.jobs.formats import FORMATS


def records(names, candidates):
    return [
        {"file": name, "caption": caption, "confidence": 0.5, "model": "m"}
        for name, caption in zip(names, candidates.values(), strict=True)
    ]


@pytest.mark.parametrize(
    "names",
    [
        ["park/dog.jpg", "beach/day.jpg", "road/day.jpg"],
        ["dog.jpg.drpe", "beach/day.jpg.drpe", "./road/day.jpg"],
        ["all/park/dog.jpg", "C:\\photos\\beach\\day.jpg", "/data/road/day.jpg"],
        ["dog.jpg.png", "beach/day.jpg.png", "3.jpg"],
        ["Park/DOG.JPG", "beach/Day.jpg", "ROAD/day.jpg.DRPE"],
    ],
)
def test_json_lines_are_matched_by_photo_name(names, files, write, candidates):
    path = write("captions.jsonl", *records(names, candidates))
    expected = veilcap.score(*files, meteor=False).to_json()
    assert veilcap.score(path, files[1], meteor=False).to_json() == expected


def test_references_in_another_layout(tmp_path, files, candidates, references):
    lines = [
        f"10{n}.jpg#{k}\t{x}\n" for n, texts in references.items() for k, x in enumerate(texts)
    ]
    (path := tmp_path / "results.token").write_text("".join(lines))
    scores = veilcap.score({100 + int(n): x for n, x in candidates.items()}, path, meteor=False)
    assert list(scores.per_image) == ["101.jpg", "102.jpg", "103.jpg"]
    assert scores.corpus == veilcap.score(*files, meteor=False).corpus


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_windows(files, encoding):
    expected = veilcap.score(*files, meteor=False).corpus
    files[0].write_text(files[0].read_text().replace(": 1,", ": 1.0,"), encoding, newline="\r\n")
    assert veilcap.score(*files, meteor=False).corpus == expected


def test_separate_accents_get_a_warning(caplog):
    scores = veilcap.score({1: "cafe\u0301", 2: "a"}, {1: ["caf\xe9"], 2: ["a"]}, meteor=False)
    assert scores.per_image["1"]["ROUGE_L"] == 0
    assert "captions of '1' are not in Unicode form NFC" in caplog.text


def test_failed_photos_are_named_unless_a_retry_worked(cli, files, write, candidates):
    del candidates["3"]
    errors = [{"file": name, "error": "unreadable"} for name in ("dog.jpg", "road/day.jpg")]
    path = write("c.jsonl", *errors, *records(["dog.jpg", "beach/day.jpg"], candidates))
    result = cli("score", path, files[1], "--json", "--no-meteor")
    assert list(json.loads(result.out)["per_image"]) == ["1", "2"]
    assert "failed: 'road/day.jpg'\n" in result.err


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([{"file": "day.jpg", "caption": "a"}], "'day.jpg' could be any of '2', '3'"),
        ([{"file": "zoo/dog.jpg", "caption": "a"}], "lacks 1 of its 1 image:"),
        ([{"file": "dog.png", "caption": "a"}], "lacks 1 of its 1 image:"),
        (
            [{"file": "dog.jpg", "caption": "a"}, {"image_id": 1, "caption": "b"}],
            "'dog.jpg' and '1' are both for image '1'",
        ),
        ([[{"image_id": 1, "caption": "a"}, {"image_id": 2}]], "record 2: a caption of 2 is empty"),
        ([[{"image_id": 1, "caption": "a"}, {"image_id": 2, "caption": 7}]], "not text: 7"),
        ([[{"image_id": 1, "caption": "a"}, {"caption": "b"}]], "record 2: no photo is named"),
        ([[{"image_id": 1, "caption": "a"}, "a dog"]], "record 2: expected an object"),
        ([[{"image_id": 1, "caption": "a"}] * 2], "has 2 captions for image '1'"),
        ([{"1.jpg": ["a dog", "a cat"]}], "candidates come first"),
        ([], "the file is empty"),
    ],
)
def test_bad_candidates_are_explained(cli, files, write, values, message):
    result = cli("score", write("bad.json", *values), files[1])
    assert (result.code, result.out) == (2, "")
    assert "bad.json" in result.err
    assert message in result.err


def test_wrong_arguments_in_python(references):
    with pytest.raises(VeilcapError, match="expected a path or a mapping, not list"):
        veilcap.score(["a dog"], references)
    with pytest.raises(VeilcapError, match="there twice"):
        veilcap.score({1: "a", "1": "b"}, references)


def test_intervals_and_comparison(cli, files, write):
    worse = write("worse.json", [{"image_id": n, "caption": "a thing"} for n in (3, 2, 1)])
    command = ["score", *files, "--no-meteor", "--intervals", "--against", worse, "--samples", 50]
    result = json.loads(cli(*command, "--json").out)
    low, high = result["intervals"]["CIDEr"]
    assert low < result["corpus"]["CIDEr"] < high
    gap = result["corpus"]["CIDEr"] - result["against"]["corpus"]["CIDEr"]
    assert result["difference"]["CIDEr"]["value"] == gap > 0

    lines = cli(*command).out.splitlines()
    assert [line.split()[-1] for line in lines[2:4]] == [f"{100 * x:.1f}" for x in (low, high)]
    assert lines[-4].startswith("First minus second")
    assert lines[-4].endswith(f"{100 * gap:.1f}")


@pytest.mark.parametrize("layout", FORMATS)
def test_awkward_names_and_visible_text_come_back(tmp_path, layout):
    names = [
        "[1] a.jpg",
        "{b}, c.jpg",
        "c\td\n.jpg",
        "写真\u200c.jpg",
        "1\u202fAM.png",
        "x\\new.jpg",
    ]
    said = {name: f'A "dog", number {number}' for number, name in enumerate(names)}
    captions = [veilcap.Caption(*item, text="Total due\nThank you") for item in said.items()]
    (path := tmp_path / "out").write_text("".join(FORMATS[layout](captions, "m")))
    scores = veilcap.score(path, {name: [text] for name, text in said.items()}, meteor=False)
    assert (list(scores.per_image), scores.corpus["ROUGE_L"]) == (names, 1)
