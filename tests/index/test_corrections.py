"""A correction stays with its own picture, until someone asks for it to be erased."""

import csv
import io
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageFont

import veilcap
from veilcap.jobs.indexing import IndexJob

TURNED = Image.Transpose.ROTATE_90


def invoice(number, size=(850, 1100), font_size=22):
    page = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(font_size)
    draw.text((60, 60), f"Invoice no. {number}", 0, font)
    for line in range(5):
        draw.text((60, 200 + 2 * font_size * line), "Paper, toner and staples   12.50", 0, font)
    return page


def with_orientation(file, orientation):
    """As photo programs do it: only the metadata changes."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    segment, data = exif.tobytes(), Path(file).read_bytes()
    if data[2:4] == b"\xff\xe1":
        data = data[:2] + data[4 + int.from_bytes(data[4:6]) :]
    Path(file).write_bytes(
        b"\xff\xd8\xff\xe1" + (len(segment) + 2).to_bytes(2) + segment + data[2:]
    )


def turn_pixels(file):
    Image.open(file).transpose(TURNED).save(file)


@pytest.fixture
def edited(held):
    return lambda: {name: x["caption"] for name, x in held().items() if x.get("edited")}


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize(
    ("suffix", "change"),
    [
        ("jpg", lambda file: with_orientation(file, 6)),
        ("jpg", lambda file: Image.open(file).save(file, comment=b"five stars")),
        ("jpg", turn_pixels),
        ("png", turn_pixels),
    ],
)
def test_a_turned_or_rated_picture_is_the_same(index, correct, edited, suffix, change, renamed):
    invoice(4822, (1701, 1203)).save(file := Path(f"photos/x.{suffix}"))
    index()
    correct({file.name: "Mine"})
    change(file)
    if renamed:
        file = file.rename(file.with_stem("y"))
    result = index()
    assert edited() == {file.name: "Mine"}
    assert "missing" not in result.err
    assert "correction" not in result.err + index("--prune").err


@pytest.mark.parametrize("suffix", ["jpg", "png", "pdf"])
@pytest.mark.parametrize(("size", "font_size"), [((850, 1100), 11), ((2480, 3508), 30)])
def test_another_digit_makes_another_picture(index, correct, edited, suffix, size, font_size):
    invoice(4826, size, font_size).save(file := Path(f"photos/x.{suffix}"))
    first = file.read_bytes()
    index()
    correct({file.name: "Paid"})
    invoice(4828, size, font_size).save(file)
    assert "Its correction is kept" in index().err
    assert edited() == {}
    index("--prune")
    file.with_stem("back").write_bytes(first)
    index()
    assert edited() == {f"back.{suffix}": "Paid"}


def scanned(number, seed):
    """On paper that is neither even nor free of grain."""
    page = np.asarray(invoice(number, (1240, 1754), 21).convert("L"), float) * 0.9
    page += np.linspace(-6, 6, 1240) + np.random.default_rng(seed).normal(0, 3, page.shape)
    return Image.fromarray(page.clip(0, 255).astype(np.uint8))


def night_sky(seed):
    draw = np.random.default_rng(seed)
    sky = draw.normal(10, 3, (1500, 2000)) + np.linspace(0, 25, 1500)[:, None]
    sky[draw.integers(0, 1500, 150), draw.integers(0, 2000, 150)] = 230
    return Image.fromarray(sky.clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
@pytest.mark.parametrize("pair", [lambda n: scanned(4826 + 2 * n, n), night_sky])
def test_noise_hides_no_difference(index, correct, edited, pair, suffix):
    pair(0).save(file := Path(f"photos/x.{suffix}"))
    index()
    correct({file.name: "Mine"})
    pair(1).save(file)
    index()
    assert edited() == {}


def test_known_look_alikes_stay_apart_when_they_are_renumbered(index, correct, edited):
    for name, quality in (("1.jpg", 90), ("2.jpg", 80)):
        invoice(4822).save(Path("photos", name), quality=quality)
    index()
    correct({"1.jpg": "Mine"})
    Path("photos/2.jpg").rename("photos/3.jpg")
    Path("photos/1.jpg").rename("photos/2.jpg")
    index()
    assert edited() == {"2.jpg": "Mine"}


def test_a_rated_copy_gets_the_correction_when_the_original_goes(index, correct, edited):
    Image.open("photos/a.png").save("photos/rated.png", dpi=(300, 300))
    index()
    correct({"a.png": "Mine"})
    Path("photos/a.png").unlink()
    index("--prune")
    assert edited() == {"rated.png": "Mine"}


@pytest.mark.parametrize("turn", list(Image.Transpose))
def test_a_pruned_picture_that_comes_back_turned(index, correct, edited, turn):
    invoice(4822).save("photos/x.png")
    index()
    correct({"x.png": "Mine"})
    Path("photos/x.png").unlink()
    index("--prune")
    invoice(4822).transpose(turn).save("photos/back.png")
    index()
    assert edited() == {"back.png": "Mine"}


def test_the_files_of_an_emptied_folder_are_named(index):
    Path("card").mkdir()
    invoice(4822).save("card/x.png")
    index("photos", "card")
    Path("card/x.png").unlink()
    assert "x.png: is in the index, but the file is missing" in index("photos", "card").err


def test_corrections_follow_pages_that_move(index, correct, edited):
    def scan(*numbers):
        first, *rest = map(invoice, numbers)
        first.save("photos/x.pdf", save_all=True, append_images=rest)
        index()

    scan(4821, 4822, 4823)
    correct({"x.pdf": "One", "x.pdf#page=2": "Two", "x.pdf#page=3": "Three"})
    scan(4823, 4822)
    assert edited() == {"x.pdf": "Three", "x.pdf#page=2": "Two"}
    scan(4824, 4822, 4821, 4823)
    assert edited() == {"x.pdf#page=2": "Two", "x.pdf#page=3": "One", "x.pdf#page=4": "Three"}


def test_pages_that_move_are_followed_after_a_kill(index, correct, edited, monkeypatch):
    def scan(*numbers):
        first, *rest = map(invoice, numbers)
        first.save("photos/x.pdf", save_all=True, append_images=rest)
        return index()

    def killed(_):
        raise KeyboardInterrupt

    scan(4821, 4822, 4823)
    correct({"x.pdf#page=2": "Two", "x.pdf#page=3": "Three"})
    with monkeypatch.context() as patch:
        patch.setattr(IndexJob, "_later_pages", killed)
        assert scan(4821, 4823, 4822).code != 0
    index()
    assert edited() == {"x.pdf#page=2": "Three", "x.pdf#page=3": "Two"}


def test_a_copy_that_is_turned_goes_on_sharing_its_correction(index, correct, edited):
    shutil.copy("photos/a.png", "photos/copy.png")
    index()
    correct({"a.png": "First"})
    turn_pixels("photos/copy.png")
    index()
    correct({"copy.png": "Second"})
    assert edited() == {"a.png": "Second", "copy.png": "Second"}


def test_an_offloaded_file_is_not_gone(index, correct, edited):
    index()
    correct({"a.png": "Mine"})
    Path("photos/a.png").unlink()
    Path("photos/.a.png.icloud").write_bytes(b"bplist00")
    assert "missing" not in index().err + index("--prune").err
    assert edited() == {"a.png": "Mine"}


def test_every_version_is_kept_and_a_stale_edit_is_refused(cli, index):
    index()
    with veilcap.Index.open("x.db") as opened:
        id = opened.search(like="photos/a.png")[0].id
        for caption in ("First", "Second", "Second", None):
            opened.correct({id: caption})
        assert [version.caption for version in opened.history(id)] == ["Second", "First"]
        opened.correct({id: "Third"}, expected={id: None})
        with pytest.raises(veilcap.ConflictError):
            opened.correct({id: "From a stale page"}, expected={id: "Second"})
    lines = [line.split("\t") for line in cli("corrections", "x.db").out.splitlines()]
    assert [line[:2] for line in lines] == [["a.png", x] for x in ("Third", "Second", "First")]


@pytest.mark.parametrize(
    ("target", "gone"),
    [
        ("a.png", ["a.png"]),
        ("trip/e\N{COMBINING ACUTE ACCENT} d.png", ["trip/é d.png"]),
        ("trip/", ["trip/c.png", "trip/é d.png"]),
        ("photos/trip/c.png", ["trip/c.png"]),
    ],
)
def test_forget_takes_names_and_paths(cli, index, correct, held, photos, target, gone):
    index()
    correct({name: f"About {number}" for number, name in enumerate(photos)})
    assert cli("index", "-o", "x.db", "--forget", target).out == f"{len(gone)} dropped\n"
    remaining = [name for name in photos if name not in gone]
    with veilcap.Index.open("x.db") as opened:
        assert list(held()) == [entry.file for entry in opened.corrections()] == remaining


def test_forget_refuses_what_is_unclear(cli, index, held):
    Path("other/trip").mkdir(parents=True)
    Image.effect_noise((64, 64), 90).save("other/trip/z.png")
    index("photos", "other")
    ambiguous, partial = (cli("index", "-o", "x.db", "--forget", x) for x in ("trip", "c.png"))
    assert (ambiguous.code, partial.code, len(held())) == (2, 2, 5)
    assert "other/trip" in ambiguous.err
    assert "photos/trip" in ambiguous.err
    assert "trip/c.png" in partial.err


def test_an_earlier_pictures_correction_is_erased_alone(cli, index, correct, edited):
    index()
    correct({"a.png": "Old"})
    Image.effect_noise((64, 64), 90).save("photos/a.png")
    index()
    correct({"a.png": "New"})
    assert "a.png#earlier=1:" in index("--prune").err
    assert cli("index", "-o", "x.db", "--forget", "a.png#earlier=1").code == 0
    assert edited() == {"a.png": "New"}
    assert b"Old" not in Path("x.db").read_bytes()


def test_forgetting_a_file_spares_the_picture_that_it_held_before(cli, index, correct):
    index()
    correct({"a.png": "Old"})
    Image.effect_noise((64, 64), 90).save("photos/a.png")
    index()
    assert "Its correction is kept" in cli("index", "-o", "x.db", "--forget", "a.png").err
    assert cli("corrections", "x.db").out == "a.png\tOld\tfile is gone\n"


class Archive:
    """Look-alike invoices, what a person does to them, and what the index then ought to say."""

    def __init__(self, seed, cli, index):
        self.draw, self.cli, self.run_index = random.Random(seed), cli, index
        self.on_disk, self.indexed, self.bin = {}, {}, []  # an invoice's number, by file name
        self.corrections, self.written, self.export = {}, set(), None
        self.count = 0
        shutil.rmtree("photos")
        Path("photos").mkdir()
        Image.new("RGB", (64, 64)).save("photos/anchor.png")  # so that the folder is never empty
        for _ in range(4):
            self.add()
        self.index()

    def fresh(self):
        self.count += 1
        return self.count

    def pick(self):
        return self.draw.choice(sorted(self.on_disk))

    def add(self, name=None):
        number = self.fresh()
        name = name or f"{number}.{self.draw.choice(['jpg', 'png'])}"
        invoice(4800 + number, (420, 300), 16).save(Path("photos", name))
        self.on_disk[name] = number

    def replace(self):
        self.add(self.pick())

    def turn(self):
        if (file := Path("photos", self.pick())).suffix == ".jpg":
            with_orientation(file, self.draw.randint(1, 8))
        else:
            turn_pixels(file)

    def rename(self):
        old = self.pick()
        new = f"{self.fresh()}{Path(old).suffix}"
        Path("photos", old).rename(Path("photos", new))
        self.on_disk[new] = self.on_disk.pop(old)

    def swap(self):
        first, second = self.pick(), self.pick()
        if Path(first).suffix == Path(second).suffix:
            files = Path("photos", first), Path("photos", second)
            for file, data in zip(files, [x.read_bytes() for x in files[::-1]], strict=True):
                file.write_bytes(data)
            self.on_disk |= {first: self.on_disk[second], second: self.on_disk[first]}

    def delete(self):
        if len(self.on_disk) > 2:
            file = Path("photos", self.pick())
            self.bin.append((self.on_disk.pop(file.name), file.suffix, file.read_bytes()))
            file.unlink()

    def restore(self):
        if self.bin:
            number, suffix, data = self.bin.pop()
            Path("photos", name := f"{self.fresh()}{suffix}").write_bytes(data)
            self.on_disk[name] = number

    def index(self, *options):
        assert self.run_index(*options).code == 0
        self.indexed = dict(self.on_disk)
        rows = {row["file"]: row for row in self.rows()}
        for name, number in self.on_disk.items():
            correction = rows[name]["caption"] if rows[name]["edited"] == "true" else None
            assert correction == self.corrections.get(number), name

    def prune(self):
        self.index("--prune")

    def edit(self):
        self.index()
        name, caption = self.pick(), f"Note {self.fresh()}"
        Path("mine.csv").write_text(f"file,caption\n{name},{caption}\n")
        assert self.cli("correct", "x.db", "mine.csv").code == 0
        self.corrections[self.on_disk[name]] = caption
        self.written.add(caption)

    def publish(self):
        self.export = [(row, self.indexed.get(row["file"])) for row in self.rows()]

    def correct(self):
        """Edit one row of an export that may be stale, and give it back whole."""
        if not self.export:
            return
        self.index()
        rows = [dict(row) for row, _ in self.export]
        present = [n for n, (_, x) in enumerate(self.export) if x in self.on_disk.values()]
        if not present:
            return
        chosen, caption = self.draw.choice(present), f"Note {self.fresh()}"
        rows[chosen]["caption"] = caption
        with Path("edited.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        result = self.cli("correct", "x.db", "edited.csv")
        if result.code == 0:
            self.corrections[self.export[chosen][1]] = caption
            self.written.add(caption)
        else:
            assert f"{rows[chosen]['file']}: " in result.err
        self.index()

    def rows(self):
        return list(csv.DictReader(io.StringIO(self.cli("publish", "x.db", "--format", "csv").out)))

    def all_stored(self):
        lines = self.cli("corrections", "x.db", "--format", "jsonl").out.splitlines()
        entries = list(map(json.loads, lines))
        return {x["caption"] for entry in entries for x in (entry, *entry["earlier"])}


@pytest.mark.parametrize("seed", range(6))
def test_no_sequence_loses_or_misplaces_a_correction(cli, index, seed):
    archive = Archive(seed, cli, index)
    actions = (
        "add replace turn turn rename swap delete restore index prune edit edit publish correct"
    )
    for _ in range(40):
        getattr(archive, archive.draw.choice(actions.split()))()
    archive.prune()
    assert archive.written
    assert archive.all_stored() == archive.written
