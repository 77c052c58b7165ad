"""Scoring from files: reading candidates and references, and finding which belong together."""

import logging
import unicodedata
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypeVar

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.base.files import StrPath
from veilcap.base.wording import counted
from veilcap.datasets import ReadOptions, read_dataset
from veilcap.datasets.matching import NameIndex
from veilcap.datasets.reading import gather
from veilcap.metrics import Scores, score_captions
from veilcap.metrics.checks import name_some

logger = logging.getLogger(__name__)
_Value = TypeVar("_Value")


def score(
    candidates: StrPath | Mapping[Any, str],
    references: StrPath | Mapping[Any, Sequence[str]],
    *,
    meteor: bool = True,
    meteor_data: StrPath | None = None,
    read: ReadOptions | None = None,
) -> Scores:
    """Score one caption for each image with BLEU-1 to 4, METEOR, ROUGE-L and CIDEr-D.

    The images that have a candidate are scored; a candidate with no references is an error.

    Args:
        candidates: COCO results, `veilcap caption`'s output or any other caption file, or a
            mapping from image id or photo name to raw text.
        references: A data set in any layout, or a mapping from image id to a list of raw texts.
        meteor: False skips METEOR, and so its one-time download.
        meteor_data: A folder with METEOR's data, for a machine that is offline.
        read: What the data set's content leaves open, such as its caption column.
    """
    read = read or ReadOptions()
    if isinstance(candidates, str | PathLike):
        source, found = str(candidates), _read_candidates(candidates, read.encoding)
    else:
        source, found = "candidates", _by_id(candidates, "candidates")

    truths: Mapping[str, Sequence[str]]
    if isinstance(references, str | PathLike):
        examples = read_dataset(references, need_photos=False, options=read).examples
        truths = {example.id: example.captions for example in examples}
        photos = {example.id: example.source.name for example in examples}
        captions = _join(found, photos, source, str(references))
    else:
        truths = _by_id(references, "references")
        captions = _join(found, {x: x for x in truths}, source, "the references")
    scores = score_captions(captions, truths, meteor=meteor, meteor_data=meteor_data)
    _warn_of_loose_accents({image: [text, *truths[image]] for image, text in captions.items()})
    return scores


def _warn_of_loose_accents(texts: Mapping[str, Sequence[str]]) -> None:
    """The reference scorer does not normalise Unicode, so neither may we."""
    if loose := [x for x in texts if not unicodedata.is_normalized("NFC", " ".join(texts[x]))]:
        logger.warning(
            "warning: captions of %s are not in Unicode form NFC. A letter with a separate accent "
            "does not match the same letter typed as one character.",
            name_some(loose),
        )


def _by_id(mapping: Mapping[Any, _Value], what: str) -> dict[str, _Value]:
    if not isinstance(mapping, Mapping):
        raise VeilcapError(f"{what}: expected a path or a mapping, not {type(mapping).__name__}")
    if not mapping:
        raise VeilcapError(f"nothing to score: there are no {what}")
    result = {str(image): value for image, value in mapping.items()}
    if len(result) < len(mapping):
        raise VeilcapError(f"{what}: an image is there twice, once as a number and once as text")
    return result


def _read_candidates(path: StrPath, encoding: str | None) -> dict[str, str]:
    dataset = gather(path, None, need_photos=False, options=ReadOptions(encoding=encoding))
    if dataset.problems:  # a score that passed over them would mislead
        raise FormatError(dataset.problems[0].message)
    for notice in dataset.notices:
        logger.warning("note: %s", notice)
    for example in dataset.examples:
        if (count := len(example.captions)) > 1:
            raise FormatError(
                f"{path}: has {count} captions for image {example.id!r}, and each image takes one "
                "candidate. If these are references: candidates come first."
            )
    return {example.id: example.captions[0] for example in dataset.examples}


def _join(
    candidates: Mapping[str, str], photos: Mapping[str, str], source: str, references: str
) -> dict[str, str]:
    """Each candidate's caption, by the references' id. `photos` has each id's file name."""
    ids: dict[str, set[str]] = {}
    if not candidates.keys() <= photos.keys():
        for image, photo in photos.items():
            for name in (image, photo):
                ids.setdefault(name, set()).add(image)
    index, joined, unknown = NameIndex(ids), dict[str, str](), []
    for name in candidates:
        found = {name} if name in photos else {x for y in index.same_photo(name) for x in ids[y]}
        if not found:
            unknown.append(name)
        elif len(found) > 1:
            raise VeilcapError(
                f"{source}: {name!r} could be any of {name_some(sorted(found))} in {references}. "
                "Give its id, or its whole path."
            )
        elif (earlier := joined.setdefault(image := found.pop(), name)) != name:
            raise VeilcapError(
                f"{source}: {earlier!r} and {name!r} are both for image {image!r}. "
                "Each image takes one candidate."
            )
    if unknown:
        raise VeilcapError(
            f"{source}: {references} lacks {len(unknown):,} of its "
            f"{counted(len(candidates), 'image')}: "
            f"{name_some(unknown)}. Ids there look like {name_some(list(photos)[:2])}."
        )
    return {image: candidates[name] for image, name in joined.items()}
