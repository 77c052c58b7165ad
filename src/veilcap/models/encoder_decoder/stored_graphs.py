"""`graphs.zip` in a model folder: the model's ONNX graphs, with which it runs without torch.

The graphs hold no weights that the folder or the hub has. See `backends.weightless`.
"""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from veilcap.base.errors import FormatError, check_version
from veilcap.base.files import write_atomic

FORMAT, VERSION = "veilcap-graphs", 1
GRAPHS_FILE = "graphs.zip"
_HEADER = "graphs.json"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError)


@dataclass(frozen=True)
class StoredGraphs:
    description: str  # the fingerprint of the description that they were exported for
    repository: str | None  # on the hub, of the encoder's weights; none if the folder holds them
    parts: dict[str, bytes]  # `start`, `step` and, unless it is SigLIP's own graph, `encoder`

    def digest(self, part: str) -> str:
        return hashlib.sha256(self.parts[part]).hexdigest()

    def save(self, path: Path) -> None:
        header = {"format": FORMAT, "version": VERSION}
        header |= {"description": self.description, "repository": self.repository}
        members = {f"{part}.onnx": graph for part, graph in self.parts.items()}
        members[_HEADER] = json.dumps(header).encode()
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in members.items():
                # A bare ZipInfo has a fixed date, so equal graphs give equal files.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        write_atomic(path, buffer.getvalue(), overwrite=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        content = io.BytesIO(path.read_bytes())
        try:
            with zipfile.ZipFile(content) as archive:  # it checks each member's checksum
                header = json.loads(archive.read(_HEADER))
                check_version(path, header["version"], VERSION)
                parts = {part: archive.read(f"{part}.onnx") for part in ("start", "step")}
                if "encoder.onnx" in archive.namelist():
                    parts["encoder"] = archive.read("encoder.onnx")
            return cls(header["description"], header["repository"], parts)
        except _DAMAGE as error:
            raise FormatError(
                f"{path}: is damaged ({error}). Copy it again, or write it anew with "
                f"`veilcap export --model {path.parent} --overwrite`."
            ) from error
