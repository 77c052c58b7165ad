"""What `default-3` quotes, given a caption, a look and the lines that were read."""

from functools import cache

import numpy as np
import pytest
from tokenizers import Tokenizer

from veilcap.media.ocr import Line, PageText
from veilcap.models.person_names import name_log_odds
from veilcap.models.siglip.embedder import Embedder
from veilcap.models.smolvlm.model import SmolVlmModel
from veilcap.models.smolvlm.quoting import Quoter

SPEC = SmolVlmModel.bundled("default-3").spec
BODY = ["and so the text of the page runs on in small print"] * 6
# Columns of black and white, as crisp letters are wherever a line lies, and a photo's jumble.
CRISP = np.broadcast_to(np.arange(200, dtype=np.uint8)[:, None] % 2 * 255, (200, 200, 3))
MOTTLED = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
NAMES = ["Rose Baker", "ROSE BAKER", "Priya Raman", "River Stone", "Baker", "Will", "Mr Green"]
NAMES += ["Lunch with Baker", "Letter To Baker", "Grace Hill Report", "Priya shared a file"]
NAMES += ["Thandiwe Dlamini", "Nakamura, Kenji", "Mark's notes"]


@pytest.fixture(scope="module")
def quote():
    tokenizer = Tokenizer.from_file(str(SPEC.generator.file("tokenizer.json", None)))
    pieces = tokenizer.decode_batch([[token] for token in range(tokenizer.get_vocab_size())])
    looks = []

    def embed(given):
        looks.extend(given)
        return np.eye(len(given))

    embedder = Embedder.bundled()
    model = embedder.load("cpu")

    @cache
    def odds(text):
        return name_log_odds(model.embed_texts([text]), embedder.embedding_space)

    quoter = Quoter(SPEC, SPEC.quoting, pieces, embed, lambda x: np.concatenate([*map(odds, x)]))

    def run(caption, lines, look, kind_look=None, pixels=CRISP):
        """`lines` is None where nothing may be read."""
        [kind] = [x for x in SPEC.kinds if (kind_look or look) in x.looks]
        embedding = np.eye(len(looks))[looks.index(look)]
        return quoter.quote(caption, kind, pixels, embedding, lambda: PageText(tuple(lines)))

    return run


def stacked(texts, top, height, confidence=1):
    return [
        Line(text, confidence, 0.1, top + 1.2 * height * row, len(text) * height / 2.5, height)
        for row, text in enumerate(texts)
    ]


def sign(*texts, confidence=1):
    return stacked(texts, 0.3, 0.1, confidence)


def page(heading, *body):
    return stacked([heading], 0.05, 0.04) + stacked([*body, *BODY], 0.2, 0.02)


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("A warning sign", "A warning sign that reads"),
        ("A sign that has a question mark on it", "A sign that reads"),
        ("A red sign with white text", "A red sign that reads"),
        ("A sign on a fence", "A sign on a fence, with the words"),
    ],
)
def test_a_sign_is_quoted_in_place_of_a_guess(quote, caption, expected):
    lines = sign("DANGER", "HIGH VOLTAGE", "KEEP OUT")
    assert quote(caption, lines, "a warning sign") == f'{expected} "DANGER HIGH VOLTAGE KEEP OUT"'


def test_an_everyday_photo_is_not_even_read(quote):
    assert quote("A dog on a beach", None, "a photo of an animal") == "A dog on a beach"


def test_words_that_the_caption_gives_no_bearer_are_quoted_only_from_a_plain_ground(quote):
    lines, look = sign("NO SWIMMING"), "a sign with text"
    assert quote("A lake", lines, look) == 'A lake, with the words "NO SWIMMING"'
    assert quote("A lake", lines, look, pixels=MOTTLED) == "A lake"
    assert quote("A sign", lines, look, pixels=MOTTLED) == 'A sign that reads "NO SWIMMING"'


@pytest.mark.parametrize("overlay", [CRISP // 4, MOTTLED], ids=["faint", "mottled"])
def test_a_watermark_beside_a_sign_is_told_by_its_pixels(quote, overlay):
    pixels = np.concatenate([CRISP[:82], overlay[82:]])
    found = quote("A sign", sign("FOR SALE", "Wild Light"), "a street sign", pixels=pixels)
    assert found == 'A sign that reads "FOR SALE"'


def test_a_line_that_lies_off_the_picture_is_passed_over(quote):
    lines = [Line("FOR SALE", 1, 1.5, 0.4, 0.4, 0.1)]
    assert quote("A lake", lines, "a sign with text") == "A lake"


def test_small_lines_are_quoted_whole_or_not_at_all(quote):
    head = stacked(["CAUTION"], 0.2, 0.2)
    short = quote("A sign", head + stacked(["Stand clear"], 0.42, 0.06), "a warning sign")
    assert short == 'A sign that reads "CAUTION Stand clear"'
    rule = ["You may cross the line", "at this gate at any time", "unless the light is red"]
    long = quote("A sign", head + stacked(rule, 0.42, 0.06), "a warning sign")
    assert long == 'A sign that reads "CAUTION"'


@pytest.mark.parametrize(
    "mark",
    [
        *["© Dana Frost", "shutterstock", "Photo by Lee", "www.example.org", "me@example.org"],
        *[
            "2019/05/26",
            "'98 1 23",
            "4111 1111 1111",
            "Call 555-0134",
            "XK7-22B",
            "Code: swordfish",
        ],
    ],
)
def test_marks_and_numbers_are_left_out(quote, mark):
    assert (
        quote("A sign", sign("FOR SALE", mark), "a street sign") == 'A sign that reads "FOR SALE"'
    )


def test_overlays_are_told_by_their_place_or_their_number(quote):
    corner, tiled = stacked(["Wild Light"], 0.92, 0.06), sign(*["Wild Light"] * 3)
    assert {quote("A sign", x, "a street sign") for x in (corner, tiled)} == {"A sign"}
    twice = sign("Wild Light", "KEEP OUT", "Wild Light")
    assert quote("A sign", twice, "a street sign") == 'A sign that reads "KEEP OUT"'


@pytest.mark.parametrize("text", ["Cancer Ward", "Muslim Youth Club", "HIV testing"])
def test_nothing_sensitive_is_quoted(quote, text):
    assert quote("A sign", sign("Welcome", text), "a street sign") == "A sign"
    assert quote("A receipt", page(text), "a scanned receipt") == "A receipt"
    assert quote("A chart", page(text), "a bar chart") == "A chart"


def test_a_doubtful_or_long_text_is_not_quoted(quote):
    assert quote("A sign", sign("KEFP OUT", confidence=0.85), "a street sign") == "A sign"
    assert quote("A sign", sign("No minimim spend", confidence=0.97), "a street sign") == "A sign"
    assert quote("A sign", sign("and on " * 20), "a street sign") == "A sign"


@pytest.mark.parametrize("piece", ["DY SHOP", "MADE TO -MEAS", "OU", "OPEN DA"])
def test_a_piece_of_a_word_is_not_quoted(quote, piece):
    found = quote("A sign", sign("NO PARKING", piece), "a street sign")
    assert found == 'A sign that reads "NO PARKING"'


def test_a_menu_is_no_title_and_a_legal_form_is_no_seller(quote):
    for menu in ("Help", "File Edit View"):
        assert quote("A screenshot", page(menu), "a screenshot of a website") == "A screenshot"
    assert "Bhd" not in quote("A receipt", page("SDN BHD"), "a scanned receipt")


def test_sellers_and_titles(quote):
    receipt = page("CORNER BAKERY", "12 Mill Street", "Card 4111 1111 1111 1111")
    assert (
        quote("A receipt for food", receipt, "a scanned receipt") == "A receipt from Corner Bakery"
    )
    chart = page("Rainfall in Wales, 2010-2020")
    assert (
        quote("A chart about x", chart, "a bar chart")
        == 'A chart titled "Rainfall in Wales, 2010-2020"'
    )
    screen = quote("A screenshot", page("← Network settings"), "a screenshot of a phone app")
    assert screen == 'A screenshot, titled "Network settings"'
    form = quote("A page of text", page("Tenancy Agreement", "Name: Rose Baker"), "a printed form")
    assert form == 'A page of text, headed "Tenancy Agreement"'


@pytest.mark.parametrize(
    ("lines", "seller"),
    [
        (["BLUE HERON", "48 Quay Lane, Bristol"], "Blue Heron"),
        (["SALES RECEIPT", "Zenvo Electronics"], "Zenvo Electronics"),
        (["Maple Street Pharmacy"], "Maple Street Pharmacy"),
        (["Harlow & Finch", "Store 0421"], "Harlow & Finch"),
        (["Green Leaf", "12 Park Lane"], "Green Leaf"),
        (["SEVEN SEAS", "COFFEE"], "Seven Seas Coffee"),
        (["KESTREL PLUMBING", "(NORTH) LTD"], "Kestrel Plumbing"),
        (["Thank you for shopping at Quickmart Inc."], "Quickmart"),
        (["Priya Raman", "Corner Bakery"], "Corner Bakery"),
    ],
)
def test_a_seller_is_named_as_a_person_would(quote, lines, seller):
    found = quote("A receipt", stacked(lines, 0.05, 0.03), "a scanned receipt")
    assert found == f"A receipt from {seller}"


@pytest.mark.parametrize("title", ["Disk Full", "Spotify", "Migrating to Kubernetes"])
def test_a_title_needs_no_listed_word_unless_the_picture_is_personal(quote, title):
    lines = page(title)
    assert quote("A screen", lines, "a screenshot of a website") == f'A screen, titled "{title}"'
    assert quote("A slide with text", lines, "a poster") == f'A slide with text, headed "{title}"'
    assert quote("A screen", lines, "a screenshot of a chat") == "A screen"


def test_a_message_is_no_title(quote):
    chat = stacked(["I need to change my plan", "Call me later", "Why not now"], 0.02, 0.03)
    assert quote("A screenshot", chat, "a screenshot of a chat") == "A screenshot"


def test_a_medical_paper_gives_away_no_illness_even_if_no_list_has_it(quote):
    lines = page("Ulcer Report", "Patient: A. N. Other")
    assert quote("A page of text about an ulcer", lines, "a printed form") == "A page of text"
    label = quote("A label for an ulcer cream", lines, "a prescription label", "a logo")
    assert label == "A document"
    assert quote("A herd of lions", [], "a medical report", "a photo") == "A herd of lions"


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "look",
    ["a typed letter", "a page from a book", "a screenshot of a chat", "a screenshot of a website"],
)
def test_no_name_is_a_heading(quote, name, look):
    assert quote("A page", page(name), look) == "A page"


@pytest.mark.parametrize("name", NAMES[:3])
def test_no_name_is_read_from_a_card_or_a_bill(quote, name):
    assert quote("A card", sign(name), "an identity card", "a logo") == "A card"
    assert quote("A card", sign(name), "a sign with text") == "A card"
    assert quote("A card", sign(*name.split()), "a sign with text") == "A card"
    assert quote("A sign", sign(name, "Date of birth"), "a street sign") == "A sign"
    assert quote("A receipt", page(name), "a scanned receipt") == "A receipt"


@pytest.mark.parametrize("echo", ["hope summers", "hope", "diabetes"])
def test_what_the_generator_has_read_of_a_person_is_taken_out(quote, echo):
    form = page("Application Form", "Name: Hope Summers", "Diagnosis: diabetes")
    caption = quote(f"A page of text about {echo}", form, "a printed form")
    assert caption == 'A page of text, headed "Application Form"'


def test_a_quotation_cannot_end_itself_or_hold_a_control_character(quote):
    quoted = quote("A sign", sign('The "best" tea'), "a street sign")
    assert quoted == "A sign that reads \"The 'best' tea\""
    assert quote("A sign", sign("KEEP\x1b[2J OUT"), "a street sign") == "A sign"
