"""What the library's routes take and give. The OpenAPI description is made from these."""

from dataclasses import asdict
from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from veilcap.index.entries import Hit, as_blob
from veilcap.metrics.checks import MAX_CAPTION_CHARACTERS

MOST_FILES = 1000  # of one answer, and of one search


class SearchRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    query: str = Field(
        "", max_length=1000, description="Words. Without them or `like`, all files, latest first."
    )
    like: int | None = Field(None, description="A picture's id, to find others like it.")
    after: str = Field("", description="The first year, month or day, such as 2024-05.")
    before: str = Field("", description="The last year, month or day.")
    folder: str = Field(
        "",
        max_length=4096,
        description="Only files in this folder, as results show it or as a path on the disk.",
    )
    uncertain: bool = Field(False, description="Only captions that may not fit their picture.")
    offset: int = Field(0, ge=0, lt=2**53, description="How many files to pass over.")
    limit: int = Field(20, ge=1, le=MOST_FILES, description="How many to give.")


class Correction(BaseModel):
    model_config = ConfigDict(extra="forbid")

    caption: str | None = Field(
        max_length=MAX_CAPTION_CHARACTERS,
        description="A person's caption. Null, or an empty one, gives the model's back.",
    )
    expected: str | None = Field(
        default_factory=lambda: None,  # so that the description names no default: null differs
        description="The person's caption that you last saw, or null if there was none. If the "
        "index now holds another, nothing is stored. Leave it out to replace whatever is there.",
    )
    content: str | None = Field(
        None, description="The entry's `content`. If this id now has another, nothing is stored."
    )


class Entry(BaseModel):
    """A file of the library."""

    id: int = Field(description="Of its picture, which copies of a file share.")
    content: str = Field(description="A hash of its picture. It is the same in every index.")
    file: str = Field(description="Its name.")
    caption: str | None = Field(description="A person's, else the model's. Null until written.")
    edited: bool = Field(description="A person wrote or accepted the caption.")
    uncertain: bool = Field(description="The model's caption may not fit, and nobody has looked.")
    model_caption: str | None = Field(description="The model's, even if a person's outranks it.")
    confidence: float | None = Field(description="Of the model in its caption.")
    text: str | None = Field(description="What OCR read.")
    taken: str | None = Field(description="By the camera's clock, as in 2024-05-17T14:03:00.")
    score: float | None = Field(description="In a search: higher fits better.")

    @classmethod
    def of(cls, hit: Hit) -> Self:
        # A name need not be UTF-8, and JSON must.
        name = as_blob(hit.file).decode(errors="replace")
        return cls(**asdict(hit) | {"file": name})


class Version(BaseModel):
    """A caption that a person once gave a picture."""

    caption: str = Field(description="Its text. To bring it back, store it again.")
    replaced: str = Field(description="When it was replaced or cleared: ISO 8601, in UTC.")


class History(BaseModel):
    """A picture's earlier corrections."""

    versions: list[Version] = Field(description="Newest first, without the present one.")


class Listing(BaseModel):
    """Some of the files that fit."""

    total: int = Field(description=f"How many fit. A search stops at the best {MOST_FILES:,}.")
    entries: list[Entry] = Field(description="Best first, or else latest first.")


class Counts(BaseModel):
    """How many files the library has."""

    files: int = Field(description="All of them.")
    captioned: int = Field(description="Those with a caption.")
    uncertain: int = Field(description="Those whose caption waits for a person to look at it.")
    edited: int = Field(description="Those with a person's caption.")
