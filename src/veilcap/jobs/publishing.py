"""The jobs behind `correct` and `publish`: caption files into an index, and out of it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.secrecy import secret
from veilcap.captioning.items import Item
from veilcap.captioning.predictor import Caption, Outcome
from veilcap.captioning.reporting import reported
from veilcap.ciphers import unsealed
from veilcap.ciphers.contract import CipherKey
from veilcap.datasets import Example, ReadOptions, read_dataset
from veilcap.datasets.matching import NameIndex
from veilcap.datasets.names import safe_name
from veilcap.index.entries import COLUMNS, FILES, Hit, from_blob, mark_of, one_line
from veilcap.index.library import Index
from veilcap.jobs.contract import Captioning, Policy, Report
from veilcap.jobs.formats import FORMATS, format_for, image_ids
from veilcap.jobs.sidecars import Sidecars
from veilcap.media.embedded import find_own_words
from veilcap.storage.places import locate, save, warn_if_remote
from veilcap.storage.sources import Source
from veilcap.storage.url import Place


def correct(
    index: Index, file: Path, options: ReadOptions, key: CipherKey | None, overwrite: bool
) -> Report:
    """An export may be given whole: what a model wrote is no correction, and nor is a stale one."""
    dataset = read_dataset(file, need_photos=False, options=options, key=key)
    report = Report(errors=[problem.message for problem in dataset.problems])
    rows = index.database.rows(f"SELECT name, location, id, correction, former FROM {FILES}")
    entries = {from_blob(name): rest for name, *rest in rows}
    names, captions = NameIndex(entries), dict[int, str]()
    numbered = {str(id): name for name, id in image_ids(entries).items()}

    def find(example: Example) -> str:
        if (name := example.source.name) in entries:
            return name
        found = [  # any further folders of the written name must be the file's own
            other
            for other in names.same_photo(name)
            if other.count("/") >= name.count("/")
            or NameIndex([from_blob(entries[other][0])]).same_photo(name)
        ] or [numbered[x] for x in [example.id] if x in numbered]
        if len(found) != 1:
            raise VeilcapError(
                f"could be {' or '.join(found[:3])}" if found else "is not in the index"
            )
        return found[0]

    for example in dataset.examples:
        try:
            _, id, correction, former = entries[find(example)]
            known = {mark_of(correction), mark_of(None), *re.findall(r" (\w+)", former)}
            new = {one_line(x) for x in example.captions if mark_of(x) not in known}
            if not new:
                report.skipped += 1
            elif not overwrite and any(f"!{mark_of(x)}" in former for x in new):
                raise VeilcapError("was corrected again since this caption. --overwrite goes back.")
            elif len(new) > 1 or captions.setdefault(id, min(new)) not in new:
                raise VeilcapError("has several new captions, and the index keeps one")
        except VeilcapError as error:
            report.fail(example.source, error)
    index.correct(captions)
    report.written = len(captions)
    return report


def publish(
    index: Index,
    output_format: str,
    output: Place | None,
    policy: Policy,
    key: CipherKey | None,
    keep_uncertain: bool = False,
) -> Report:
    """Files that have no caption yet are left out."""
    pages = "page = 1" if output_format == "xmp" else "1"  # a sidecar speaks of a whole file
    query = f"SELECT location, content, {COLUMNS} FROM {FILES} WHERE {pages} ORDER BY name"
    rows = [(from_blob(x[0]), x[1], Hit.of(x[2:])) for x in index.database.rows(query)]
    ready = [row for row in rows if row[2].caption is not None]
    with secret(key):
        warn_if_remote(output)
        if output_format == "xmp":
            report = _as_sidecars(ready, output, policy, key, keep_uncertain)
        else:
            report = _as_file([hit for *_, hit in ready], output_format, output, policy)
    report.left_out += len(rows) - len(ready)
    return report


def _caption_of(hit: Hit) -> Caption:
    confidence = None if hit.edited else hit.confidence
    return Caption(hit.file, hit.caption, confidence, None, hit.uncertain, hit.text, hit.edited)


def _as_file(hits: list[Hit], output_format: str, output: Place | None, policy: Policy) -> Report:
    if output_format not in FORMATS:
        raise VeilcapError(f"--format {output_format}: choose one of {', '.join(FORMATS)}, xmp")
    if policy.resume:
        raise VeilcapError("--resume is for --format xmp. One file is written whole: --overwrite.")
    layout = format_for(output_format, (hit.file for hit in hits))
    entries = filter(None, (layout.entry(_caption_of(hit), hit.model or "") for hit in hits))
    if output is None:
        sys.stdout.writelines(layout.frame(entries))
    elif hits:
        save(output, layout.to_bytes(entries), overwrite=policy.check_file(output))
    return Report(written=len(hits))


def _as_sidecars(
    rows: list[tuple[str, str, Hit]],
    folder: Place | None,
    policy: Policy,
    key: CipherKey | None,
    keep_uncertain: bool,
) -> Report:
    known = {
        Source(safe_name(hit.file), locate(location)): (content, _caption_of(hit))
        for location, content, hit in rows
    }

    def look_up(item: Item) -> Outcome:
        """The photo is read, since words of its own must not be hidden."""
        assert isinstance(item.content, Source)
        content, caption = known[item.content]
        try:
            opened = unsealed(stored := item.content.loaded(), key)
            if opened.digest() != content:
                raise VeilcapError(f"{item.name}: has changed. Index it again.")
        except FatalError:
            raise
        except VeilcapError as error:
            return Outcome(Caption(item.name, error=str(error)), error=error)
        return Outcome(caption, stored.digest(), own_words=find_own_words(opened.read()))

    def run(items: list[Item]) -> Iterator[Outcome]:
        return reported(map(look_up, items), len(items), False, label="publishing")

    captions = {source: caption.caption or "" for source, (_, caption) in known.items()}
    job = Sidecars(list(known), folder, policy, keep_uncertain)
    return job.run(Captioning(run, {}, key, captions))
