"""Videos in the Library view, in real Chromium."""

import pytest
from browsing import press
from clips import held, scene, write_clip
from playwright.sync_api import expect

FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
RATE, SHOT_SECONDS = 5, 4


@pytest.fixture
def originals(tmp_path):
    """Two videos. Browsers play only the first's codec."""
    videos = {}
    for name, codec, first in (("new.webm", "libvpx", 0), ("old.avi", "mpeg4", 3)):
        shots = [(scene(first + number), SHOT_SECONDS) for number in range(3)]
        path = write_clip(tmp_path / name, held(*shots, rate=RATE), codec, rate=RATE)
        videos[name] = path.read_bytes()
    return videos


@pytest.fixture
def open_last_shot(enter, archive):
    """Find a video's last frame by its caption, and open it. Gives the page and the frame."""

    def open_last_shot(name, **options):
        [video] = [hit for hit in archive.browse()[0] if hit.file.startswith(name)]
        frame = archive.parts(video.id)[-1]
        assert frame.time >= SHOT_SECONDS
        archive.correct({frame.id: "A zebra"})
        page = enter(2, **options)
        page.get_by_role("searchbox").press_sequentially("zebra\n")
        expect(page.locator(".tile .moment")).to_have_text([f"▶ 0:{int(frame.time):02}"])
        with page.expect_response(f"**/library/{frame.id}/picture?*"):
            page.locator(".tile").click()
        return page, frame

    return open_last_shot


def note_first_frame(page):
    page.locator("#player").evaluate(
        "x => x.addEventListener('playing', () => (x.beganAt = x.currentTime), { once: true })"
    )


def test_a_hit_plays_from_its_frame_and_the_strip_moves_the_player(open_last_shot):
    page, frame = open_last_shot("new.webm")
    player = page.locator("#player")
    note_first_frame(page)
    with page.expect_response("**/original?*") as fetched:
        page.get_by_role("button", name="Play from").press("Enter")
    assert (fetched.value.status, fetched.value.headers["content-type"]) == (206, "video/webm")
    expect(player).to_be_focused()
    page.wait_for_function("() => document.getElementById('player').beganAt")
    assert player.evaluate("x => x.beganAt") >= frame.time - 0.01
    player.evaluate("x => x.pause()")
    page.locator("#parts button").first.click()
    assert player.evaluate("x => x.currentTime") < SHOT_SECONDS
    page.locator("#parts button").last.click()
    expect(page.locator("#viewer-name")).to_have_text("new.webm")
    page.keyboard.press("Escape")
    expect(page.locator("#viewer")).to_be_hidden()
    assert player.get_attribute("src") is None


def test_a_link_that_has_run_out_is_renewed(open_last_shot):
    page, _ = open_last_shot("new.webm")
    player = page.locator("#player")
    press(page, "Play from")
    expect(player).to_be_visible()
    player.evaluate("x => { x.pause(); x.currentTime = 2; }")
    page.evaluate("() => { performance.now = () => 1e9; }")
    note_first_frame(page)
    with page.expect_response("**/link"):
        player.dispatch_event("error")
    page.wait_for_function("() => document.getElementById('player').beganAt")
    assert player.evaluate("x => x.beganAt") >= 2
    expect(page.locator("#player-message")).to_be_empty()


def test_an_unknown_codec_leaves_the_frames_and_the_original(open_last_shot, tmp_path):
    page, _ = open_last_shot("old.avi")
    press(page, "Play from")
    expect(page.locator("#player-message")).to_contain_text("cannot play this video")
    expect(page.locator("#viewer-picture")).to_be_visible()
    expect(page.locator("#parts img").first).to_be_visible()
    with page.expect_download() as download:
        press(page, "Download original")
    assert download.value.suggested_filename == "old.avi"
    assert download.value.path().read_bytes() == (tmp_path / "old.avi").read_bytes()


def test_a_browser_that_buffers_on_disk_gets_no_secret_video_unasked(open_last_shot):
    page, _ = open_last_shot("new.webm", user_agent=FIREFOX)
    page.get_by_role("button", name="Play from").dblclick()
    expect(page.locator("#player-message")).to_contain_text("temporary file")
    assert page.locator("#player").get_attribute("src") is None
    press(page, "Play anyway")
    expect(page.locator("#player")).to_be_visible()
