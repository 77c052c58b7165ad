"""Turning what a program passes to a public function into the values that the code works with."""

import os
from collections.abc import Iterable
from pathlib import Path

from veilcap.base.files import StrPath

Paths = StrPath | Iterable[StrPath]  # one path or URL, or several


def as_list(given: Paths | None) -> list[StrPath]:
    """Text stays text, since `Path` would turn s3://a into s3:/a."""
    if given is None:
        return []
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def as_path(given: object) -> Path | None:
    """None for anything but a path, such as a key that is loaded already."""
    return Path(given) if isinstance(given, str | os.PathLike) else None


def as_model_name(model: StrPath) -> str:
    """A `Path` always means a folder, even if a bundled model has the same name."""
    return model if isinstance(model, str) else str(Path(model).absolute())
