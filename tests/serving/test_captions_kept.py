"""The Captions view keeps people's words, and its downloads name the right files."""

import json

import pytest
from browsing import (
    PHONE,
    TOKEN,
    choose,
    drop,
    expect_progress,
    never_warn,
    overflows,
    press,
    rows,
    stored,
    wait_for_slots,
)
from playwright.sync_api import expect

import veilcap
from veilcap.ciphers import cipher_for
from veilcap.ciphers.age.sealed import seal
from veilcap.media.decoding import read_photo
from veilcap.storage.sources import Source

NEW_TOKEN = "the-token-of-the-next-start"


def encrypted(photo, key):
    if isinstance(key, veilcap.AgeKey):
        return b"".join(seal(Source.holding("", photo), key.public_keys))
    return cipher_for(key).seal(read_photo(photo, "", 32), key)


def test_an_undone_edit_comes_back_even_after_a_reload(serve, visit, photos):
    never_warn(page := visit(serve()))
    choose(page, {"a.png": photos[0]})
    expect_progress(page, "1 captioned")
    box = page.get_by_label("Caption of a.png")
    models = box.input_value()
    for text in ("First", "Second"):
        box.fill(text)
        press(page, "Undo edit")
        expect(box).to_have_value(models)
    page.reload()
    box.fill("Third")
    for text in ("Second", "First", "Third"):
        press(page, "Redo edit")
        expect(box).to_have_value(text)


def test_removed_edits_stay_until_they_are_discarded(serve, visit, photos):
    never_warn(page := visit(serve()))
    choose(page, {"a.png": photos[0], "b.png": photos[1]})
    expect_progress(page, "2 captioned")
    page.get_by_label("Caption of a.png").fill("Mine")
    press(page, "Clear")
    page.reload()
    expect(page.locator("#kept-count")).to_contain_text("Your edits of 1 removed file")
    assert "b.png" not in stored(page)
    press(page, "Bring back")
    expect(page.locator(".card textarea")).to_have_value("Mine")

    press(page, "Remove: a.png")
    press(page, "Close")
    choose(page, {"a.png": photos[0]})
    expect(page.locator(".card textarea")).to_have_value("Mine")

    press(page, "Clear")
    press(page, "Close")
    press(page, "Discard these edits")
    expect(page.locator("#kept")).to_be_hidden()
    assert "Mine" not in stored(page)


def test_a_file_that_was_added_anew_is_not_brought_back_twice(serve, visit, photos):
    page = visit(serve())
    choose(page, {"a.png": photos[0], "b.png": photos[1]})
    expect_progress(page, "2 captioned")
    press(page, "Clear")
    choose(page, {"a.png": photos[0]})
    expect_progress(page, "1 captioned")
    press(page, "Bring back")
    expect(page.locator(".name")).to_have_text(["b.png", "a.png"])


def test_the_bar_of_removals_covers_no_button_on_a_phone_and_closes(serve, visit, photos):
    page = visit(serve(), **PHONE)
    name = f"{'a long name ' * 10}.png"
    choose(page, {name: photos[0], "b.png": photos[1], "c.png": photos[2]})
    expect_progress(page, "3 captioned")
    expect(page.locator(".tracing:visible")).to_have_count(0)
    press(page, f"Remove: {name}")
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    last, bar = (page.locator(x).last.bounding_box() for x in (".card", "#removal"))
    assert last["y"] + last["height"] <= bar["y"]
    assert not overflows(page)
    press(page, "Close")
    expect(page.locator("#removal:visible, #kept:visible")).to_have_count(0)


@pytest.mark.parametrize("cipher", ["age", "drpe", "blocks"])
def test_nothing_of_any_ciphertext_is_ever_stored_in_the_clear(serve, visit, photos, cipher):
    makers = {"age": veilcap.AgeKey.generate, "drpe": veilcap.Key.generate}
    key = makers[cipher]() if cipher in makers else veilcap.ResearchKey.generate(cipher)
    page = visit(serve(key=key, token=TOKEN), f"/?token={TOKEN}")
    page.evaluate(
        """() => {
          const setItem = Storage.prototype.setItem;
          window.written = [];
          Storage.prototype.setItem = function (...pair) {
            written.push(...pair);
            setItem.apply(this, pair);
          };
        }"""
    )
    choose(page, {"private.png": encrypted(photos[0], key)})  # whose name gives no hint
    page.get_by_label("Caption of private.png").fill("A zebra")
    expect(page.locator(".badge").first).to_have_text("Ciphertext")
    expect(page.get_by_role("button", name="Encrypt: ")).to_have_count(0)
    choose(page, {"plain.png": photos[1]})
    expect_progress(page, "2 captioned · 1 edited")
    written = " ".join(page.evaluate("written"))
    assert [word in written for word in ("plain.png", "private.png", "A zebra")] == [1, 0, 0]
    page.reload()
    expect(page.get_by_label("Caption of private.png")).to_have_value("A zebra")


def test_a_browser_that_cannot_seal_keeps_only_what_is_plain(serve, visit, photos, key):
    page = visit(serve(key=key))
    page.add_init_script("delete Crypto.prototype.subtle")  # as over plain HTTP
    page.reload()
    choose(page, {"plain.png": photos[0]})
    expect_progress(page, "1 captioned")
    expect(page.locator("#draft-trouble")).to_be_empty()
    choose(page, {"private.drpe": encrypted(photos[1], key)})
    expect_progress(page, "2 captioned")
    expect(page.locator("#draft-trouble")).to_contain_text("will not outlive a reload")
    page.reload()
    expect(page.locator(".name")).to_have_text(["plain.png"])


def test_sealed_work_outlives_a_restart_and_waits_for_its_key(serve, visit, photos, key):
    server = serve(key=key, token=TOKEN, is_token_new=True)
    page = visit(server, f"/?token={TOKEN}")
    choose(page, {"a.drpe": encrypted(photos[0], key)})
    page.get_by_label("Caption of a.drpe").fill("A zebra")
    expect_progress(page, "1 captioned · 1 edited")

    server = serve(after=server, key=veilcap.Key.generate(), token=TOKEN, is_token_new=True)
    page.goto(f"{server.url}/?token={TOKEN}")
    expect(page.locator("#draft-trouble")).to_contain_text("1 file is sealed under another key")
    expect(page.locator(".card")).to_have_count(0)

    server = serve(after=server, key=key, token=NEW_TOKEN, is_token_new=True)
    page.goto(f"{server.url}/?token={NEW_TOKEN}")
    expect(page.get_by_label("Caption of a.drpe")).to_have_value("A zebra")
    expect(page.locator("#draft-trouble")).to_be_empty()


def test_a_card_outlives_the_restart_that_it_asks_for(serve, visit, photos, key):
    page, file = visit(server := serve()), {"a.drpe": encrypted(photos[0], key)}
    choose(page, file)
    expect(page.locator(".card .error")).to_contain_text("start the server with its key")
    wait_for_slots(page, 1)
    server = serve(after=server, key=key, token=TOKEN, is_token_new=True)
    page.goto(f"{server.url}/?token={TOKEN}")
    expect_progress(page, "0 captioned · 1 failed")
    choose(page, file)
    expect_progress(page, "1 captioned")


def test_what_the_first_release_left_in_the_tab_is_read(serve, visit):
    page, answer = visit(serve()), {"caption": "A dog", "confidence": 0.5}
    first = {"id": 1, "given": "a.png", "name": "a.png", "size": 1, "cipher": None}
    first |= {"answer": answer, "edit": None, "secret": False}
    second = first | {"id": 2, "name": "a (2).png", "edit": "Mine"}
    page.evaluate("x => sessionStorage['veilcap / captions'] = x", json.dumps([first, second]))
    for _ in range(2):
        page.reload()
        expect_progress(page, "2 captioned · 1 edited")
        expect(page.locator(".name")).to_have_text(["a.png", "a.png"])


def test_a_good_file_takes_the_place_of_a_failed_one(serve, visit, photos, tmp_path):
    page = visit(server := serve())
    choose(page, {"a.png": b"bad"})
    expect_progress(page, "0 captioned · 1 failed")
    choose(page, {"a.png": photos[0]})
    expect_progress(page, "1 captioned")
    expect(page.locator("#notice")).to_contain_text("In place of the file that failed")
    assert rows(page, tmp_path) == [("a.png", server.post(photos[0]).json()["caption"])]

    # A file that only the connection failed is not at fault, so it stays.
    page.route("**/v1/captions*", lambda route: route.abort(), times=1)
    choose(page, {"b.png": photos[1]})
    expect_progress(page, "1 captioned · 1 failed")
    choose(page, {"b.png": photos[2]})
    expect_progress(page, "2 captioned · 1 failed")


def test_rows_have_their_files_own_names_and_namesakes_are_told(serve, visit, photos, tmp_path):
    page, paths = visit(serve()), ["x/a.png", "y/a.png", "y/a (2).png"]
    for number, path in enumerate(paths):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_bytes(photos[number])
        choose(page, {path[2:]: photos[number]})
        page.locator(".card textarea").nth(number).fill(f"Of {path}")
    expect(page.locator(".note", has_text="Another file is called a.png too")).to_have_count(2)
    assert rows(page, tmp_path) == [(path[2:], f"Of {path}") for path in paths]
    expect(page.locator("#notice")).to_contain_text("cannot tell them apart: a.png.")

    drop(page, tmp_path / "x", tmp_path / "y")
    expect(page.locator(".name")).to_have_text(paths)
    expect(page.locator(".note:visible")).to_have_count(0)
    assert rows(page, tmp_path) == [(path, f"Of {path}") for path in paths]


def test_failed_cards_keep_their_causes_over_a_reload(serve, visit, photos, key):
    never_warn(page := visit(server := serve(key=key, upload_bytes=2**20)))
    cut = encrypted(photos[0], key)[:-1]
    choose(page, {"bad.png": b"bad", "large.png": bytes(2**20 + 1), "cut.drpe": cut})
    expect_progress(page, "0 captioned · 3 failed")
    causes = page.locator(".card .error").all_text_contents()
    assert len(set(causes)) == 3
    assert causes[2].startswith("Truncated")
    assert "--repair" not in causes[2]
    server.hold(photos[0])
    choose(page, {"waiting.png": photos[1]})
    server.wait_for(2)
    page.reload()
    expect(page.locator(".card .error")).to_contain_text([*causes, "The page was reloaded"])


def test_a_keystroke_touches_only_its_own_card(serve, visit):
    page, answer = visit(serve()), {"caption": "A dog", "confidence": 0.5}
    page.route("**/v1/captions*", lambda route: route.fulfill(json=answer))
    choose(page, {f"{number}.png": bytes([number]) for number in range(20)})
    expect_progress(page, "20 captioned")
    expect(page.locator(".badge", has_text="No preview")).not_to_have_count(0)
    counts = page.evaluate(
        """async () => {
          const { items } = await import("./page/captions/batch.js");
          const counts = { read: new Set(), stored: [] };
          for (const item of items.all()) {
            const { answer } = item;
            const get = () => (counts.read.add(item.name), answer);
            Object.defineProperty(item, "answer", { get });
          }
          Storage.prototype.setItem = (_, text) => counts.stored.push(JSON.parse(text).length);
          const box = document.querySelector(".card textarea");
          box.value += "s";
          box.dispatchEvent(new Event("input"));
          for (let turn = 0; turn < 10; turn++) await null;
          return { read: [...counts.read], stored: counts.stored };
        }"""
    )
    assert counts == {"read": ["0.png"], "stored": [1]}
    expect_progress(page, "20 captioned · 1 edited")


@pytest.mark.parametrize("given", ["an-earlier-token-1", f"{TOKEN}).", f"{TOKEN}%E2%80%9D", ""])
def test_a_link_that_is_refused_says_so(serve, visit, given):
    page = visit(server := serve(token=TOKEN), f"/?token={given}")
    expect(page.locator("#token-error")).to_contain_text("The token in that link was refused")
    page.locator("#token").press_sequentially(f"{server.url}/?token={TOKEN}\n")
    expect(page.locator("#model")).to_contain_text("Model")
    serve(after=server, token=NEW_TOKEN)
    page.reload()
    expect(page.locator("#token-error")).to_contain_text("no longer signed in")
