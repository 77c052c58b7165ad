"""The job behind `publish`: an index's captions, as one file or as sidecars."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath
from veilcap.base.secrecy import secret
from veilcap.ciphers.contract import CipherKey
from veilcap.datasets.names import safe_name
from veilcap.documents.document import Document
from veilcap.documents.finding import Item
from veilcap.index.corrections import Corrections
from veilcap.index.database import Database
from veilcap.index.entries import Filter, Hit, as_blob, folder_prefixes
from veilcap.index.exports import Exported
from veilcap.index.hashes import caption_hash
from veilcap.index.keywords import keywords_by_content
from veilcap.index.library import Index, note_undated
from veilcap.index.pruning import some_names
from veilcap.index.spelling import folder_key
from veilcap.jobs.contract import Captioning, Keywording, Policy, Report
from veilcap.jobs.formats import FORMATS, ExportedCaption, format_for
from veilcap.jobs.journal import digest
from veilcap.jobs.publishing_tracks import publish_tracks
from veilcap.jobs.row_check import RowCheck, name_hash
from veilcap.jobs.sidecars.published import PublishedSidecars
from veilcap.models.keywords.vocabulary import Vocabulary
from veilcap.steps.batching import attempt
from veilcap.steps.metadata import OwnWordsStep
from veilcap.steps.outcomes import CaptionResult, Outcome
from veilcap.steps.reporting import reported
from veilcap.storage.placeholders import placeholder_of
from veilcap.storage.places import save, warn_if_remote
from veilcap.storage.sources import Source
from veilcap.storage.url import Place
from veilcap.vault.locating import VaultLocator

Keywords = Mapping[str, list[str]] | None  # by the hash of the content, if they are asked for
_METADATA_FIELDS = ("description", "title", "people", "place", "taken")


def chosen_fields(include: Sequence[str], output_format: str) -> list[str]:
    """In the order of their columns."""
    if unknown := [field for field in include if field not in _METADATA_FIELDS]:
        choices = ", ".join(_METADATA_FIELDS)
        raise VeilcapError(
            f"--include {unknown[0]}: there is no such field. Choose from {choices}."
        )
    if include and output_format not in ("jsonl", "csv", "coco", "xmp"):
        raise VeilcapError(
            f"--format {output_format} has no place for the fields of --include. "
            "Use --format jsonl, csv, coco or xmp."
        )
    return [field for field in _METADATA_FIELDS if field in include]


def chosen_paths(
    index: Path, key: CipherKey | None, query: str | None, only: Filter
) -> set[str] | None:
    """Of the files that pass, each with all its pages. None if the whole index is meant."""
    options = {"query": query, "after": only.after, "before": only.before, "folder": only.folder}
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if not str(value).strip():  # as from a shell's variable that was not set
            raise VeilcapError(
                f"--{name} is empty. Give it a value, or leave it out to publish every file."
            )
    if not given:
        return None
    with Index.open(index, key) as opened:
        note_undated(opened.undated(query, **only._asdict()))
        hits = opened.search(query, None, **only._asdict())
    if only.folder:
        _require_one_folder(only.folder, hits)
    return {hit.path for hit in hits}


def _require_one_folder(folder: StrPath, hits: Sequence[Hit]) -> None:
    """`search` takes "Rome" for any folder of that name, but one of those may be private."""
    name, location = folder_prefixes(folder)
    if all(as_blob(x.file).startswith(name) or as_blob(x.path).startswith(location) for x in hits):
        return
    meant: set[str] = set()
    for hit in hits:
        parts = hit.file.split("/")
        ancestors = ("/".join(parts[:depth]) for depth in range(1, len(parts)))
        alike = (x for x in ancestors if folder_key(as_blob(f"{x}/")).endswith(folder_key(name)))
        meant.update(islice(alike, 1))
    if len(meant) > 1:
        raise VeilcapError(
            f"--folder {folder}: could mean {some_names(sorted(meant))}. "
            "Give the whole name of the folder that you want to publish."
        )


def publish(
    database: Database,
    rows: list[Exported],
    output_format: str,
    output: Place | None,
    policy: Policy,
    key: CipherKey | None,
    keep_uncertain: bool = False,
    vocabulary: Vocabulary | None = None,
    fields: Sequence[str] = (),
) -> Report:
    """Files that have no caption yet are left out. With a `vocabulary`, keywords are added."""
    # A sidecar speaks of a whole file.
    rows = [row for row in rows if row.page == 1 or output_format != "xmp"]
    if vocabulary and output_format == "vtt":
        raise VeilcapError(
            "--format vtt writes only captions. Leave out --keywords and --vocabulary."
        )
    ready = [row for row in rows if row.hit.caption is not None]
    keywords = keywords_by_content(database, vocabulary) if vocabulary else None
    with secret(key):
        warn_if_remote(output)
        if output_format == "vtt":
            hits = [row.hit for row in ready]
            return publish_tracks(database, hits, _corrections(database), output, policy, key)
        if output_format == "xmp":
            corrections = _corrections(database)
            report = _as_sidecars(
                ready, corrections, output, policy, key, keep_uncertain, keywords, fields
            )
        else:
            report = _as_file(ready, output_format, output, policy, keywords, fields)
    report.left_out += len(rows) - len(ready)
    return report


def _keywords_of(row: Exported, keywords: Keywords) -> tuple[str, ...] | None:
    return None if keywords is None else tuple(keywords.get(row.hit.content, ()))


def _caption_of(row: Exported, keywords: Keywords, fields: Sequence[str]) -> ExportedCaption:
    hit = row.hit
    check = RowCheck(hit.edited, caption_hash(hit.caption), row.picture_hash, name_hash(hit.file))
    return ExportedCaption(
        hit.file,
        hit.caption,
        None if hit.edited else hit.confidence,
        uncertain=hit.uncertain,
        text=hit.text,
        edited=hit.edited,
        keywords=_keywords_of(row, keywords),
        metadata={field: getattr(hit, field) or None for field in fields},
        time=hit.time,
        check=str(check),
    )


def _as_file(
    rows: list[Exported],
    output_format: str,
    output: Place | None,
    policy: Policy,
    keywords: Keywords,
    fields: Sequence[str],
) -> Report:
    if output_format not in FORMATS:
        choices = ", ".join(FORMATS)
        raise VeilcapError(
            f"--format {output_format}: there is no such format. Choose {choices}, xmp or vtt."
        )
    if policy.resume:
        raise VeilcapError(
            f"--format {output_format} always writes all the captions, so there is nothing to "
            "resume. Leave out --resume."
        )
    layout = format_for(
        output_format,
        (row.hit.file for row in rows),
        is_export=True,
        has_keywords=keywords is not None,
        metadata=fields,
        has_times=any(row.hit.time is not None for row in rows),
    )
    entries = []
    for row in rows:
        if entry := layout.entry(_caption_of(row, keywords, fields), row.hit.model or ""):
            entries.append(entry)
    if output is None:
        sys.stdout.writelines(layout.frame(entries))
    elif rows:
        save(output, layout.to_bytes(entries), overwrite=policy.check_file(output))
    return Report(written=len(rows))


def _corrections(database: Database) -> list[str]:
    """The current ones, the earlier ones, and those that are kept for files that are gone."""
    texts = []
    for corrected in Corrections(database).all():
        texts += [corrected.caption] if corrected.caption else []
        texts += [version.caption for version in corrected.earlier]
    return texts


def _refuse_offloaded(source: Source) -> None:
    if isinstance(source.path, Path) and placeholder_of(source.path):
        raise VeilcapError(
            f"{source.name}: is only a placeholder, and its content is kept elsewhere. "
            "Download it, and run again with --resume."
        )


def _as_sidecars(
    rows: list[Exported],
    corrections: list[str],
    folder: Place | None,
    policy: Policy,
    key: CipherKey | None,
    keep_uncertain: bool,
    keywords: Keywords,
    fields: Sequence[str],
) -> Report:
    locator = VaultLocator(key)
    known = {Source(safe_name(row.hit.file), locator.locate(row.location)): row for row in rows}

    def read(item: Item) -> Outcome:
        """The photo is read, since words of its own must not be hidden."""
        assert isinstance(item.content, Source)
        _refuse_offloaded(item.content)
        row, document = known[item.content], Document(item.name, item.content, key)
        if document.content_hash() != row.hit.content:
            raise VeilcapError(
                f"{item.name}: has changed since it was indexed, so its caption may not fit. "
                "Run `veilcap index` again, and then publish with --resume."
            )
        hit = row.hit
        caption = CaptionResult(hit.caption or "", None, hit.uncertain, edited=hit.edited)
        results = {
            "caption": caption,
            "keywords": _keywords_of(row, keywords) or (),
            OwnWordsStep.name: document.own_words(),
        }
        return Outcome(
            item.name, results, digest=document.stored_hash(), is_secret=document.is_secret
        )

    def look_up(item: Item) -> Outcome:
        outcome = attempt(read, item)
        if isinstance(outcome, VeilcapError):
            return Outcome(item.name, error=outcome)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def run(items: list[Item]) -> Iterator[Outcome]:
        return reported(map(look_up, items), len(items), False, label="publishing")

    def identity(source: Source) -> str:
        return digest(json.dumps(_keywords_of(known[source], keywords)))

    keywording = None if keywords is None else Keywording(run, identity)
    captions = {source: row.hit.caption or "" for source, row in known.items()}
    contents = {source: row.hit.content for source, row in known.items()}
    job = PublishedSidecars(contents, folder, policy, keep_uncertain, fields)
    return job.run(Captioning(run, {}, key, captions, corrections, keywording))
