"""The key file: TOML, owner-only and never overwritten. No message here quotes its content."""

import base64
import io
import re
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomli_w

from veilcap.base.errors import FormatError, NewerFormatError, check_version
from veilcap.ciphers.contract import write_key_file
from veilcap.ciphers.drpe.masks import Masks
from veilcap.ciphers.transforms import Transform
from veilcap.media.decoding import Field

VERSION = 1
SECRET_BYTES = 32
MAX_MASK_PIXELS = 4096 * 4096
_FORMAT = "veilcap-key"
_NOTICE = "# A veilcap key. Do not share or edit it. Only the id is public.\n"


class StoredKey(NamedTuple):
    id: str
    transform: Transform
    material: bytes | Masks


def is_key_file(head: bytes) -> bool:
    return re.search(r"""(?m)^\s*format\s*=\s*["']veilcap-key["']""", _text(head)) is not None


def write_key(path: Path, key: StoredKey) -> None:
    fields: dict[str, Any] = {"format": _FORMAT, "version": VERSION, "id": key.id}
    if isinstance(key.material, bytes):
        fields |= {"kind": "seed", "secret": key.material.hex()}
    else:
        height, width = key.material.spatial.shape
        fields |= {"kind": "masks", "height": height, "width": width}
        for name, mask in key.material._asdict().items():
            fields[name] = base64.b64encode(mask.astype("<c8").tobytes()).decode()
    fields["transform"] = key.transform.to_json()
    write_key_file(path, _NOTICE + tomli_w.dumps(fields))


def parse_key(data: bytes, path: str) -> StoredKey:
    fields = _read_fields(data, path)
    check_version(path, fields.get("version"), VERSION)
    transform = Transform.from_json(fields.get("transform"), path)
    material: bytes | Masks
    match fields.get("kind"):
        case "seed":
            material = _secret(fields, path)
        case "masks":
            material = Masks(_mask(fields, "spatial", path), _mask(fields, "spectral", path))
        case str():
            raise NewerFormatError(
                f"{path}: a kind of key that this release does not know. "
                "Upgrade veilcap, unless the file was edited."
            )
        case _:
            raise _damaged(path, "kind")
    if not isinstance(fields.get("id"), str):
        raise _damaged(path, "id")
    return StoredKey(fields["id"].lower(), transform, material)


def _text(data: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace").read()


def _read_fields(data: bytes, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(_text(data))
    except (ValueError, RecursionError) as error:
        line = re.search(r"\(at (line \d+), column \d+\)$", str(error))
    # Raised out here, so that the parser's error, which may hold the text, is not attached.
    raise FormatError(f"{name}: the key is damaged at {line[1] if line else 'its end'}")


def _damaged(path: str, field: str) -> FormatError:
    return FormatError(f"{path}: the key's `{field}` is missing or damaged")


def _secret(fields: dict[str, Any], path: str) -> bytes:
    text = fields.get("secret")
    if not (isinstance(text, str) and re.fullmatch(f"[0-9a-fA-F]{{{2 * SECRET_BYTES}}}", text)):
        raise _damaged(path, "secret")
    return bytes.fromhex(text)


def _mask(fields: dict[str, Any], name: str, path: str) -> Field:
    for side in ("height", "width"):
        if type(fields.get(side)) is not int or fields[side] < 1:
            raise _damaged(path, side)
    try:
        values = np.frombuffer(base64.b64decode(fields[name], validate=True), "<c8")
        return values.reshape(fields["height"], fields["width"])
    except (KeyError, TypeError, ValueError):
        raise _damaged(path, name) from None
