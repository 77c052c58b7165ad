"""The page of results, and the verdicts on the papers' claims."""

import base64
import json
import re

import numpy as np
import pytest
import results as page
from claims import CLAIMS, HIGHER, LOWER, NO_HIGHER, Check, Claim, judge, seed_deviations
from papers import PAPERS, published
from stored_results import FLICKR8K, FLICKR30K, STORE, Store

from veilcap.datasets import read_dataset
from veilcap.studies.grid import bundled_studies, load_study
from veilcap.studies.results import COMPARED, Measured, Result, captions_file, read_results

PAGE = page.PAGE.read_text(encoding="utf-8")


def result(cider, seed=0, spread=0.001, recipe="a"):
    draws = np.random.default_rng([seed, round(1000 * cider)]).normal(cider, spread, 200)
    test = Measured.model_construct(
        corpus=dict.fromkeys(COMPARED, cider),
        draws=dict.fromkeys(COMPARED, base64.b64encode(draws.astype("<f2").tobytes()).decode()),
    )
    return Result.model_construct(run=f"{recipe}{seed}", input="photo", test=test)


def test_the_page_shows_the_stored_results():
    assert page.render(PAGE, Store()) == PAGE


def test_the_pages_links_to_itself_lead_to_headings():
    headings = re.findall(r"^#+ (.+)$", PAGE, re.MULTILINE)
    anchors = {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}
    assert set(re.findall(r"\]\(#(.+?)\)", PAGE)) <= anchors


@pytest.mark.parametrize("data", [FLICKR8K, FLICKR30K])
@pytest.mark.parametrize("study", bundled_studies())
def test_the_papers_tables_show_every_published_figure(study, data):
    shown = {
        (entry.label + column.suffix, column.metric)
        for tables in PAPERS.values()
        for table in tables
        for entry in table.entries
        for column in table.columns
        if (table.study, entry.data) == (study, data) and not entry.quoted
    }
    figures = published(study, data)
    assert shown == {(label, metric) for label in figures for metric in figures[label]}


@pytest.mark.parametrize("name", bundled_studies())
def test_no_stored_study_shows_two_trainings_of_a_run(name):
    for study in Store().studies(name):
        rows = [row for table in study.tables for row in table["rows"]]
        shown = [study.results[key] for row in rows for key in row["results"]]
        assert len({(x.run, x.training) for x in shown}) == len({x.run for x in shown})


def copy_study(name, folder, edit=lambda document: None):
    document = json.loads((STORE / f"{name}.json").read_bytes())
    edit(document)
    (folder / f"{name}.json").write_text(json.dumps(document))


def test_a_later_result_reaches_the_page(tmp_path):
    store, block = Store(tmp_path / "store"), "<!-- begin contents: Convolution --><!-- end -->"
    assert "Reproduced" not in page.render(block, store)
    copy_study("conv-depth", tmp_path, lambda x: x["data"]["splits"].update(train=29000))
    store.keep(tmp_path, None)
    reproduced = re.findall(r"\[Table (\d)\].*Reproduced", page.render(block, store))
    assert reproduced == ["1", "3", "5"]


@pytest.mark.parametrize(
    ("edit", "error"),
    [
        (lambda x: x.update(budget="paper"), "and its budget has"),
        (lambda x: x.update(budget="smoke"), "not paper or cpu"),
        (lambda x: x["data"]["splits"].update(train=60), "60 training photos"),
        (lambda x: x["results"].popitem()[1] and x.update(tables=[]), "lacks results"),
    ],
)
def test_results_that_are_not_the_pages_are_refused(edit, error, tmp_path):
    store = Store(tmp_path / "store")
    copy_study("conv-depth", tmp_path)
    store.keep(tmp_path, None)
    copy_study("conv-depth", tmp_path, edit)
    with pytest.raises(SystemExit, match=error):
        store.keep(tmp_path, None)


def test_captions_that_do_not_give_the_score_are_refused(drawings, tmp_path):
    copy_study("conv-depth", tmp_path)
    name, stored = read_results(tmp_path / "conv-depth.json").popitem()
    photos = read_dataset(drawings).examples
    file = captions_file(tmp_path, name, stored)
    file.parent.mkdir()
    file.write_text(json.dumps([{"image_id": x.id, "caption": "nothing"} for x in photos]))
    with pytest.raises(SystemExit, match="does not give the study's CIDEr-D"):
        Store(tmp_path / "store").keep(tmp_path, drawings)


def test_the_stored_seeds_give_both_noise_floors():
    # Their recipes differ in more than the seed: the earliest lacks a setting that came later.
    [line] = [line for line in PAGE.splitlines() if line.startswith("The noise floor")]
    assert "not run" not in line


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim.text)
def test_a_claim_names_rows_of_its_study(claim):
    tables = load_study(claim.study, "cpu").tables
    inputs = {row.label: row.input for table in tables for row in table.rows}
    named = {label for check in claim.checks for label in (*check.ours, *check.theirs)}
    assert {inputs[label] for label in named} == {claim.input}


@pytest.mark.parametrize(
    ("expected", "ours", "spread", "verdict"),
    [
        (HIGHER, 0.55, 0.001, "Holds"),
        (HIGHER, 0.45, 0.001, "Does not hold"),
        (HIGHER, 0.52, 0.001, "Within noise"),  # of the seeds: 2 x 0.01 x sqrt(2) is 0.028
        (HIGHER, 0.55, 0.05, "Within noise"),  # of the test photos
        (LOWER, 0.45, 0.001, "Holds"),
        (NO_HIGHER, 0.52, 0.001, "Holds"),
        (NO_HIGHER, 0.45, 0.001, "Holds"),
        (NO_HIGHER, 0.55, 0.001, "Does not hold"),
    ],
)
def test_a_difference_must_clear_both_kinds_of_noise(expected, ours, spread, verdict):
    claim = Claim("", "", [Check("", ["a"], expected, ["b"])])
    rows = {"a": [result(ours, spread=spread)], "b": [result(0.5, recipe="b")]}
    assert judge(claim, rows, {"CIDEr": 0.01})[0] == verdict
    assert judge(claim, rows, None)[0] == judge(claim, {}, {"CIDEr": 0.01})[0] == "Not run"


def test_the_noise_floor_needs_three_seeds_of_one_row():
    two, other = [result(0.50, 0), result(0.52, 1)], [result(0.9, 2, recipe="b")]
    assert seed_deviations([two, other], "photo") is None
    three = [[*two, result(0.54, 2)], other]
    assert seed_deviations(three, "photo")["CIDEr"] == pytest.approx(0.02)
    assert seed_deviations(three, "ciphertext") is None


def test_a_verdict_takes_the_seeds_that_all_rows_of_a_side_have():
    rows = {
        "a": [result(0.50, 0), result(0.60, 1), result(0.70, 2)],
        "b": [result(0.50, recipe="b")],
        "c": [result(0.40, recipe="c")],
    }
    checks = [Check("one", ["a"], HIGHER, ["b"]), Check("two", ["a", "c"], LOWER, ["b"])]
    verdict, evidence = judge(Claim("", "", checks), rows, {"CIDEr": 0.01})
    assert verdict == "Holds"
    assert "one +10.0 [" in evidence
    assert "two -5.0 [" in evidence
