"""Where, with what, and how precisely a model runs. Choosing the CPU needs no torch."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Self

from veilcap.base.errors import VeilcapError
from veilcap.base.extras import has_torch, require_torch
from veilcap.models.backends import hardware

BACKENDS = ("auto", "torch", "onnx")
PRECISIONS = ("auto", "fp32", "bf16", "fp16", "int8")
_ONNX_PRECISIONS = ("fp32", "int8")


@dataclass(frozen=True)
class Runtime:
    device: str
    # "auto" is fp32 on the CPU. ONNX Runtime then runs a model that has graphs, and the pretrained
    # encoder of one that has none. Torch runs the rest.
    backend: str
    precision: str

    @classmethod
    def choose(
        cls,
        device: str = "auto",
        backend: str = "auto",
        precision: str = "auto",
        *,
        int8: bool = False,
        training: bool = False,
    ) -> Self:
        """`int8` says whether the model has what 8-bit inference needs."""
        check_names(backend, precision)
        if precision == "int8" and not int8:
            raise VeilcapError("--precision int8 needs a model trained with encoder.int8=true")
        if precision == "fp16" and training:
            raise VeilcapError("--precision fp16 is for captioning. Train in bf16 or fp32.")
        if not has_torch():
            _refuse_torch_options(device, backend, precision)
            backend = "onnx"
        may_use_int8 = int8 and backend != "torch" and hardware.int8_is_fast()
        if device == "auto":
            on_onnx = backend == "onnx" or precision == "int8"
            # On a Mac, int8 is done with a small job before torch could have started the GPU.
            apple = training or not (may_use_int8 and precision == "auto")
            device = "cpu" if on_onnx else hardware.best_device(apple_gpu=apple)
        elif device != "cpu" and (fault := hardware.fault_of(device)):
            raise VeilcapError(
                f"--device {device}: not available here ({fault:.200}). Devices are named cpu, "
                "cuda, cuda:1 or mps."
            )
        if precision == "auto":
            precision = "fp32" if backend == "onnx" else _torch_precision(device, training)
            precision = "int8" if may_use_int8 and device == "cpu" else precision
        if device != "cpu" or precision not in _ONNX_PRECISIONS:
            if backend == "onnx" or precision == "int8":
                raise VeilcapError("ONNX Runtime runs here on the CPU alone, in fp32 or int8")
            backend = "torch"
        elif precision == "int8":
            if backend == "torch":
                raise VeilcapError("--precision int8 needs --backend onnx")
            backend = "onnx"
        return cls(device, backend, precision)

    def autocast(self) -> AbstractContextManager[Any]:
        """For torch. Beside an int8 encoder, a decoder learns in the best that torch has."""
        import torch

        precision = self.precision
        if precision == "int8":
            precision = _torch_precision(self.device, training=True)
        kind = torch.float16 if precision == "fp16" else torch.bfloat16
        return torch.autocast(torch.device(self.device).type, kind, enabled=precision != "fp32")


def check_names(backend: str, precision: str) -> None:
    for option, value, known in (
        ("backend", backend, BACKENDS),
        ("precision", precision, PRECISIONS),
    ):
        if value not in known:
            raise VeilcapError(f"--{option} {value}: choose one of {', '.join(known)}")


def _refuse_torch_options(device: str, backend: str, precision: str) -> None:
    if device not in ("auto", "cpu"):
        require_torch(f"--device {device}")
    if backend == "torch":
        require_torch("--backend torch")
    if precision not in ("auto", *_ONNX_PRECISIONS):
        require_torch(f"--precision {precision}")


def _torch_precision(device: str, training: bool) -> str:
    if hardware.has_bf16(device):
        return "bf16"
    return "fp16" if device.startswith("cuda") and not training else "fp32"
