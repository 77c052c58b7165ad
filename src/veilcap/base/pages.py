"""What the self-contained HTML reports share."""

import base64
from pathlib import Path

import jinja2

from veilcap.base.wording import counted


def render(template: Path, **values: object) -> bytes:
    """Every value is escaped, so users' text stays text."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["counted"] = counted
    page = environment.from_string(template.read_text("utf-8")).render(**values)
    return page.encode(errors="backslashreplace")  # a file's name need not be valid text


def data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
