"""Screenshots drawn by Chromium: no public set of them is at hand."""

import random
import shutil
from pathlib import Path

WORDS = [
    "account",
    "archive",
    "budget",
    "calendar",
    "camera",
    "delivery",
    "document",
    "export",
    "folder",
    "garden",
    "invoice",
    "journey",
    "kitchen",
    "library",
    "meeting",
    "message",
    "network",
    "office",
    "payment",
    "printer",
    "project",
    "report",
    "schedule",
    "storage",
    "ticket",
    "update",
    "weather",
    "window",
]
CHATTER = [
    "Are we still on for lunch?",
    "Running a bit late, sorry",
    "Did you get the parcel?",
    "Yes, it came today",
    "Can you call me back?",
    "Sounds good to me",
    "I left the keys on the table",
    "See you there",
]


def _phrase(draw, count):
    return " ".join(draw.sample(WORDS, count)).capitalize()


def _bar(text, colour):
    return f'<div style="background:{colour};color:white;padding:14px;font-size:18px">{text}</div>'


def _chat(draw, colour):
    bubbles = "".join(
        f'<p style="clear:both;margin:8px 12px;padding:10px;border-radius:16px;{side}">{line}</p>'
        for line in draw.sample(CHATTER, 7)
        for side in [
            draw.choice(
                [f"float:right;background:{colour};color:white", "float:left;background:#ddd"]
            )
        ]
    )
    field = '<input placeholder="Message" style="position:fixed;bottom:12px;left:5%;width:85%">'
    return (390, 700), _bar(f"← {_phrase(draw, 1)} group", colour) + bubbles + field


def _settings(draw, colour):
    rows = "".join(
        f'<p style="padding:8px 16px;border-bottom:1px solid #ddd">{_phrase(draw, 2)}'
        f'<input type="checkbox" style="float:right" {draw.choice(["checked", ""])}></p>'
        for _ in range(10)
    )
    return (390, 700), _bar("← Settings", colour) + rows


def _site(draw, colour):
    cards = "".join(
        f'<div style="flex:1;margin:20px;padding:20px;box-shadow:0 0 8px #aaa"><h3>'
        f"{_phrase(draw, 2)}</h3><p>{_phrase(draw, 16)}.</p><button>Learn more</button></div>"
        for _ in range(3)
    )
    menu = " &emsp; ".join(["Home", *(_phrase(draw, 1) for _ in range(4)), "Sign in"])
    title = f'<h1 style="margin:70px;text-align:center">{_phrase(draw, 4)}</h1>'
    return (1200, 700), f'{_bar(menu, colour)}{title}<div style="display:flex">{cards}</div>'


def _editor(draw, colour):
    lines = "".join(
        f'<span style="color:#c586c0">def</span> <span style="color:#dcdcaa">{a}_{b}</span>({c}):\n'
        f'    <span style="color:#c586c0">return</span> {c}.get(<span style="color:#ce9178">"{a}"'
        f"</span>, {draw.randrange(99)})\n\n"
        for a, b, c in (draw.sample(WORDS, 3) for _ in range(11))
    )
    code = f'<pre style="margin:0;padding:20px;background:#1e1e1e;color:#ddd">{lines}</pre>'
    return (1000, 600), _bar("File &ensp; Edit &ensp; View &ensp; Run &ensp; Help", "#333") + code


def _mail(draw, colour):
    rows = "".join(
        f'<tr style="height:38px"><td><input type="checkbox"> ☆<td><b>{_phrase(draw, 1)} team</b>'
        f"<td>{_phrase(draw, 7)}<td>{draw.randrange(8, 18)}:{draw.randrange(10, 60)}"
        for _ in range(15)
    )
    side = "<p>".join(["<button>Compose</button>", "Inbox", "Sent", "Drafts", "Bin"])
    body = f'<div style="width:140px;padding:16px">{side}</div><table style="flex:1">{rows}</table>'
    top = _bar('Mail &emsp; <input placeholder="Search" size="60">', colour)
    return (1200, 700), f'{top}<div style="display:flex">{body}</div>'


def draw_screens(folder: Path, count: int, seed: str) -> list[Path]:
    draw, kinds, pages = random.Random(seed), (_chat, _settings, _site, _editor, _mail), {}
    for index in range(count):
        colour = f"hsl({draw.randrange(360)} 60% 40%)"
        pages[folder / f"screen-{seed}-{index:02}.png"] = kinds[index % len(kinds)](draw, colour)
    render(pages)
    return list(pages)


def render(pages: dict[Path, tuple[tuple[int, int], str]]) -> None:
    """Write each file, from its width and height and its HTML."""
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page()
        for file, ((width, height), body) in pages.items():
            page.set_viewport_size({"width": width, "height": height})
            page.set_content(f'<body style="margin:0;font-family:sans-serif">{body}')
            page.screenshot(path=file)
