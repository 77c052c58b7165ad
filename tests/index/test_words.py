"""Words match as people type them, and each hit says why it is there."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import veilcap
from veilcap.index import library
from veilcap.index.looks import Looks
from veilcap.index.words import update_words
from veilcap.media.xmp import Packet, Property, new_property

PEOPLE = Property("ext", "http://iptc.org/std/Iptc4xmpExt/2008-02-29/", "PersonInImage", "Bag")
LETTER = """The tenant shall pay for the refur-
bishment of the well-
known cellar, says O'Brien by e-mail.

IBAN GB29 NWBK 6016 1331 9268 19
Tel. 020 7946 0958 2 lines
Amount 1,249.00 and tip 12.50
Ref 1NV-4B2l, account 55123400987"""


@pytest.fixture
def opened(index):
    index()
    with veilcap.Index.open("x.db") as opened:
        yield opened


def set_text(opened, name, text):
    """As if OCR had read it."""
    [hit] = [hit for hit in opened.browse()[0] if hit.file == name]
    with opened.database.writing() as connection:
        connection.execute("UPDATE pictures SET text = ? WHERE id = ?", [text, hit.id])
        update_words(connection, hit.id)


def files(hits):
    return [hit.file for hit in hits]


def test_case_accents_and_scripts(opened):
    pairs = {
        "HAUPTSTRASSE": "Hauptstraße",
        "ΟΔΟΣ ΑΘΗΝΑ": "οδός Αθήνα",
        "Ёлка": "елка",
        "Łódź": "lodz",
        "Tromsø Ærø": "tromso aero",
        "Đà Nẵng": "da nang",
        "DİYARBAKIR": "Diyarbakır",  # noqa: RUF001
        "مُحَمَّد أحمد": "محمد احمد",
        "שָׁלוֹם": "שלום",
        "Zephyr™": "Zephyr",
        "Mu\u0308ller": "Mueller",
        "ﬁnal Schiff\u00adfahrt": "final Schifffahrt",
        "٤٨٢١": "4821",
        "Hawai\u02bbi": "Hawai'i",
    }
    for one, other in pairs.items():
        for written, typed in ((one, other), (other, one)):
            set_text(opened, "a.png", f"First line\n{written}")
            assert [(x.file, x.snippet) for x in opened.search(typed)] == [("a.png", written)]


def test_broken_words_grouped_numbers_and_slips(opened):
    set_text(opened, "a.png", LETTER)
    lines = LETTER.splitlines()
    expected = {
        "refurbishment": f"{lines[0]} {lines[1]}",
        '"the refurbishment of"': f"{lines[0]} {lines[1]}",
        "well-known": f"{lines[1]} {lines[2]}",
        "OBrien email": lines[2],
        "GB29NWBK60161331926819": lines[4],
        "02079460958": lines[5],
        "0207 946 0958": lines[5],
        "1249.00": lines[6],
        "1.249,00": lines[6],
        "1249": lines[6],
        "INV-4821": lines[7],
        "4821": lines[7],
        "551 234 009 87": lines[7],
    }
    for query, line in expected.items():
        found = [(x.file, x.matched, x.snippet) for x in opened.search(query)]
        assert found == [("a.png", "words", line)], query
    for query in ("1250", "124900", "INV-4822", "020 7946 0959", "7946095", "12.49"):
        assert opened.search(query) == [], query


def test_a_code_as_it_was_typed_comes_before_a_slip(opened):
    set_text(opened, "a.png", "No. 1O52")
    set_text(opened, "b.png", "No. 1052")
    assert files(opened.search("1052")) == ["b.png", "a.png"]


def test_what_has_no_look_lists_only_its_holders(opened, monkeypatch):
    monkeypatch.setattr(library, "FITS", -1)  # every picture looks like every query
    set_text(opened, "b.png", "Paid\nfor red shoes, INV-4821, in 2019")
    set_text(opened, "a.png", "A red shoe; shoes in red")
    for query in ('"red shoes"', "„red shoes“", "INV-4821", "unicorn 4821", "unicorn 2019"):
        assert files(opened.search(query)) == ["b.png"], query
    for query in ('"shoes red"', "INV-9921", "77", "ann@example.org", 'red "blue shoes"'):
        assert opened.search(query) == [], query
    for query in ("2 unicorns", '12" unicorn', "a 3-year-old", "1950s", 'unicorn "'):
        assert {x.matched for x in opened.search(query)} == {"meaning"}, query
    hits = opened.search("red shoes")
    assert [x.matched for x in hits if x.file in ("a.png", "b.png")] == ["words"] * 2
    assert [x.matched for x in hits] == sorted((x.matched for x in hits), reverse=True)
    assert [x.score for x in hits] == sorted((x.score for x in hits), reverse=True)
    assert all((x.snippet is None) == (x.matched == "meaning") for x in hits)


def test_any_text_finds_itself(opened):
    @settings(max_examples=150, suppress_health_check=list(HealthCheck))
    @given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12))
    def finds(text):
        set_text(opened, "a.png", f"zq {text} 9051")
        [hit] = opened.search(f"zq {text} 9051")
        assert hit.snippet

    finds()


def test_names_of_files_and_folders(index, found):
    for name in ("Concert with Marlowe Quist/DSC_4821.png", "trips/Mu\u0308nchen/x.png"):
        Path("photos", name).parent.mkdir(parents=True)
        shutil.copy("photos/a.png", Path("photos", name))
    index()
    for query in ("marlowe quist", "DSC_4821", "dsc4821.png", "4821"):
        assert found(query) == ["Concert with Marlowe Quist/DSC_4821.png"]
    for folder in ("München", "TRIPS/munchen/", "Trips", "photos/trips/München"):
        assert found("--folder", folder) == ["trips/Mu\u0308nchen/x.png"]
    assert found("--folder", "chen") == found("--folder", "x.png") == []

    Path("photos/trips").rename("photos/journeys")
    index("--prune")
    assert (found("trips munchen"), found("journeys")) == ([], ["journeys/Mu\u0308nchen/x.png"])


def test_the_very_folder_comes_before_its_namesakes(index, found):
    Path("photos/private/Trip").mkdir(parents=True)
    shutil.copy("photos/a.png", "photos/private/Trip/a.png")
    index()
    assert sorted(found("--folder", "trip")) == ["trip/c.png", "trip/é d.png"]
    with veilcap.Index.open("x.db") as opened:
        assert opened.folders() == {"private": 1, "private/Trip": 1, "trip": 2}


def test_words_may_lie_on_different_pages(cli, index):
    first, *rest = (Image.effect_noise((64, 64), 30 + x) for x in range(3))
    first.save("photos/lease.tif", save_all=True, append_images=rest)
    assert index().out.startswith("Indexed 5 files")
    assert index().out.endswith("5 already done\n")
    with veilcap.Index.open("x.db") as opened:
        set_text(opened, "lease.tif#page=2", "Landlord Wexcombe")
        set_text(opened, "lease.tif#page=3", "The cellar\nis damp")
        set_text(opened, "a.png", "attic")
        [hit] = opened.search("wexcombe damp cellar")
        assert (hit.file, hit.page, hit.snippet) == ("lease.tif#page=3", 3, "The cellar")
        assert hit.path == str(Path("photos/lease.tif").absolute())
        assert files(opened.search("lease")) == ["lease.tif"]
        assert len(opened.search('lease "is damp"')) == 1
        assert opened.search("wexcombe attic") == opened.search('"wexcombe the"') == []
        assert len(opened.search()) == 5
        assert [x.page for x in opened.parts(hit.id)] == [1, 2, 3]
    line = json.loads(cli("search", "x.db", "wexcombe", "--format", "jsonl").out)
    assert (line["matched"], line["snippet"], line["page"]) == ("words", "Landlord Wexcombe", 2)
    assert cli("search", "x.db", "wexcombe").out.endswith("\twords: Landlord Wexcombe\n")


def test_of_equal_matches_the_text_with_the_typed_spelling_comes_first(opened):
    for first, second in (("a.png", "b.png"), ("b.png", "a.png")):
        set_text(opened, first, "Total due Ref-4821\nby Cash 7730")
        set_text(opened, second, "Total due REF-4821\nby CASH 7730")
        assert files(opened.search("7730 Ref-4821")) == [first, second]
        assert files(opened.search("Total Cash")) == [first, second]


def test_a_code_or_a_number_matches_only_as_a_whole(opened):
    set_text(
        opened, "a.png", "London SW1A 2AA, car ABS 123\nRs.1,249.00 and 12,500\n06 12 34 56 78"
    )
    for query in ("SW1A 2AA", "sw1a2aa", "ABS-123", "1249", "1,249.00", "12 500"):
        assert files(opened.search(query)) == ["a.png"], query
    for query in ("0612345678", "06 12 34 56 78", "06.12.34.56.78", "ABS 123 SW1A"):
        assert files(opened.search(query)) == ["a.png"], query
    for query in ("SW1A 1AA", "XYZ 123", "AB-123", "249.00", "500", "06 12 78 34 56"):
        assert opened.search(query) == [], query


def test_a_name_matches_only_as_it_is(index, correct, found, monkeypatch):
    listed = {"a": ["Anna Manning"], "b": ["Anna Jones", "Bob Manning"]}
    for name, people in listed.items():
        packet = Packet(b"", "")
        packet.put({PEOPLE.key: new_property(PEOPLE, people)})
        Path(f"photos/{name}.xmp").write_bytes(packet.to_bytes())
    index()
    correct({"trip/c.png": "A man and a Harding", "trip/é d.png": "Manning, Anna works hard"})
    expected = {
        "Manning": {"a.png", "b.png", "trip/é d.png"},
        "anna manning": {"a.png", "trip/é d.png"},
        "Anna Manning's": {"a.png", "trip/é d.png"},
        "photos of Dr. Anna Jones": {"b.png"},
        "Harding": {"trip/c.png"},
        "Anna Bob": {"b.png"},
        "Jones's": {"b.png"},
    }
    assert {query: set(found(query)) for query in expected} == expected

    monkeypatch.setattr(Looks, "is_name", lambda *_: True)
    assert found("harding") == ["trip/c.png"]
    with veilcap.Index.open("x.db") as opened:
        [hit] = opened.search("Bob")
        opened.database.rows("UPDATE pictures SET caption = 'A brown dog' WHERE id = ?", hit.id)
        set_text(opened, "b.png", "")
        assert (files(opened.search("brown dog")), opened.search("Bob Brown")) == (["b.png"], [])


def test_a_word_finds_its_own_forms_and_no_other_words(opened):
    def finds(typed, written):
        set_text(opened, "a.png", f"First line\n{written}")
        return (written, "words") in [(x.snippet, x.matched) for x in opened.search(typed)]

    forms = "run running, dogs Dog, BOXES box, city cities, carried carries, hoped hoping"
    forms += ", visit visited, travel travelling, t-shirt T-shirts, hike Hiking, lodgings Lodging"
    for one, other in map(str.split, forms.split(", ")):
        assert finds(one, other), (one, other)
        assert finds(other, one), (other, one)
    unrelated = "universe university, animal animation, organ organization, new news, car caring"
    unrelated += ", general generation, even evening, hop hoping, man Manning, brown Browning"
    for one, other in map(str.split, unrelated.split(", ")):
        assert not finds(one, other), (one, other)
        assert not finds(other, one), (other, one)
    for written in ("Peyton MANNING", "Manning, Anna", "by Dr. Manning's wife"):
        assert not finds("man", written), written
        assert finds("manning", written), written
    assert finds("man", "Manning is manning the desk")
    set_text(opened, "a.png", "Manning\nis a man")
    assert [x.snippet for x in opened.search("man") if x.file == "a.png"] == ["is a man"]


def test_a_word_does_not_find_a_name_that_looks_like_its_form(index, correct, found):
    packet = Packet(b"", "")
    packet.put({PEOPLE.key: new_property(PEOPLE, ["Anna Woods", "Rose Quist"])})
    Path("photos/a.xmp").write_bytes(packet.to_bytes())
    Path("photos/trip/c.png").rename("photos/bob_manning.png")
    index()
    correct({"a.png": "Anna Woods at home", "b.png": "A man with a rose in the woods"})
    for query in ("wood", "roses", "man"):
        assert found(query) == ["b.png"], query
    assert sorted(found("woods")) == ["a.png", "b.png"]
    assert found("manning") == ["bob_manning.png"]


def test_a_few_letters_beside_a_number_must_be_there_too(opened):
    set_text(opened, "a.png", "INV-4821\n500 ml")
    set_text(opened, "b.png", "PO4821")
    for query in ("po 4821", "PO 4821", "Po #4821", "po-4821", "order po 4821"):
        assert files(opened.search(query)) == ["b.png"], query
    for query in ("rma 4821", "500 mg"):
        assert opened.search(query) == [], query
    for query in ("invoice 4821", "invoice no. 4821", "ref 4821"):
        assert sorted(files(opened.search(query))) == ["a.png", "b.png"], query


def test_words_that_a_files_name_joins(index, found):
    shutil.copy("photos/a.png", "photos/TomQuist_MacDonald.png")
    index()
    for query in ("tom quist", "Quist", "tomquist", "macdonald"):
        assert found(query) == ["TomQuist_MacDonald.png"], query
    assert found("donald") == []
