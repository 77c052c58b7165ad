"""Documents as they really come: long, large, turned, foreign, and PDFs with text of their own."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import veilcap
from veilcap.documents.document import Document
from veilcap.media.ocr.boxes import TextBox
from veilcap.media.ocr.networks import Networks, Reading
from veilcap.media.ocr.order import reading_order
from veilcap.media.ocr.recognition import ReadBox
from veilcap.media.ocr.scripts import without_lookalikes
from veilcap.steps.text import TextStep

CAT = Path(__file__).parents[2] / "examples" / "photos" / "cat.jpg"
LINES = ["Dear tenant of Harbour Street", "The door code is 73194", "9060", "Bring the marmalade"]


@pytest.fixture(scope="module")
def read():
    step = TextStep()
    step.load()
    return lambda content: step.prepare(Document("a", content).part())


def drawn(lines, size=(600, 260), letters=26, step=56, origin=(30, 24), font=None):
    image = Image.new("RGB", size, "white")
    font = font or ImageFont.load_default(letters)
    for row, line in enumerate(lines):
        ImageDraw.Draw(image).text((origin[0], origin[1] + row * step), line, "black", font)
    return image


def pdf(content, page="", font="", scan=None):
    """A page of 600 x 260 points. `scan` is drawn under the content."""
    picture = io.BytesIO()
    (scan or Image.new("RGB", (600, 260), "white")).save(picture, "JPEG", quality=90)
    content = f"q 600 0 0 260 0 0 cm /I Do Q {content}"
    parts = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 260]{page}/Contents 4 0 R"
        "/Resources<</Font<</F 5 0 R>>/XObject<</I 6 0 R>>>>>>",
        stream(content),
        f"<</Type/Font/Subtype/Type1/BaseFont/Helvetica{font}>>",
        stream(
            picture.getvalue().hex() + ">",
            "/Subtype/Image/Width 600/Height 260/ColorSpace/DeviceRGB/BitsPerComponent 8"
            "/Filter[/ASCIIHexDecode/DCTDecode]",
        ),
        stream("1 beginbfrange <41> <7a> <0030> endbfrange"),  # wrong letters
        stream("1 beginbfrange <21> <7a> <e000> endbfrange"),  # characters for private use
    ]
    objects = "".join(f"{number} 0 obj\n{part}\nendobj\n" for number, part in enumerate(parts, 1))
    return f"%PDF-1.4\n{objects}trailer<</Root 1 0 R>>\n%%EOF".encode()


def stream(content, keys=""):
    return f"<<{keys}/Length {len(content)}>>stream\n{content}\nendstream"


def typeset(lines, mode=0):
    """Where `drawn` puts them."""
    return f"BT {mode} Tr /F 26 Tf 56 TL 30 266 Td " + "".join(f"({x}) ' " for x in lines) + "ET"


@pytest.mark.parametrize("degrees", [0, 4, 90, 180, 270])
def test_a_turned_scan_is_read_in_order(read, degrees):
    scan = drawn(LINES).rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    assert read(scan).text.splitlines() == LINES


def test_a_line_has_its_place_in_the_picture(read):
    [line] = read(drawn(["Invoice 20417"], (1400, 2000), origin=(700, 500))).lines
    assert line[2:] == pytest.approx((0.5, 0.25, 0.12, 0.017), abs=0.01)


def test_a_long_screenshot_is_read(read):
    assert read(drawn(LINES, (720, 12_000), step=3950)).text.splitlines() == LINES


def test_small_print_on_a_large_drawing_is_read(read):
    sheet = drawn(["Checked by Wexcombe"], (7000, 5000), 30, origin=(3350, 4700))
    ImageDraw.Draw(sheet).rectangle((200, 200, 6800, 4900), outline="black", width=4)
    assert read(sheet).text.lower() == "checked by wexcombe"


def test_a_picture_with_no_text_gets_one_small_pass(read, monkeypatch):
    seen, text_map = [], Networks.text_map

    def counted(networks, pixels):
        seen.append(pixels.shape[0] * pixels.shape[1])
        return text_map(networks, pixels)

    monkeypatch.setattr(Networks, "text_map", counted)
    with Image.open(CAT) as cat:
        assert read(cat.resize((4000, 3000))).lines == ()
    [pixels] = seen
    assert pixels < 500_000


def test_columns_of_running_text_are_read_one_after_the_other():
    heading = TextBox(500, 20, 700, 20, 0)
    columns = [TextBox(x, 60 + 24 * row, 400, 20, 0) for x in (250, 700) for row in range(6)]
    assert reading_order([heading, *columns]) == list(range(13))
    table = [
        TextBox(x, 24 * row, wide, 20, 0) for row in range(6) for x, wide in ((0, 400), (500, 80))
    ]
    assert reading_order(table) == list(range(12))


@pytest.mark.parametrize(
    "lines",
    [
        [
            "Договор аренды квартиры",
            "Стороны несут ответственность",
            "РЕСТОРАН",  # noqa: RUF001
            "Итого 1500 рублей",
        ],
        ["חוזה שכירות דירה", "השוכר מתחייב לשלם את החשמל", "תודה", "1500"],
    ],
    ids=["Russian", "Hebrew"],
)
def test_an_unknown_script_gives_its_numbers_and_no_lookalikes(read, lines):
    try:
        font = ImageFont.truetype("DejaVuSans.ttf", 26)
    except OSError:
        pytest.skip("needs the font DejaVu Sans")
    assert read(drawn(lines, font=font)).text == "1500"


def test_latin_words_among_foreign_text_stay():
    texts = ["   ", "  ", "CET HA Visa 4821 py6."]
    box = TextBox(0, 0, 200, 20, 0)
    lines = [ReadBox(box, Reading(text, np.ones(len(text)))) for text in texts]
    assert [line.reading.text for line in without_lookalikes(lines)] == ["Visa 4821"]
    assert [line.reading.text for line in without_lookalikes(lines[2:])] == texts[2:]


@pytest.mark.parametrize("page", ["/Rotate 90", "/Rotate 180", "/CropBox[20 10 500 250]"])
def test_a_pdf_gives_its_own_text_once(read, page):
    lines = read(pdf(typeset(LINES), page)).lines
    assert [(line.text, line.confidence) for line in lines] == [(text, 1) for text in LINES]


@pytest.mark.parametrize("page", ["", "/Rotate 90", "/Rotate 270"])
def test_text_that_is_drawn_sideways_keeps_its_order(page):
    data = pdf(f"0 0.4 -0.4 0 300 10 cm {typeset(LINES)}", page)
    assert [line.text for line in Document("a", data).part().opened.own_lines()] == LINES


def test_an_index_without_ocr_holds_no_text_of_a_pdf(photo_run, as_default, tmp_path):
    """People who keep documents' words out of an index rely on that."""
    letter, path = tmp_path / "a.pdf", tmp_path / "x.db"
    letter.write_bytes(pdf(typeset(LINES)))
    for ocr in (False, True):
        assert veilcap.build_index(letter, path, model=photo_run, ocr=ocr).written == 1
        assert (b"marmalade" in path.read_bytes()) == ocr


def test_a_pdf_gives_a_script_that_ocr_cannot_read(read):
    word = "электричество"
    names = "".join(f"/uni{ord(letter):04X}" for letter in word)
    content = f"BT /F 11 Tf 30 200 Td <{bytes(range(128, 128 + len(word))).hex()}> Tj ET"
    assert read(pdf(content, font=f"/Encoding<</Differences[128{names}]>>")).text == word


def test_a_scan_is_read_between_its_stamps(read):
    stamps = "BT /F 9 Tf 400 248 Td (Case 1:24-cv-0042) Tj 0 -240 Td (Page 7) Tj ET"
    text = read(pdf(stamps, scan=drawn(LINES))).text
    assert text.splitlines() == ["Case 1:24-cv-0042", *LINES, "Page 7"]


def test_a_scan_is_read_under_a_watermark(read):
    watermark = "BT 3 Tr /F 90 Tf 0.9 0.4 -0.4 0.9 80 20 Tm (DRAFT) Tj ET"
    assert set(read(pdf(watermark, scan=drawn(LINES))).text.splitlines()) == {"DRAFT", *LINES}


def test_a_scan_with_a_hidden_layer_is_not_read_twice(read):
    import pypdfium2

    scan = pypdfium2.PdfDocument(pdf(typeset(LINES)))[0].render().to_pil()
    lines = read(pdf(typeset(LINES, mode=3), scan=scan)).lines
    assert [(line.text, line.confidence) for line in lines] == [(text, 1) for text in LINES]


@pytest.mark.parametrize("table", [7, 8], ids=["wrong letters", "private use"])
def test_a_broken_layer_gives_way_to_ocr(read, table):
    assert read(pdf(typeset(LINES), font=f"/ToUnicode {table} 0 R")).text.splitlines() == LINES
