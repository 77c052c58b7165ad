"""The regions to hide in each photo, from COCO's JSON or from a table of boxes and masks."""

import csv
import hashlib
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, TypeAdapter, ValidationError

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.base.files import StrPath
from veilcap.ciphers.regions import Mask
from veilcap.datasets.matching import NameIndex
from veilcap.media.arrays import read_samples, split_alpha
from veilcap.media.decoding import Photo, as_pixels
from veilcap.storage.sources import Source
from veilcap.text.reading import json_values, read_text

_NAMES = ("file", "filename", "file_name", "image", "path", "name")
_CORNERS = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x_min", "y_min", "x_max", "y_max"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
)
_SIDES = (("x", "y", "width", "height"), ("x", "y", "w", "h"), ("left", "top", "width", "height"))
_Box = tuple[float, float, float, float]  # left, top, right, bottom
_FOUR_NUMBERS = TypeAdapter(_Box, config=ConfigDict(allow_inf_nan=False))
_HEAD_LINES = 20


class _Strict(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Runs(_Strict):
    size: tuple[NonNegativeInt, NonNegativeInt]
    counts: list[NonNegativeInt] | str


class _Image(_Strict):
    id: int | str
    file_name: str
    width: int = Field(0, ge=0)
    height: int = Field(0, ge=0)


class _Annotation(_Strict):
    image_id: int | str
    bbox: list[float] = []
    segmentation: list[list[float]] | _Runs | None = None


class _Coco(_Strict):
    images: list[_Image]
    annotations: list[_Annotation]


@dataclass
class _Shapes:
    size: tuple[int, int] | None = None  # the width and height that they were drawn on, if stated
    boxes: list[_Box] = field(default_factory=list)
    polygons: list[list[float]] = field(default_factory=list)
    masks: list[_Runs | Path] = field(default_factory=list)


class RegionFile:
    """A photo that it does not list is refused, so that none is left in the clear by a slip."""

    def __init__(self, path: StrPath) -> None:
        self.path, text = Path(path), read_text(Path(path), has_option=False)
        is_json = text.lstrip().startswith(("{", "["))
        self._photos = (_from_coco if is_json else _from_table)(text, self.path)
        self._names = NameIndex(self._photos)
        digest = hashlib.sha256(text.encode())
        for mask in (x for shapes in self._photos.values() for x in shapes.masks):
            digest.update(Source(str(mask), mask).read() if isinstance(mask, Path) else b"")
        self.id = digest.hexdigest()[:16]

    def require_one_to_one(self, photos: Sequence[Source]) -> None:
        """Names may leave out folders, and a photo must not get another's regions by that."""
        takers: dict[str, Source] = {}
        for photo in photos:
            for listed in self._names.same_photo(photo.name)[:1]:
                if (other := takers.setdefault(listed, photo)).path != photo.path:
                    raise VeilcapError(
                        f"{self.path}: {listed} could be {other.name} or {photo.name}. "
                        "List each photo, with its folder."
                    )
        spare = NameIndex(self._photos.keys() - takers.keys())
        for listed, photo in takers.items():
            if others := spare.same_photo(Path(str(photo.path)).absolute().as_posix()):
                raise VeilcapError(
                    f"{self.path}: both {listed} and {others[0]} could be {photo.path}. Spell each "
                    "photo one way, and give the folder that the names start from."
                )

    def mask(self, photo: Source | Photo, shape: tuple[int, ...]) -> Mask:
        name = photo.name if isinstance(photo, Source) else "a picture in memory"
        if len(found := self._names.same_photo(name)) != 1:
            cause = f"could be any of {', '.join(found)} in" if found else "is not listed in"
            raise VeilcapError(f"{name}: {cause} {self.path}")
        height, width, _ = as_pixels(photo).shape
        shapes, about = self._photos[found[0]], f"{name}: in {self.path},"
        size = shapes.size or (width, height)
        if abs(size[0] * height - size[1] * width) > 2 * max(*size, width, height):
            raise VeilcapError(
                f"{about} it is {size[0]} x {size[1]}, but upright it is {width} x {height}. "
                "Its regions may have been drawn before it was turned or cropped."
            )
        canvas = Image.new("F", size)
        draw = ImageDraw.Draw(canvas)
        for left, top, right, bottom in shapes.boxes:
            if not (max(left, 0) < min(right, size[0]) and max(top, 0) < min(bottom, size[1])):
                raise VeilcapError(f"{about} a box is empty, or lies outside the photo")
            corners = max(left, 0), max(top, 0), min(right, size[0]), min(bottom, size[1])
            canvas.paste(1, (*map(math.floor, corners[:2]), *map(math.ceil, corners[2:])))  # type: ignore[arg-type]
        for polygon in shapes.polygons:
            draw.polygon(polygon, fill=1, outline=1)
        for given in shapes.masks:
            canvas.paste(1, mask=Image.fromarray(_read_mask(given, size, about)))
        # The photo's own filter, so that each pixel which takes any of a region's light is hidden.
        return np.asarray(canvas.resize((shape[1], shape[0]), Image.Resampling.BILINEAR)) > 0


def _from_coco(text: str, path: Path) -> dict[str, _Shapes]:
    try:
        coco = _Coco.model_validate(next(json_values(text, str(path)), (1, None))[1])
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"][:3])) or "its content"
        raise FormatError(f"{path}: not COCO's annotations: {place}: {fault['msg']}") from None
    photos: dict[str, _Shapes] = {}
    by_id = {}
    for image in coco.images:
        size = (image.width, image.height) if image.width and image.height else None
        by_id[str(image.id)] = photos.setdefault(image.file_name, _Shapes(size))
    for number, each in enumerate(coco.annotations):
        if (shapes := by_id.get(str(each.image_id))) is None:
            raise FormatError(f"{path}: annotations.{number}: no image has the id {each.image_id}")
        outlines = each.segmentation or []
        if isinstance(outlines, _Runs):
            shapes.masks.append(outlines)
        elif outlines and all(len(x) >= 6 and not len(x) % 2 for x in outlines):
            shapes.polygons += outlines
        elif len(each.bbox) == 4:
            left, top, width, height = each.bbox
            shapes.boxes.append((left, top, left + width, top + height))
        else:
            raise FormatError(f"{path}: annotations.{number}: has no bbox and no segmentation")
    return _in_pixels(photos, path)


def _find_headings(lines: Sequence[str], path: Path) -> tuple[int, str, list[str]]:
    """Their line's number, its delimiter, and the headings. A title may stand above them."""
    for (number, line), delimiter in product(enumerate(lines[:_HEAD_LINES], 1), ",;\t"):
        headings = [cell.strip().strip('"').lower() for cell in line.split(delimiter)]
        if set(_NAMES) & set(headings) and (_box_columns(headings) or "mask" in headings):
            return number, delimiter, headings
    raise FormatError(
        f"{path}: expected the headings file,x,y,width,height or file,x1,y1,x2,y2 or file,mask"
    )


def _box_columns(headings: Sequence[str]) -> tuple[str, ...]:
    return next((x for x in (*_CORNERS, *_SIDES) if set(x) <= set(headings)), ())


def _from_table(text: str, path: Path) -> dict[str, _Shapes]:
    lines = io.StringIO(text, newline="").readlines()
    above, delimiter, headings = _find_headings(lines, path)
    name, columns = next(x for x in _NAMES if x in headings), _box_columns(headings)
    reader = csv.DictReader(lines[above:], headings, delimiter=delimiter, restval="")
    photos: dict[str, _Shapes] = {}
    try:
        for row in reader:
            if any(row.get(None, ())):
                raise ValueError("it has more cells than there are headings")
            shapes = photos.setdefault(row[name].strip(), _Shapes()) if row[name].strip() else None
            cells = [row[x].strip().replace(",", ".") for x in columns]
            if shapes is None and any(cells):
                raise ValueError("the box names no file")
            if shapes and (mask := row.get("mask", "").strip()):
                shapes.masks.append(path.parent / mask)
            if shapes and any(cells):
                left, top, a, b = _FOUR_NUMBERS.validate_python(cells)
                shapes.boxes.append(
                    (left, top, a, b) if columns in _CORNERS else (left, top, left + a, top + b)
                )
    except (ValueError, csv.Error) as error:
        cause = (
            f"a box takes four numbers, not {cells}" if type(error) is ValidationError else error
        )
        raise FormatError(f"{path}, line {above + reader.line_num}: {cause}") from None
    return _in_pixels(photos, path)


def _in_pixels(photos: dict[str, _Shapes], path: Path) -> dict[str, _Shapes]:
    values = [x for shapes in photos.values() for box in shapes.boxes for x in box]
    if values and max(values) <= 2 and any(x % 1 for x in values):
        raise FormatError(f"{path}: its boxes seem to be shares of the photo. Give them in pixels.")
    return photos


def _read_mask(given: _Runs | Path, size: tuple[int, int], about: str) -> Mask:
    if isinstance(given, Path):
        colours, alpha = split_alpha(read_samples(Source(str(given), given)))
        mask = np.asarray((colours if alpha.all() else alpha).any(axis=2))
    else:
        counts = _decode(given.counts) if isinstance(given.counts, str) else given.counts
        if given.size != size[::-1] or sum(counts) != math.prod(size) or min(counts) < 0:
            raise VeilcapError(f"{about} a mask's runs do not fill the photo")
        mask = np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(size).T
    if mask.shape != size[::-1]:
        raise VeilcapError(f"{about} a mask is not of the photo's size")
    return mask


def _decode(text: str) -> list[int]:
    """COCO's text form of runs: signed groups of five bits, from the fourth on as differences."""
    runs: list[int] = []
    value = shift = 0
    for bits in (ord(character) - 48 for character in text):
        value, shift = value | (bits & 31) << shift, shift + 5
        if not bits & 32:
            runs.append(value - (bits >> 4 & 1) * 2**shift + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
