"""The commands `index`, `correct`, `corrections`, `publish` and `rescue`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from veilcap.base.errors import VeilcapError
from veilcap.base.wording import counted
from veilcap.cli.caption import (
    Format,
    KeepUncertain,
    Keywords,
    NoVideos,
    Output,
    Ray,
    VocabularyFile,
    files_written,
    ray_address,
)
from veilcap.cli.data_options import Read
from veilcap.cli.job_options import FilesFrom, Inputs, Overwrite, Resume, finish
from veilcap.cli.model_options import (
    ApiKeyFile,
    Backend,
    Device,
    EncoderData,
    Precision,
    Prompt,
    Server,
    TrustServer,
)
from veilcap.storage.places import locate
from veilcap.text.printing import printable

IndexFile = Annotated[
    Path, typer.Argument(metavar="INDEX", help="The file that `veilcap index` wrote.")
]
Key = Annotated[
    Path | None,
    typer.Option("--key", metavar="KEYFILE", help="The key that opens the index and its vault."),
]
TextOrJsonl = Annotated[
    str,
    typer.Option(
        "--format", metavar="text|jsonl", help="Print text for people, or JSON Lines for programs."
    ),
]
After = Annotated[
    str | None,
    typer.Option(
        metavar="DATE",
        help="Use only files taken on this date or later. Give a year, a month or a day, as in "
        "2024, 2024-05 or 2024-05-17.",
    ),
]
Before = Annotated[
    str | None,
    typer.Option(
        metavar="DATE", help="Use only files taken in this year, month or day, or earlier."
    ),
]
Folder = Annotated[
    str | None,
    typer.Option(
        metavar="DIR",
        help="Use only files in this folder. Give it as results show it, or as a path on the disk.",
    ),
]


def index(
    output: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="INDEX", help="The index file to make, or to add to."
        ),
    ],
    inputs: Inputs = None,
    key: Key = None,
    recipients: Annotated[
        list[str] | None,
        typer.Option(
            "--recipient",
            metavar="age1...",
            help="For a shared vault, let the key with this recipient open the index too. Repeat "
            "it for each of the vault's other keys.",
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            "--model",
            "-m",
            metavar="M",
            help="The model that writes the captions, as for `veilcap caption`. If you leave it "
            "out, an index keeps its last model, and a new one uses `default`.",
        ),
    ] = None,
    prompt: Prompt = None,
    server: Server = None,
    trust_server: TrustServer = False,
    api_key_file: ApiKeyFile = None,
    no_ocr: Annotated[
        bool, typer.Option("--no-ocr", help="Do not read visible text, not even a PDF's own text.")
    ] = False,
    keywords: Annotated[
        bool, typer.Option("--keywords/--no-keywords", help="Choose keywords for each picture.")
    ] = True,
    vocabulary: VocabularyFile = None,
    prune: Annotated[
        bool,
        typer.Option(
            "--prune",
            help="Drop files that no longer exist from the index. Their corrections are kept.",
        ),
    ] = False,
    forget: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Erase a file or a folder from the index for good, with its corrections. Give it "
            "as results show it, or as a path. May be repeated.",
        ),
    ] = None,
    no_videos: NoVideos = False,
    files_from: FilesFrom = None,
    ray: Ray = None,
    device: Device = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
    encoder_data: EncoderData = None,
) -> None:
    """Make photos, scans, videos or a vault searchable.

    With --key, the index is encrypted. Run the command again to add what is new or has changed.
    """
    from veilcap.jobs.library import build_index

    report = build_index(
        inputs,
        output,
        key=key,
        recipients=recipients or (),
        model=model,
        prompt=prompt,
        server=server,
        trust_server=trust_server,
        api_key_file=api_key_file,
        ocr=not no_ocr,
        keywords=keywords,
        vocabulary=vocabulary,
        prune=prune,
        forget=forget or (),
        videos=not no_videos,
        files_from=files_from,
        ray=ray_address(ray),
        device=device,
        backend=backend,
        precision=precision,
        encoder_data=encoder_data,
    )
    further = [f"{report.dropped:,} dropped"] if prune or forget else []
    if vocabulary:
        further.append(f"{report.keyworded:,} given new keywords")
    if inputs or files_from:
        summary = report.summary("Indexed", "file", locate(output))
        finish(report, "indexed", "; ".join([summary, *further]))
    else:
        typer.echo("; ".join(further))


def correct(
    index: IndexFile,
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A file of captions, such as a CSV file from `veilcap publish` that you edited.",
        ),
    ],
    key: Key = None,
    read: Read = None,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite",
            help="Store a caption even if it is an earlier correction that was later replaced.",
        ),
    ] = False,
    take_unverified: Annotated[
        bool,
        typer.Option(
            "--take-unverified",
            help="Also store the rows that an earlier run named as unverified. Check them first, "
            "since they may be a model's words, or belong to another picture.",
        ),
    ] = False,
) -> None:
    """Store your corrected captions in an index, where they take the place of the model's."""
    from veilcap.datasets import ReadOptions
    from veilcap.jobs.library import correct_index

    report = correct_index(
        index,
        file,
        key=key,
        read=ReadOptions.parse(read),
        overwrite=overwrite,
        take_unverified=take_unverified,
    )
    summary = report.summary("Corrected", "caption", None).replace("already done", "unchanged")
    finish(report, "corrected", summary)


def corrections(index: IndexFile, key: Key = None, output_format: TextOrJsonl = "text") -> None:
    """List an index's corrections and their earlier versions, even for files that are gone."""
    from veilcap.index.library import Index

    require_text_or_jsonl(output_format)
    with Index.open(index, key) as opened:
        found = opened.corrections()
    for entry in found:
        if output_format == "jsonl":
            earlier = [version._asdict() for version in entry.earlier]
            typer.echo(json.dumps(entry._asdict() | {"earlier": earlier}))
            continue
        name = printable(entry.file)
        if entry.caption is not None:
            state = "file is gone" if entry.gone else "current"
            typer.echo(f"{name}\t{printable(entry.caption)}\t{state}")
        for version in entry.earlier:
            typer.echo(f"{name}\t{printable(version.caption)}\treplaced {version.replaced}")


def publish(
    index: IndexFile,
    output_format: Format = "text",
    output: Output = None,
    key: Key = None,
    keywords: Keywords = False,
    vocabulary: VocabularyFile = None,
    folder: Folder = None,
    after: After = None,
    before: Before = None,
    query: Annotated[
        str | None,
        typer.Option(
            metavar="WORDS", help="Use only the files that a search for these words finds."
        ),
    ] = None,
    include: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD,...",
            help="Also write these fields of the files' metadata, which may be private. Choose "
            "from description, title, people, place and taken.",
        ),
    ] = None,
    keep_uncertain: KeepUncertain = False,
    overwrite: Overwrite = False,
    resume: Resume = False,
) -> None:
    """Write an index's captions, with your corrections, to a file or to sidecars."""
    from veilcap.jobs.library import publish_index

    report = publish_index(
        index,
        output,
        format=output_format,
        key=key,
        keywords=keywords,
        vocabulary=vocabulary,
        folder=folder,
        after=after,
        before=before,
        query=query,
        include=[field.strip() for given in include or () for field in given.split(",")],
        keep_uncertain=keep_uncertain,
        overwrite=overwrite,
        resume=resume,
    )
    summary = files_written(report, output_format, output)
    finish(report, "published", summary)


def rescue(
    index: Annotated[Path, typer.Argument(metavar="INDEX", help="The damaged index.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="NEW", help="The new index to write.")
    ],
    key: Key = None,
) -> None:
    """Copy what can still be read of a damaged index, such as corrections, into a new one."""
    from veilcap.jobs.library import rescue_index

    rescued = rescue_index(index, output, key=key)
    pictures = counted(rescued.pictures, "picture")
    corrected = counted(rescued.corrections, "correction")
    typer.echo(printable(f"Rescued {pictures} and {corrected} into {output}"))
    if rescued.damaged:
        typer.echo(
            f"These tables were partly unreadable: {', '.join(rescued.damaged)}. To fill the gaps, "
            "run `veilcap index` on your photos, with the new index as its output.",
            err=True,
        )
    if rescued.may_lack_corrections:
        typer.echo(
            "Some corrections, or what ties them to their pictures, may be lost. Give your last "
            "export to `veilcap correct`, and keep the damaged file.",
            err=True,
        )
        raise typer.Exit(1)


def require_text_or_jsonl(output_format: str) -> None:
    if output_format not in ("text", "jsonl"):
        raise VeilcapError(f"--format {output_format}: choose text or jsonl")
