"""The options of every command that reads a data set.

Take `images: Images = None` and `read: Read = None`, then call
`read_dataset(path, images, options=ReadOptions.parse(read))`.
"""

from typing import Annotated

import typer

Images = Annotated[
    str | None,  # `Path` would turn s3://a into s3:/a
    typer.Option(
        "--images",
        metavar="DIR",
        help="Look for the photos, or their ciphertexts, in this folder.",
    ),
]
Read = Annotated[
    list[str] | None,
    typer.Option(
        "--read",
        metavar="KEY=VALUE",
        help="Say how to read the data set, if veilcap cannot tell. KEY is layout, encoding, "
        "sheet, image_column, caption_column or split. May be repeated.",
    ),
]
