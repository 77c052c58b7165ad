"""The OpenAPI description as a page for people, with no script and nothing from another site."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2


def render_reference(description: dict[str, Any]) -> str:
    return _template().render(api=description, type_of=_type_of)


@cache
def _template() -> jinja2.Template:
    source = Path(__file__).with_suffix(".html").read_text("utf-8")
    return jinja2.Environment(autoescape=True).from_string(source)


def _type_of(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        return str(schema["$ref"]).rpartition("/")[2]
    if "anyOf" in schema:
        return " or ".join(map(_type_of, schema["anyOf"]))
    if "items" in schema:
        return f"list of {_type_of(schema['items'])}"
    if "enum" in schema:
        return " or ".join(f'"{value}"' for value in schema["enum"])
    bounds = f", {schema['minimum']:g} to {schema['maximum']:g}" if "maximum" in schema else ""
    return f"{schema['type']}{bounds}"
