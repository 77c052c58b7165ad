"""The parts of the OpenAPI description that FastAPI cannot see, since routes read their bodies."""

from typing import Any

from fastapi import Response
from pydantic import BaseModel

from veilcap.serving.answers import Failure

_BYTES = {"schema": {"type": "string", "format": "binary"}}
FILE_BODY = {
    "required": True,
    "description": "The file itself, not a form. Its kind is told by its content.",
    "content": {"application/octet-stream": _BYTES},
}


class Jpeg(Response):
    media_type = "image/jpeg"


class AnyFile(Response):
    media_type = "application/octet-stream"


def json_body(model: type[BaseModel], example: dict[str, Any]) -> dict[str, Any]:
    content = {"schema": model.model_json_schema(), "example": example}
    return {"required": True, "description": "JSON.", "content": {"application/json": content}}


def described(
    has_token: bool,
    failures: dict[int, str] | None = None,
    body: dict[str, Any] | None = None,
    *,
    gives: type[Jpeg | AnyFile] | None = None,
) -> dict[str, Any]:
    """Options for a route's decorator."""
    failures = ({401: "The token is missing or wrong."} if has_token else {}) | (failures or {})
    as_json = {"application/json": {"schema": {"$ref": "#/components/schemas/Failure"}}}
    about = {"content": as_json} if gives else {"model": Failure}  # which takes the 200's type
    extra: dict[str, Any] = {"security": [{"token": []}]} if has_token else {}
    options = {
        "responses": {x: about | {"description": failures[x]} for x in sorted(failures)},
        "openapi_extra": extra | ({"requestBody": body} if body else {}),
        "response_model_exclude_unset": True,
    }
    if gives:
        description = "A JPEG file." if gives is Jpeg else "The file's bytes."
        options |= {"response_class": gives, "response_description": description}
    return options
