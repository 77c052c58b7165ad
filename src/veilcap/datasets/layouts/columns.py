"""Which column of a table, or field of a record, holds the photo, the captions and the split."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from veilcap.base.errors import FormatError
from veilcap.datasets.layouts.listing import Listing, NoCaptionsError
from veilcap.datasets.names import fold, is_document_name, is_photo_name, words
from veilcap.datasets.splits import split_named

SAMPLE_ROWS = 500
KNOWN_PHOTO = "file name"  # a heading that a reader adds, and that no option overrules

# Headings as `_family` spells them, the surest first.
_IMAGE_HEADINGS = (
    {"filename"},
    {"image", "img", "photo", "picture", "file", "bild", "foto", "imagen", "datei", "fichier"}
    | {a + b for a in ("image", "img", "photo", "picture") for b in ("name", "file", "filename")}
    | {"imagepath", "imgpath", "photopath", "filepath", "path", "dateiname"},
    {"imageid", "imgid", "photoid"},
    {"name", "id", "key"},
)
_CAPTION_HEADINGS = (
    {"caption", "cap"},
    {"text", "txt", "description", "sentence", "alt", "alttext", "raw", "reference", "prompt"}
    | {"beschreibung", "bildunterschrift", "légende", "descripción", "descrição", "descrizione"},
    {"paragraph"},
    {"comment"},  # Flickr30k's word; beside a better heading it is someone's remarks
)
_SPLIT_HEADINGS = {"split", "set", "subset", "partition", "fold"}
_COUNTERS = {"first", "second", "third", "fourth", "fifth", "no", "nr", *"abcdefgh"}
_CAPTION_NUMBER = re.compile(r"#\d+$")


class UnclearColumnsError(FormatError):
    """Several columns could be the one that is needed."""


@dataclass(frozen=True)
class Columns:
    image: int
    captions: list[int]
    split: int | None
    alias: int | None = None  # an id, after which a photo that is given by its URL may be named


def photo_in(cell: str) -> str | None:
    """The photo or video that a cell evidently names, without the `#0` of a token file."""
    name = _CAPTION_NUMBER.sub("", cell) if "#" in cell else cell
    return name if is_document_name(name) else None


def heading_score(cells: Sequence[str], listing: Listing) -> int:
    """How much a row looks like a header: a point for each of photo, caption and split."""
    options = listing.context.options
    asked = f"{options.image_column or ''},{options.caption_column or ''}".split(",")
    families = {_family(cell) for cell in cells if len(cell) < 60} - {""}
    roles = (
        set().union(*_IMAGE_HEADINGS),
        set().union(*_CAPTION_HEADINGS),
        _SPLIT_HEADINGS,
        *({_family(heading)} for heading in asked),
    )
    return sum(bool(families & role) for role in roles)


def choose_columns(
    headings: Sequence[str], sample: Sequence[Sequence[str]], listing: Listing, place: int | str
) -> Columns:
    """Decide by the options, else by the headings, else by the cells of the first rows."""
    return _Chooser(headings, sample, listing, listing.at(place)).choose()


def _family(heading: str) -> str:
    """What `Caption 1`, `caption_b` and `CAPTIONS` have in common."""
    parts = [word for word in words(heading) if word not in _COUNTERS]
    return "".join(parts).removesuffix("s")


def _mostly(flags: Sequence[object]) -> bool:
    return 2 * sum(map(bool, flags)) > len(flags)


def _is_prose(cell: str) -> bool:
    """Several words, or a run of a script that has no spaces."""
    return len(words(cell)) > 1 if " " in cell else sum(letter > "\u0e00" for letter in cell) > 3


class _Chooser:
    def __init__(
        self, headings: Sequence[str], sample: Sequence[Sequence[str]], listing: Listing, where: str
    ) -> None:
        self.headings, self.listing, self.where = headings, listing, where
        self.all = range(len(headings))
        self.families = [_family(heading) for heading in headings]
        self.cells = [[row[i] for row in sample if i < len(row) and row[i]] for i in self.all]
        names = [[photo_in(cell) or "" for cell in cells] for cells in self.cells]
        self.documents = [i for i in self.all if _mostly(names[i])]
        self.photos = [i for i in self.all if _mostly([is_photo_name(x) for x in names[i]])]

    def choose(self) -> Columns:
        options = self.listing.context.options
        asked = KNOWN_PHOTO if KNOWN_PHOTO in self.headings[:1] else options.image_column
        images = self._asked("image_column", asked) or self._images()
        split = self._split(images)
        texts = [
            i
            for i in self.all
            if i not in (*images, *self.photos, split)
            and _mostly([words(cell) for cell in self.cells[i]])
        ]
        prose = [i for i in texts if _mostly([_is_prose(cell) for cell in self.cells[i]])]
        captions = self._asked("caption_column", options.caption_column)
        if not captions:
            captions = self._captions(texts, prose)
            used = [self.cells[i] for i in captions]
            if unused := [i for i in prose if self.cells[i] not in used]:
                self._notice(f"text in {self._names(unused)} is not used")
        if len(images) > 1:
            raise self._unclear("image_column", "name the photo", images)
        ids = (i for i in self.all if self.families[i] in ("imageid", "imgid", "photoid", "key"))
        is_remote = "://" in "".join(self.cells[images[0]][:1])
        return Columns(images[0], captions, split, next(ids, None) if is_remote else None)

    def _asked(self, key: str, value: str | None) -> list[int]:
        if value is None:
            return []
        labels = [fold(heading) for heading in self.headings]
        columns = []
        for name in [value] if fold(value) in labels else map(str.strip, value.split(",")):
            if name and fold(name) in labels:
                columns += [i for i in self.all if labels[i] == fold(name)]
            elif name.isdecimal() and int(name) - 1 in self.all:
                columns.append(int(name) - 1)
            else:
                raise self._lacking(f"no column {name!r}", key)
        return columns

    def _images(self) -> list[int]:
        local = [i for i in self.photos if "://" not in self.cells[i][0]]
        evident = local or self.photos
        for known in _IMAGE_HEADINGS:
            if named := [i for i in evident or self.all if self.families[i] in known]:
                return named
        # Videos come last, since a set of frames may say from which video each was taken.
        if not (found := evident or self.documents):
            raise self._lacking("no column of photo names", "image_column")
        return found

    def _split(self, images: list[int]) -> int | None:
        named = {
            i: [split_named(c) if len(c) < 20 else None for c in self.cells[i]] for i in self.all
        }
        titled = [i for i in self.all if self.families[i] in _SPLIT_HEADINGS and any(named[i])]
        # Under any other heading, a column of nothing but "train" may be about trains.
        evident = [
            i
            for i in self.all
            if all(named[i]) and len(set(named[i])) > 1 and "".join(self.cells[i]).isalpha()
        ]
        return next((i for i in (*titled, *evident) if i not in images), None)

    def _captions(self, texts: list[int], prose: list[int]) -> list[int]:
        named = [[i for i in self.all if self.families[i] in known] for known in _CAPTION_HEADINGS]
        # "caption_no" holds numbers, but "Caption 2" holds captions whatever they look like.
        numbered = [i for i in self.all if self.headings[i][-1:].isdigit()]
        usable = {*texts, *numbered, *(i for i in self.all if not self.cells[i])}
        exact, *others = ([i for i in tier if i in usable] for tier in named)
        # Such as "English caption" or "caption_de", but not "caption_id".
        qualified = [i for i in prose if "caption" in self.families[i]]
        tiers = (qualified, *others, *([] if prose else named))
        columns = exact or next((tier for tier in tiers if any(self.cells[i] for i in tier)), [])
        self.listing.guessed = not columns
        columns = columns or prose or texts
        if not columns or (self.listing.guessed and not self.photos and not prose):
            raise self._lacking("no column of captions", "caption_column")
        if len({self.families[i] for i in columns}) > 1:
            raise self._unclear("caption_column", "hold the captions", columns)
        if self.listing.guessed and len(self.all) > 2:
            self._notice(f"captions are taken from {self._names(columns)}")
        return columns

    def _names(self, columns: Sequence[int]) -> str:
        names = (repr(self.headings[i]) if self.headings[i] else f"column {i + 1}" for i in columns)
        return ", ".join(names)[:300]

    def _notice(self, text: str) -> None:
        self.listing.notices.append(f"{self.where}: {text}. --read caption_column= changes that.")

    def _lacking(self, what: str, key: str) -> NoCaptionsError:
        return NoCaptionsError(
            f"{self.where}: {what} among {self._names(self.all)}. Name one with --read {key}=NAME."
        )

    def _unclear(self, key: str, role: str, columns: list[int]) -> UnclearColumnsError:
        example = self.headings[columns[0]] or columns[0] + 1
        return UnclearColumnsError(
            f"{self.where}: any of {self._names(columns)} could {role}. "
            f"Choose, as in --read '{key}={example}'."
        )
