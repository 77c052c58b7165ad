"""The page of results, and the verdicts on the papers' claims."""

import base64

import numpy as np
import pytest
import results as page
from claims import CLAIMS, HIGHER, LOWER, NO_HIGHER, Check, Claim, judge, seed_deviations

from veilcap.studies.grid import load_study
from veilcap.studies.results import COMPARED, Measured, Result


def result(cider, seed=0, spread=0.001, recipe="a"):
    draws = np.random.default_rng([seed, round(1000 * cider)]).normal(cider, spread, 200)
    test = Measured.model_construct(
        corpus=dict.fromkeys(COMPARED, cider),
        draws=dict.fromkeys(COMPARED, base64.b64encode(draws.astype("<f2").tobytes()).decode()),
    )
    return Result.model_construct(run=f"{recipe}{seed}", input="photo", test=test)


def test_the_page_shows_the_stored_results():
    assert page.PAGE.read_text(encoding="utf-8").partition(page.MARK)[2] == f"\n\n{page.render()}"


def test_the_stored_seeds_give_both_noise_floors():
    # Their recipes differ in more than the seed: the earliest lacks a setting that came later.
    [line] = [line for line in page.render().splitlines() if line.startswith("The noise floor")]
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
