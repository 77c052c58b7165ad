"""`veilcap score`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from veilcap.cli.data_options import Read
from veilcap.cli.tables import print_differences, print_scores

Meteor = Annotated[
    bool,
    typer.Option(
        "--meteor/--no-meteor", help="Include METEOR, which downloads 104 MB the first time."
    ),
]
AsJson = Annotated[
    bool,
    typer.Option(
        "--json",
        help="Print JSON, with each image's scores too. These scores are not multiplied by 100.",
    ),
]
Intervals = Annotated[
    bool,
    typer.Option(
        "--intervals", help="Add a 95% confidence interval to each score, by resampling the images."
    ),
]
MeteorData = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="Take METEOR's data from this folder, instead of downloading it. "
        "$VEILCAP_METEOR_DATA does the same.",
    ),
]


def score(
    candidates: Annotated[
        Path,
        typer.Argument(
            metavar="CANDIDATES", help="A file with the captions to score, one for each image."
        ),
    ],
    references: Annotated[
        Path,
        typer.Argument(
            metavar="REFERENCES", help="A caption file or a data set with the correct captions."
        ),
    ],
    as_json: AsJson = False,
    intervals: Intervals = False,
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Compare with the captions in this file, and test whether the difference is "
            "significant.",
        ),
    ] = None,
    samples: Annotated[
        int,
        typer.Option(min=1, help="How many times --intervals and --against resample the images."),
    ] = 1000,
    seed: Annotated[int, typer.Option(min=0, help="The random seed for resampling.")] = 0,
    meteor: Meteor = True,
    meteor_data: MeteorData = None,
    read: Read = None,
) -> None:
    """Score captions with BLEU, METEOR, ROUGE-L and CIDEr-D, as pycocoevalcap does."""
    from veilcap.datasets import ReadOptions
    from veilcap.evaluation import scoring
    from veilcap.metrics import compare

    options = ReadOptions.parse(read)
    paths = [candidates, against] if against else [candidates]
    systems = []
    for path in paths:
        scores = scoring.score(
            path, references, meteor=meteor, meteor_data=meteor_data, read=options
        )
        systems.append(scores)
        meteor = "METEOR" in scores.corpus  # a download that failed is not tried twice
    differences = compare(*systems, samples=samples, seed=seed) if against else {}

    if as_json:
        result, *others = (x.to_json(intervals, samples=samples, seed=seed) for x in systems)
        if against:
            result["against"] = others[0]
            result["difference"] = {name: asdict(x) for name, x in differences.items()}
        typer.echo(json.dumps(result))
        return
    rows = dict(zip(map(str, paths), systems, strict=True))
    print_scores(rows, intervals=intervals, samples=samples, seed=seed)
    if against:
        typer.echo()
        print_differences(differences)
