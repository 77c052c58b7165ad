"""What the library's routes take and give. The OpenAPI description is made from these."""

import re
from dataclasses import asdict
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from veilcap.ciphers import plain_name
from veilcap.index.entries import Hit, as_blob
from veilcap.metrics.checks import MAX_CAPTION_CHARACTERS

MOST_FILES = 1000  # of one answer, and of one search
_PART = re.compile(r"#page=[0-9]+$")  # how the name of a later page or frame may end


def as_json_text(name: str) -> str:
    """A file's name need not be UTF-8, and JSON must."""
    return as_blob(name).decode(errors="replace")


class Scope(BaseModel):
    """The filters that are not dates."""

    model_config = ConfigDict(extra="forbid")

    folder: str = Field(
        "",
        max_length=4096,
        description="Only files in this folder: its name, or its path in results or on the disk.",
    )
    uncertain: bool = Field(False, description="Only captions that may not fit their picture.")


class Question(Scope):
    """What to look for."""

    query: str = Field(
        "", max_length=1000, description="Words. Without them or `like`, all files, latest first."
    )
    like: int | None = Field(None, description="A picture's id, to find others like it.")
    after: str = Field(
        "", max_length=100, description="The first year, month or day, such as 2024-05."
    )
    before: str = Field("", max_length=100, description="The last year, month or day.")
    sort: Literal["best", "date"] = Field(
        "best", description="The order of a search's hits: the best first, or the latest first."
    )


class SearchRequest(Question):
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
    text: str | None = Field(description="Its visible text, a line at a time.")
    taken: str | None = Field(description="2024, 2024-05, 2024-05-17 or 2024-05-17T14:03:00.")
    place: str | None = Field(description="Where it was taken: the town, region and country.")
    title: str | None = Field(description="From its metadata.")
    description: str | None = Field(description="A person's words, from its metadata.")
    people: list[str] = Field(description="The names in its metadata.")
    keywords: list[str] = Field(description="People's own, and then the model's.")
    rating: int | None = Field(description="Stars, from its metadata.")
    page: int | None = Field(description="Its number, in a document of several pages.")
    time: float | None = Field(description="Of a video's frame: seconds from the start.")
    original_name: str = Field(description="A name under which to save the original.")
    score: float | None = Field(description="In a search: higher fits better.")
    matched: Literal["words", "meaning"] | None = Field(
        description="In a search: whether it holds the query's words, or only looks like them."
    )
    snippet: str | None = Field(description="In a search: the line that holds the words.")

    @classmethod
    def of(cls, hit: Hit) -> Self:
        whole_file = hit.file if hit.is_first else _PART.sub("", hit.file)
        name = whole_file.rpartition("/")[2]
        if name.lower().endswith(".age"):  # other ciphers' files are sent as they are
            name = plain_name(name)
        file = hit.file if hit.time is None else whole_file  # a frame goes by its time
        names = {"file": as_json_text(file), "original_name": as_json_text(name)}
        return cls(**asdict(hit) | names)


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
    undated: int = Field(description="How many more would fit, but have no date to filter by.")
    entries: list[Entry] = Field(description="Best first, or else latest first.")


class Parts(BaseModel):
    """The pages of a document, or the frames of a video. A photo has one part."""

    entries: list[Entry] = Field(description="In order.")


class Group(BaseModel):
    """A month or a folder."""

    name: str = Field(description="Such as 2024-05, or trips/Rome.")
    files: int = Field(description="How many are in it.")


class Timeline(BaseModel):
    """When the files were taken."""

    months: list[Group] = Field(
        description="Latest first. Files of which only the year is known count under that year."
    )
    undated: int = Field(description="How many files have no date.")


class Folders(BaseModel):
    """Where the files are."""

    folders: list[Group] = Field(description="By name. Each counts its subfolders' files too.")


class Link(BaseModel):
    """A way to an original file for what cannot send a header, such as a video element."""

    url: str = Field(
        description="Relative to the page. It opens that file alone, for ten minutes, to anyone."
    )
    is_secret: bool = Field(description="Whether the server decrypts the file.")


class Counts(BaseModel):
    """How many files the library has."""

    files: int = Field(description="All of them.")
    captioned: int = Field(description="Those with a caption.")
    uncertain: int = Field(description="Those whose caption waits for a person to look at it.")
    edited: int = Field(description="Those with a person's caption.")
