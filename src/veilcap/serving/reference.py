"""The OpenAPI description as a page for people, with no script and nothing from another site."""

import json
import shlex
from functools import cache, partial
from pathlib import Path
from typing import Any

import jinja2


def render_reference(description: dict[str, Any], address: str) -> str:
    request_for = partial(_request_for, address.rstrip("/"))
    return _template().render(api=description, type_of=_type_of, request_for=request_for)


@cache
def _template() -> jinja2.Template:
    source = Path(__file__).with_suffix(".html").read_text("utf-8")
    return jinja2.Environment(autoescape=True).from_string(source)


def _request_for(address: str, method: str, path: str, operation: dict[str, Any]) -> str:
    """A command to copy."""
    bodies, words = operation.get("requestBody", {}).get("content", {}), ["curl"]
    if method != ("post" if bodies else "get"):
        words.append(f"-X {method.upper()}")
    if "security" in operation:
        words.append('-H "Authorization: Bearer $VEILCAP_TOKEN"')
    if body := bodies.get("application/json"):
        words.append(f"--json {shlex.quote(json.dumps(body['example']))}")
    elif path == "/v1/cipher":
        words = ["head -c 4096 photo.jpg |", *words, "--data-binary @-"]
    elif bodies:
        words.append("--data-binary @photo.jpg")
    if "image/jpeg" in operation["responses"]["200"].get("content", {}):
        words.append("-o picture.jpg")
    elif path.endswith("/original"):
        words.append("-o original")
    example = path.format(id=1, name="0123456789abcdef" * 2)
    return " ".join([*words, shlex.quote(address + example)])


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
