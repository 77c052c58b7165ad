"""Loading with `transformers`: from a folder, quietly, and with no code or pickle from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from numpy.typing import NDArray

from veilcap.base.errors import FormatError
from veilcap.base.wording import counted
from veilcap.models.backends.runtime import Runtime
from veilcap.models.contract import Floats

# False, and not left out: `transformers` would then ask on the terminal whether to run the code.
LOCAL_AND_INERT: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def load_pretrained(kind: Any, folder: Path, runtime: Runtime) -> Any:
    with quietly():
        model, found = kind.from_pretrained(
            folder,
            dtype=_TYPES[runtime.precision],
            use_safetensors=True,
            output_loading_info=True,
            **LOCAL_AND_INERT,
        )
    if missing := sorted(found["missing_keys"]):  # they would be left random
        raise FormatError(
            f"{folder}: lacks {counted(len(missing), 'weight')}, such as {missing[0]}"
        )
    return model.to(runtime.device).eval()


def as_tensor(array: NDArray[Any], model: Any) -> torch.Tensor:
    """On the model's device, and in its precision."""
    tensor = torch.tensor(array, device=model.device)
    return tensor.to(model.dtype) if tensor.is_floating_point() else tensor


def as_array(tensor: torch.Tensor) -> Floats:
    return tensor.float().cpu().numpy()


@contextmanager
def quietly() -> Iterator[None]:
    """Its notices are about settings that our users do not have."""
    level = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(level)
