"""The options that the commands which run a model share."""

from pathlib import Path
from typing import Annotated

import typer

ModelName = Annotated[
    str,
    typer.Option(
        "--model",
        "-m",
        metavar="M",
        help="default, balanced, fast, private, a folder, hf:OWNER/NAME, vlm:OWNER/NAME, or "
        "server:NAME with --server.",
    ),
]
Server = Annotated[
    str | None,
    typer.Option(
        "--server",
        metavar="URL",
        help="The address of the server that runs a server: model, such as http://localhost:11434.",
    ),
]
TrustServer = Annotated[
    bool,
    typer.Option(
        "--trust-server",
        help="Let pictures that a key or a lens opens go to a server on another machine, by https.",
    ),
]
ApiKeyFile = Annotated[
    Path | None,
    typer.Option(
        "--api-key-file",
        metavar="FILE",
        help="Holds the model server's API key. Without it, $VEILCAP_API_KEY does.",
    ),
]
EncoderData = Annotated[
    Path | None,
    typer.Option(
        "--encoder-data",
        metavar="DIR",
        help="Take the encoder's weights from this folder, or from $VEILCAP_ENCODER_DATA, and not "
        "from the model hub.",
    ),
]
DATA = typer.Option("--data", metavar="PATH", help="A data set's folder or caption file.")
Data = Annotated[str, DATA]  # `Path` would turn s3://a into s3:/a
DecryptKey = Annotated[
    Path | None,
    typer.Option("--key", metavar="KEYFILE", help="Decrypt ciphertexts in memory."),
]
LensFile = Annotated[
    Path | None,
    typer.Option("--lens", metavar="FILE", help="Read ciphertexts through a lens, with no key."),
]
EncryptWith = Annotated[
    Path | None,
    typer.Option("--encrypt-with", metavar="KEYFILE", help="Encrypt the photos in memory."),
]
RegionsFile = Annotated[
    Path | None,
    typer.Option("--regions", metavar="FILE", help="Hide only these boxes or masks: COCO or CSV."),
]
Repair = Annotated[
    bool, typer.Option("--repair", help="Undo pixel loss and noise in DRPE ciphertexts.")
]
AllowOtherKey = Annotated[
    bool,
    typer.Option("--allow-other-key", help="Accept ciphertexts of another key than the model's."),
]
Beam = Annotated[
    int | None, typer.Option("--beam", metavar="N", help="Beam width; the model's own if left out.")
]
LengthPenalty = Annotated[
    float | None,
    typer.Option("--length-penalty", metavar="X", help="0 ranks by probability, 1 by word."),
]
Prompt = Annotated[
    str | None,
    typer.Option("--prompt", metavar="TEXT", help="What to ask a vlm: or server: model."),
]
Ocr = Annotated[bool, typer.Option("--ocr", help="Also read the words that are visible.")]
Budget = Annotated[
    str | None,
    typer.Option("--budget", metavar="paper|cpu|smoke", help="Lay a budget over the recipe."),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="a.b=value", help="Change a setting of the recipe."),
]
Device = Annotated[str, typer.Option("--device", metavar="auto|cpu|cuda|mps", help="Where to run.")]
Backend = Annotated[
    str, typer.Option("--backend", metavar="auto|torch|onnx", help="What runs the model.")
]
Precision = Annotated[
    str,
    typer.Option("--precision", metavar="auto|fp32|bf16|fp16|int8", help="auto: the fastest here."),
]
