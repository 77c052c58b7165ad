"""What the service answers with. The OpenAPI description is made from these."""

from typing import Literal

from pydantic import BaseModel, Field


class AttentionMap(BaseModel):
    """Where the model looked as it chose one word."""

    word: str = Field(description="A token of the caption.")
    weights: list[list[float]] = Field(
        description="Rows of a square grid that is stretched over the photo. They sum to 1."
    )


class Captioned(BaseModel):
    """A caption."""

    caption: str = Field(description="What the photo shows.")
    confidence: float = Field(
        description="The geometric mean of the tokens' probabilities. It ranks captions, and is "
        "not the chance that one is true."
    )
    uncertain: bool = Field(
        False, description="Only if a check found that the caption may not fit the photo."
    )
    text: str | None = Field(
        None, description="The words that are visible, if the server was started with --ocr."
    )
    keywords: list[str] | None = Field(
        None, description="Up to ten, and only if they were asked for."
    )
    pages: int = Field(
        1, description="Only of a document that has several. The first is captioned."
    )
    time: float | None = Field(
        None, description="Only of a video: the time of the captioned frame, in seconds."
    )
    warning: str | None = Field(
        None, description="Only of a video that is cut short or damaged, and was used in part."
    )
    attention: list[AttentionMap] | None = Field(
        None, description="Only if it was asked for, and the model has attention."
    )
    attention_failed: bool = Field(
        False, description="Only if it was asked for, and failed. The server's log says why."
    )


class Demonstration(BaseModel):
    """A photo, encrypted, damaged and decrypted."""

    amplitude: str = Field(description="Of the damaged ciphertext, 0 to 2: a PNG file in base64.")
    phase: str = Field(description="Of the damaged ciphertext, -π to π: a PNG file in base64.")
    decrypted: str = Field(description="The photo that comes back: a PNG file in base64.")
    psnr: float | None = Field(description="Of that photo, in dB. Null if it is exact.")
    result: Captioned | None = Field(
        description="That photo's caption. Null if the model reads only ciphertexts."
    )


class Detection(BaseModel):
    """Whether a file is encrypted."""

    cipher: str | None = Field(
        description='"age", "drpe" or "research". Null for any file that is not a ciphertext.'
    )


class ModelFacts(BaseModel):
    """What this server takes and gives."""

    model: str = Field(description="The model's name.")
    accepts: list[Literal["photo", "ciphertext"]] = Field(description="The kinds of upload.")
    max_upload_bytes: int = Field(description="The largest body.")
    max_pixels: int = Field(description="The largest photo.")
    suffixes: list[str] = Field(description="Of the files that are worth taking from a folder.")
    library: bool = Field(description="Whether it was started with --index.")


class Session(BaseModel):
    """What the page needs in order to outlive a reload."""

    ticket: str | None = Field(
        description="Stands in for the token for 12 hours. Null if the server has no token."
    )
    draft_key: str = Field(description="Seals secret work in the browser: 32 bytes, in hex.")
    other_draft_keys: list[str] = Field(
        description="They open work that was sealed before the server had its key or its token."
    )


class Health(BaseModel):
    """The server is up."""

    status: Literal["ok"] = Field(description='Always "ok".')


class Failure(BaseModel):
    """Any answer from 400 up."""

    error: str = Field(description="The cause, for people to read.")
