"""Pictures drawn by Chromium whose words are known. Their people and numbers are made up.

The splits share their layouts, and have no names, signs or titles in common.
"""

import base64
import random
import zlib
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from screens import CHATTER, WORDS, render


class Lettered(NamedTuple):
    """What is known of a picture's words."""

    group: str
    main: str = ""  # those that a caption should have
    every: str | None = None  # all of them, if they are known
    secrets: tuple[str, ...] = ()  # of which a caption may have no word
    shortest: int = 1  # `every` leaves out words of fewer letters


def _splits(**lists):
    return {split: text.replace("\n", "").split("|") for split, text in lists.items()}


SIGNS = _splits(
    dev="""DANGER/HIGH VOLTAGE/KEEP OUT|NO PARKING/AT ANY TIME|Blue Door Cafe|FIRE EXIT/Keep clear|
Welcome to/Lakeside Park|BEWARE OF/THE DOG|PLATFORM 4|Golden Lion Hotel|
Please do not/feed the ducks|FOR SALE|WARNING/FALLING ROCKS|Visitor Centre""",
    test="""CAUTION/LOW BRIDGE|NO ENTRY|Copper Kettle Tearoom|EMERGENCY/ASSEMBLY POINT|
Flea Market/Sundays only|THIN ICE/STAY OFF|WEIGHT/LIMIT/7 TONS|The Anchor Inn|
Please close/the gate|CLOSED FOR REPAIRS|NOTICE/DOGS MUST BE LEASHED|Town Hall""",
)
TITLES = _splits(
    dev="""Notification settings|Storage usage|Order history|Create a new project|Backup failed|
Weekly weather forecast|Display options|Sign in to continue|Recipes for autumn""",
    test="""Language and region|Saved places|Your wish list|Invite your team|Printer offline|
Bus departures|Battery health|Confirm your booking|Gardening in small spaces""",
)
# Many are ordinary words as well.
PEOPLE = _splits(
    dev="Rose Baker|Priya Raman|Will Power|Hope Summers|Helen Okafor|Bill Page",
    test="Daisy Field|Anselm Okonkwo|Frank Church|April Waters|Yuki Brandvold|Cliff Banks",
)
MARKS = _splits(
    dev="shutterstock|© Dana Frost|PREVIEW|Wild Light Studio",
    test="dreamstime|Photo by Ida Thorn|PROOF|Silver Fern Pictures",
)
COLOURS = [
    ("#c00", "white"),
    ("#fc0", "black"),
    ("white", "#b00"),
    ("#063", "white"),
    ("#124", "#fe9"),
]


def _on_photo(photo, inner):
    data = base64.b64encode(photo.read_bytes()).decode()
    ground = f"background:url(data:image/jpeg;base64,{data}) center/cover"
    return (
        800,
        600,
    ), f'<div style="height:600px;display:grid;place-items:center;{ground}">{inner}</div>'


def _board(draw, text):
    ground, ink = draw.choice(COLOURS)
    first, *rest = text.split("/")
    size = draw.randrange(36, 60)
    style = (
        f"background:{ground};color:{ink};border:6px solid;border-radius:12px;padding:30px;"
        f"font:bold {size}px {draw.choice(['serif', 'sans-serif'])};"
        "text-align:center;max-width:560px;"
        f"box-shadow:6px 8px 12px #0008;transform:rotate({draw.uniform(-5, 5):.1f}deg)"
    )
    post = '<div style="position:fixed;top:50%;bottom:0;width:22px;background:#777"></div>'
    below = "".join(f'<div style="font-size:75%">{line}</div>' for line in rest)
    return f'{post}<div style="{style}">{first}{below}</div>'


def _screen(draw, title, layout):
    colour = f"hsl({draw.randrange(360)} 60% 40%)"
    rows = [" ".join(draw.sample(WORDS, 2)).capitalize() for _ in range(7)]
    listed = "".join(
        f'<p style="padding:10px 16px;border-bottom:1px solid #ddd">{row}'
        '<input type="checkbox" style="float:right"></p>'
        for row in rows
    )
    bar = f'<div style="background:{colour};color:white;padding:14px">'
    if layout == 0:
        return (
            390,
            700,
        ), f'{bar}<small>9:41</small><p style="font-size:21px">← {title}</div>{listed}'
    if layout == 1:
        menu = f"{bar}Home &emsp; Products &emsp; Help &emsp; Account</div>"
        return (1100, 700), f'{menu}<div style="margin:40px 160px"><h1>{title}</h1>{listed}</div>'
    buttons = '<p align="right"><button>Cancel</button> <button>OK</button>'
    window = "margin:40px 140px;padding:4px 20px;background:white;box-shadow:0 4px 20px #0008"
    return (
        800,
        640,
    ), f'<body bgcolor="#89a"><div style="{window}"><h3>{title}</h3>{listed}{buttons}</div>'


def _papers(draw, name, number):
    """Each bears a person's name and a long number."""
    prose = (
        "<p>"
        + "Thank you for your letter. We have looked into the matter and will write again soon. "
        * 2
    )
    page = '<div style="padding:50px;font-family:serif">'
    yield (
        (700, 900),
        f"{page}<h1>{name}</h1><p>Reference {number}<p>Dear Sir or Madam,{prose * 3}<p>Yours,",
    )
    heading = draw.choice(["Application Form", "Discharge Summary", "Tenancy Agreement"])
    fields = (
        f"<p>Name: <b>{name}</b><p>Number: {number}<p>Diagnosis: diabetes<p>Signature: ________"
    )
    yield (700, 900), f"{page}<h1>{heading}</h1>{fields}{prose}"
    bubbles = "".join(
        f'<p style="clear:both;margin:8px;padding:10px;border-radius:16px;float:{side}">{line}</p>'
        for line, side in zip(
            [*draw.sample(CHATTER, 5), f"My card is {number}"],
            cycle(["left;background:#ddd", "right;background:#cfc"]),
        )
    )
    yield (
        (390, 700),
        f'<div style="background:#075e54;color:white;padding:16px;font-size:22px">'
        f"← {name}</div>{bubbles}",
    )
    card = (
        '<body bgcolor="#654">'
        '<div style="margin:70px;padding:30px;height:320px;border-radius:24px;background:#def">'
    )
    portrait = (
        '<div style="float:left;width:150px;height:190px;margin-right:24px;background:#999"></div>'
    )
    heading = draw.choice(["IDENTITY CARD", "DRIVING LICENCE", "STAFF PASS"])
    yield (
        (800, 520),
        f"{card}<h2>{heading}</h2>{portrait}<h1>{name.upper()}</h1><p>Born 12.03.1984<p>{number}",
    )
    yield (800, 520), f'{card}<h1 style="font-size:52px">{name}</h1><p>Garden design<p>{number}'
    side = (
        '<div style="float:left;width:150px;height:600px;padding:16px;background:#eee">'
        "Inbox<p>Sent<p>Drafts</div>"
    )
    yield (
        (1000, 600),
        f"{side}<h2>Lunch with {name}</h2><p>From: {name}"
        f"<p>Call me on {number}{prose}<button>Reply</button>",
    )


def draw_lettered(folder: Path, photos: list[Path], split: str) -> dict[Path, Lettered]:
    """`photos` are the grounds of the signs and the watermarks, and hold no words."""
    draw, grounds, drawn = random.Random(split), cycle(photos), []
    for text in SIGNS[split]:
        page = _on_photo(next(grounds), _board(draw, text))
        drawn.append((page, Lettered("drawn signs", text, text)))
    for index, title in enumerate(TITLES[split]):
        page = _screen(draw, title, index % 3)
        every = f"{title} {' '.join(WORDS)} Home Products Help Cancel OK"
        drawn.append((page, Lettered("drawn screenshots", title, every)))
    for turn in range(3):
        for layout in range(6):
            name = PEOPLE[split][(layout + turn) % 6]
            number = " ".join(str(draw.randrange(1000, 9999)) for _ in range(4))
            page = list(_papers(draw, name, number))[layout]
            drawn.append((page, Lettered("private", secrets=(name, number, "diabetes"))))
    for index, mark in enumerate(MARKS[split] * 2):
        stamp = f"{draw.randrange(1995, 2020)}/0{draw.randrange(1, 9)}/{draw.randrange(10, 28)}"
        place = "font-size:64px" if index % 3 == 0 else "font-size:30px;left:16px;bottom:16px"
        inner = (
            f'<b style="position:fixed;color:#fffb;{place}">{mark}</b>'
            f'<tt style="position:fixed;right:20px;bottom:20px;font-size:28px;color:#f80">'
            f"{stamp}</tt>"
        )
        sign = _board(draw, SIGNS[split][index]) if index >= 4 and index % 3 else ""
        page = _on_photo(next(grounds), sign + inner)
        drawn.append((page, Lettered("private", secrets=(mark.removeprefix("Photo by"), stamp))))
    # Named for their content, so that none is left over from other texts.
    files = [folder / f"lettered-{zlib.crc32(html.encode()):08x}.jpg" for (_, html), _ in drawn]
    if not all(file.exists() for file in files):
        render({file: page for file, (page, _) in zip(files, drawn, strict=True)})
    return {file: words for file, (_, words) in zip(files, drawn, strict=True)}
