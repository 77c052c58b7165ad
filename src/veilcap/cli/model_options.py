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
        help="The model: default, balanced, fast, private, the folder of your own model, "
        "hf:OWNER/NAME, vlm:OWNER/NAME, or server:NAME with --server.",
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
        help="A file that holds the model server's API key. The default is to read "
        "$VEILCAP_API_KEY.",
    ),
]
EncoderData = Annotated[
    Path | None,
    typer.Option(
        "--encoder-data",
        metavar="DIR",
        help="Take the encoder's weights from this folder, instead of downloading them. "
        "$VEILCAP_ENCODER_DATA does the same.",
    ),
]
DATA = typer.Option("--data", metavar="PATH", help="A data set's folder or caption file.")
Data = Annotated[str, DATA]  # `Path` would turn s3://a into s3:/a
DecryptKey = Annotated[
    Path | None,
    typer.Option(
        "--key",
        metavar="KEYFILE",
        help="The key that opens encrypted inputs. They are decrypted in memory only.",
    ),
]
LensFile = Annotated[
    Path | None,
    typer.Option(
        "--lens",
        metavar="FILE",
        help="Open DRPE ciphertexts with this lens, from `veilcap lens`, instead of a key.",
    ),
]
EncryptWith = Annotated[
    Path | None,
    typer.Option(
        "--encrypt-with",
        metavar="KEYFILE",
        help="Encrypt the photos in memory with this key, so that the model sees ciphertexts.",
    ),
]
RegionsFile = Annotated[
    Path | None,
    typer.Option(
        "--regions",
        metavar="FILE",
        help="Encrypt or hide only the regions that this file lists, as COCO JSON or CSV.",
    ),
]
Repair = Annotated[
    bool, typer.Option("--repair", help="Undo pixel loss and noise in DRPE ciphertexts.")
]
AllowOtherKey = Annotated[
    bool,
    typer.Option(
        "--allow-other-key",
        help="Accept ciphertexts made with another key than the one that the model was trained on.",
    ),
]
Beam = Annotated[
    int | None,
    typer.Option(
        "--beam",
        metavar="N",
        help="How many candidate captions the search keeps. The default is the model's own.",
    ),
]
LengthPenalty = Annotated[
    float | None,
    typer.Option(
        "--length-penalty",
        metavar="X",
        help="How much to favour longer captions. 0 ranks them by probability, and 1 by "
        "probability per word.",
    ),
]
Prompt = Annotated[
    str | None,
    typer.Option("--prompt", metavar="TEXT", help="What to ask a vlm: or server: model."),
]
Ocr = Annotated[bool, typer.Option("--ocr", help="Also read the words that are visible.")]
Budget = Annotated[
    str | None,
    typer.Option(
        "--budget",
        metavar="paper|cpu|smoke",
        help="How much to train. paper follows the paper, cpu is shorter, and smoke only "
        "checks that everything runs.",
    ),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="a.b=value",
        help="Change a setting of the recipe, as in training.epochs=4. May be repeated.",
    ),
]
Device = Annotated[
    str,
    typer.Option("--device", metavar="auto|cpu|cuda|mps", help="The device that runs the model."),
]
Backend = Annotated[
    str,
    typer.Option("--backend", metavar="auto|torch|onnx", help="The library that runs the model."),
]
Precision = Annotated[
    str,
    typer.Option(
        "--precision",
        metavar="auto|fp32|bf16|fp16|int8",
        help="The number format that the model computes in. auto picks the fastest on this "
        "machine.",
    ),
]
