"""What `veilcap export` writes: whole ONNX files for other programs, or a model's own graphs."""

import json
import logging
from pathlib import Path

from veilcap.base.errors import VeilcapError
from veilcap.base.extras import require_torch
from veilcap.base.files import StrPath, refuse_existing, write_atomic
from veilcap.models.backends.graphs import explained
from veilcap.models.backends.runtime import Runtime
from veilcap.models.encoder_decoder.folder import BUNDLED, StoredModel
from veilcap.models.encoder_decoder.frozen_decoder import FrozenDecoder
from veilcap.models.encoder_decoder.frozen_encoder import FrozenEncoder
from veilcap.models.encoder_decoder.stored_graphs import GRAPHS_FILE
from veilcap.text.vocabulary import END, START

log = logging.getLogger(__name__)

FILES = ("encoder.onnx", "start.onnx", "step.onnx", "captioner.json")


def export_model(
    model: StrPath = "balanced",
    output: StrPath | None = None,
    *,
    precision: str = "fp32",
    overwrite: bool = False,
    encoder_data: StrPath | None = None,
) -> list[Path]:
    """Write a model into the folder `output` as ONNX files, and return their paths.

    With no `output`, add graphs to your own model's folder, so that it runs without PyTorch.
    """
    stored = StoredModel(model, encoder_data)
    if output is None:
        return [add_graphs(stored, overwrite=overwrite)]
    write_onnx_files(stored, Path(output), precision, overwrite=overwrite)
    return [Path(output, name) for name in FILES]


def write_onnx_files(stored: StoredModel, folder: Path, precision: str, *, overwrite: bool) -> None:
    if precision not in ("fp32", "int8"):
        raise VeilcapError(f"--precision {precision}: choose fp32 or int8")
    for name in FILES:
        refuse_existing(folder / name, overwrite=overwrite)
    stored.require_graphs_or_torch()
    description, vocabulary = stored.description, stored.vocabulary
    runtime = Runtime.choose("cpu", "onnx", precision, int8=description.encoder.int8)

    log.info("Exporting %s; this may take a minute.", stored.name)
    with explained("model"):
        decoder = FrozenDecoder(stored, runtime)
        start, step = decoder.export("start"), decoder.export("step")
        encoder = FrozenEncoder.of(stored, runtime).export()
    about = {
        "format": "veilcap-onnx",
        "version": 1,
        "input": description.input.kind,
        "key_id": description.input.key_id,
        "size": description.encoder.size,
        "search": description.search.model_dump(),
        "unit": description.unit,
        "start": START,
        "end": END,
        "tokens": vocabulary.tokens(range(len(vocabulary))),
    }
    contents = encoder, start, step, json.dumps(about).encode()
    for name, content in zip(FILES, contents, strict=True):
        write_atomic(folder / name, content, overwrite=overwrite)


def add_graphs(stored: StoredModel, *, overwrite: bool) -> Path:
    if stored.folder.parent == BUNDLED or stored.name.startswith("hf:"):
        raise VeilcapError(
            f"{stored.name}: is not a folder of your own. Give -o DIR to write its ONNX files, or "
            "--model FOLDER to add graphs to your own model."
        )
    refuse_existing(stored.folder / GRAPHS_FILE, overwrite=overwrite)
    require_torch("Adding graphs to a model")
    from veilcap.models.encoder_decoder.export import save_graphs

    return save_graphs(stored)
