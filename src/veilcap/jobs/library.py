"""The Python twins of the commands `index`, `correct`, `publish` and `rescue`."""

import os
from contextlib import closing
from datetime import date
from pathlib import Path

from veilcap.base.arguments import Paths, as_list, as_model_name, as_path
from veilcap.base.errors import VeilcapError
from veilcap.base.extras import require_ray
from veilcap.base.files import StrPath
from veilcap.ciphers import as_key
from veilcap.ciphers.age.recipients import parse_recipient
from veilcap.datasets import ReadOptions, read_dataset
from veilcap.documents.gathering import gather_documents
from veilcap.index.database import Database
from veilcap.index.entries import Filter
from veilcap.index.exports import exported
from veilcap.index.rescue import Rescued, rescue
from veilcap.jobs.contract import Policy, Report
from veilcap.jobs.correcting import Correcting
from veilcap.jobs.index_steps import Indexing
from veilcap.jobs.index_vocabulary import vocabulary_for
from veilcap.jobs.indexing import IndexJob, IndexReport
from veilcap.jobs.publishing import chosen_fields, chosen_paths, publish
from veilcap.jobs.vault_commands import Names, as_names
from veilcap.models.server.options import ServerOptions
from veilcap.steps.pipeline import GivenKey, InputPipeline
from veilcap.storage.places import locate


def build_index(
    inputs: Paths | None,
    output: StrPath,
    *,
    key: GivenKey = None,
    recipients: Names = (),
    model: StrPath | None = None,
    prompt: str | None = None,
    server: str | None = None,
    trust_server: bool = False,
    api_key_file: StrPath | None = None,
    ocr: bool = True,
    keywords: bool = True,
    vocabulary: StrPath | None = None,
    videos: bool = True,
    prune: bool = False,
    forget: Paths = (),
    files_from: StrPath | None = None,
    ray: str | None = None,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
    encoder_data: StrPath | None = None,
) -> IndexReport:
    """Make photos, videos or a vault searchable, or bring the index `output` up to date.

    `prune` drops the files that are gone, and keeps their corrections. `forget` erases files or
    folders, with their corrections. Neither needs `inputs`. `ray` is a cluster's address, or
    "local". `recipients` confirm a shared vault's other keys, so that the index opens for them.
    The index remembers its model and that model's `prompt`, but nothing about a `server`.
    `vocabulary` is a file of terms for the keywords, or "built-in". The index remembers it, and
    changing it needs no `inputs` either.
    `videos=False` leaves videos out. Files that fail are in the report's `errors`.
    """
    if ray:
        require_ray()
    if vocabulary and not keywords:
        raise VeilcapError(
            "--vocabulary lists keywords to choose from, but --no-keywords turns keywords off. "
            "Leave out one of the two."
        )
    if not isinstance(path := locate(output), Path):
        raise VeilcapError(
            f"{path}: an index cannot be written to a URL. "
            "Give -o a file on this machine, and upload that afterwards."
        )
    given, erased = as_list(inputs), [os.fspath(target) for target in as_list(forget)]
    listing = as_path(files_from)
    needs_no_inputs = (prune or erased or vocabulary) and not (given or listing) and path.exists()
    pipeline = InputPipeline.load(key, videos=videos)
    sources = []
    if not needs_no_inputs:
        sources = gather_documents(given, listing, pipeline.key, videos)
    job = IndexJob(sources, path, Policy(protected=[listing, as_path(key)]))
    work = Indexing(
        None if model is None else as_model_name(model),
        pipeline,
        prompt=prompt,
        server=ServerOptions(server, trust_server, api_key_file),
        ocr=ocr,
        keywords=keywords,
        vocabulary=vocabulary,
        prune=prune,
        forget=erased,
        ray=ray,
        runtime=(device, backend, precision),
        encoder_data=as_path(encoder_data),
        folders=[os.fspath(x) for x in given],
        recipients=[parse_recipient(x) for x in as_names(recipients)],
    )
    return job.run(work)


def correct_index(
    index: StrPath,
    file: StrPath,
    *,
    key: GivenKey = None,
    read: ReadOptions | None = None,
    overwrite: bool = False,
    take_unverified: bool = False,
) -> Report:
    """Store what people have written in a caption file, such as an export that they edited.

    `overwrite` also goes back to corrections that were replaced since. `take_unverified` also
    stores the rows of which it cannot be told whether a person wrote them for that picture.
    """
    loaded = as_key(key)
    with closing(Database(Path(index), loaded)) as database:
        dataset = read_dataset(file, need_photos=False, options=read or ReadOptions(), key=loaded)
        return Correcting(database, overwrite, take_unverified).run(dataset)


def publish_index(
    index: StrPath,
    output: StrPath | None = None,
    *,
    format: str = "text",
    key: GivenKey = None,
    keywords: bool = False,
    vocabulary: StrPath | None = None,
    folder: StrPath | None = None,
    after: str | date | None = None,
    before: str | date | None = None,
    query: str | None = None,
    include: Names = (),
    keep_uncertain: bool = False,
    overwrite: bool = False,
    resume: bool = False,
) -> Report:
    """Write an index's captions as text, jsonl, csv, coco, xmp or vtt.

    With no `output`, they go to standard output, and sidecars go beside their photos. `folder`,
    `after`, `before` and `query` pick files as `Index.search` does. `include` names what else to
    write of their metadata: "description", "title", "people", "place" or "taken".
    `keywords` adds the index's keywords. `vocabulary` takes them from that file's terms instead,
    and leaves the index as it is.
    """
    loaded = as_key(key)
    policy = Policy(overwrite, resume, [Path(index), as_path(key), as_path(vocabulary)])
    place = None if output is None else locate(output)
    fields = chosen_fields(as_names(include), format)
    paths = chosen_paths(Path(index), loaded, query, Filter(after, before, folder))
    with closing(Database(Path(index), loaded)) as database:
        rows = [row for row in exported(database) if paths is None or row.hit.path in paths]
        terms = vocabulary_for(database, vocabulary, None) if keywords or vocabulary else None
        return publish(database, rows, format, place, policy, loaded, keep_uncertain, terms, fields)


def rescue_index(index: StrPath, output: StrPath, *, key: GivenKey = None) -> Rescued:
    """Copy all that can still be read of a damaged index into the new index `output`."""
    return rescue(Path(index), Path(output), as_key(key))
