"""Giving an export back changes only what a person edited."""

import csv
import os
from pathlib import Path

import pytest
from PIL import Image

from veilcap.text.spreadsheets import may_be_damaged

FILES = {"csv": "out.csv", "jsonl": "out.jsonl", "coco": "out.json"}


@pytest.fixture
def edited(held):
    return lambda: {name: x["caption"] for name, x in held().items() if x.get("edited")}


def replace_in(file, old, new, encoding="utf-8"):
    text = Path(file).read_text("utf-8-sig")
    assert old in text
    Path(file).write_bytes(text.replace(old, new).encode(encoding, "replace"))


def edit_rows(change, without=()):
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {row["file"]: row for row in csv.DictReader(file)}
    change(rows)
    with Path("out.csv").open("w", encoding="utf-8", newline="") as file:
        columns = [x for x in next(iter(rows.values())) if x not in without]
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows.values())


def swap(first, second):
    Path(first).rename("aside")
    Path(second).rename(first)
    Path("aside").rename(second)


@pytest.mark.parametrize("form", FILES)
@pytest.mark.parametrize("rebuilt", [False, True])
def test_rows_find_their_pictures(cli, index, correct, edited, form, rebuilt):
    index()
    correct({"a.png": "Untouched", "b.png": "First try"})
    cli("publish", "x.db", "--format", form, "-o", FILES[form])
    replace_in(FILES[form], "First try", "Second try")
    swap("photos/a.png", "photos/b.png")
    Image.open("photos/a.png").save("photos/a.png", dpi=(300, 300))
    swap("photos/trip/c.png", "photos/trip/é d.png")
    if rebuilt:
        Path("x.db").unlink()
    index(model="default")
    assert cli("correct", "x.db", FILES[form]).code == 0
    assert edited() == {"b.png": "Untouched", "a.png": "Second try"}


def test_an_untouched_row_undoes_no_later_correction(cli, index, correct, edited):
    index()
    correct({"a.png": "Early", "b.png": "Early too"})
    cli("publish", "x.db", "--format", "csv", "-o", "out.csv")
    correct({"a.png": "Late", "b.png": "Late too", "trip/c.png": "New"})
    assert cli("correct", "x.db", "out.csv").out == "Corrected 0 captions; 4 unchanged\n"
    replace_in("out.csv", "Early too", "Edited meanwhile")
    result = cli("correct", "x.db", "out.csv")
    assert (result.code, "b.png: is not stored" in result.err) == (1, True)
    assert edited()["b.png"] == "Late too"
    cli("correct", "x.db", "out.csv", "--take-unverified")
    assert edited() == {"a.png": "Late", "b.png": "Edited meanwhile", "trip/c.png": "New"}


def test_a_row_that_was_copied_for_another_file_is_named(cli, index, edited):
    index()
    cli("publish", "x.db", "--format", "csv", "-o", "out.csv")
    edit_rows(lambda rows: rows["a.png"].update(file="b.png", caption="For b"))
    assert (cli("correct", "x.db", "out.csv").code, edited()) == (1, {})
    cli("correct", "x.db", "out.csv", "--take-unverified")
    assert edited() == {"b.png": "For b"}


def test_a_copied_row_with_an_unknown_name_is_refused(cli, index, edited):
    index()
    cli("publish", "x.db", "--format", "csv", "-o", "out.csv")
    edit_rows(lambda rows: rows["a.png"].update(file="typo.png", caption="For another"))
    assert (cli("correct", "x.db", "out.csv", "--take-unverified").code, edited()) == (1, {})


def test_a_column_that_was_sorted_alone_is_refused(cli, index, correct, edited):
    index()
    correct(before := {"a.png": "One", "b.png": "Two"})
    cli("publish", "x.db", "--format", "csv", "-o", "out.csv")
    edit_rows(
        lambda rows: (rows["a.png"].update(caption="Two"), rows["b.png"].update(caption="One"))
    )
    assert (cli("correct", "x.db", "out.csv").code, edited()) == (1, before)


def test_one_export_can_be_edited_again_and_again(cli, index, edited):
    index()
    cli("publish", "x.db", "--format", "csv", "-o", "out.csv")
    for caption, code in (("Aunt Mya", 0), ("Aunt Maya", 0), ("Aunt Mya", 1), ("?odzi", 1)):
        edit_rows(lambda rows, caption=caption: rows["a.png"].update(caption=caption))
        assert cli("correct", "x.db", "out.csv").code == code
    assert edited() == {"a.png": "Aunt Maya"}


def test_an_old_correction_without_a_check_replaces_no_newer_one(cli, index, correct, edited):
    index()
    correct({"a.png": "From the lost index"})
    cli("publish", "x.db", "--format", "csv", "-o", "out.csv")
    edit_rows(lambda rows: None, without=["check"])
    Path("x.db").unlink()
    index()
    correct({"a.png": "Written anew"})
    assert (cli("correct", "x.db", "out.csv").code, edited()) == (1, {"a.png": "Written anew"})


@pytest.mark.parametrize("rebuilt", [False, True])
def test_an_export_without_checks(cli, index, correct, edited, rebuilt):
    index()
    correct({"a.png": "Mine"})
    cli("publish", "x.db", "--format", "csv", "-o", "out.csv")
    edit_rows(lambda rows: rows["b.png"].update(caption="Edited, with no flag"), without=["check"])
    if rebuilt:
        Path("x.db").unlink()
        index(model="default")
    result = cli("correct", "x.db", "out.csv")
    if rebuilt:
        assert (result.code, result.err.count("is not stored")) == (1, 3)
        assert edited() == {"a.png": "Mine"}
        assert cli("correct", "x.db", "out.csv", "--take-unverified").code == 0
    else:
        assert result.out == "Corrected 1 caption; 3 unchanged\n"
    assert edited()["b.png"] == "Edited, with no flag"


@pytest.mark.parametrize("without", [[], ["check"]])
def test_a_code_page_replaces_no_correction(cli, index, correct, edited, without):
    index()
    correct({"a.png": "Paweł in Łódź", "b.png": "Granny"})
    cli("publish", "x.db", "--format", "csv", "-o", "out.csv")
    edit_rows(lambda rows: None, without)
    replace_in("out.csv", "Granny", "Granny at the café?", "cp1252")
    assert cli("correct", "x.db", "out.csv", "--read", "encoding=cp1252").code == 1
    assert edited() == {"a.png": "Paweł in Łódź", "b.png": "Granny at the café?"}


@pytest.mark.parametrize(
    ("original", "cell", "is_damage"),
    [
        ("Łódź", "?ód?", True),
        ("Łódź", "Lódz", True),
        ("Łódź", "?ód? in 1998", True),
        ("A café", "A cafÃ©", True),
        ("007", "7", True),
        ("May 2019", "May-19", True),
        ("true", "TRUE", True),
        ("-our dog", "#NAME?", True),
        (None, "Pawe?", True),
        ("A dog", "??????? ?? ????", True),
        ("Łodzi, zdjęcie", "£odzi, zdjêcie", True),
        ("Łódź", "Łódź?", False),
        ("Łódź", "Warsaw", False),
        ("A cafe", "A café", False),
        ("Москва", "Минска", False),
        ("A dog", "1998", False),
        (None, "May and her 2 dogs", False),
    ],
)
def test_what_a_spreadsheet_does(original, cell, is_damage):
    assert may_be_damaged(cell, original) == is_damage


@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9.png"), " lead.png"])
def test_odd_names_come_back_without_a_check(index, correct, edited, name):
    Image.effect_noise((64, 64), 90).save(Path("photos", name))
    index()
    assert correct({name: "Mine"}).code == 0
    assert edited() == {name: "Mine"}
