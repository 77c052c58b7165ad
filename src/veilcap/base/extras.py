"""Optional parts of veilcap, and what to say when one is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from veilcap.base.errors import VeilcapError

# What the extra `torch` brings. Torch alone, which many environments have, is not enough.
TORCH_MODULES = ("torch", "torchvision", "timm", "transformers", "onnxscript")


class MissingExtraError(VeilcapError):
    """The message says what to install."""


def require(extra: str, purpose: str, *modules: str) -> None:
    """Refuse `purpose` unless the top-level `modules` are installed. None of them is imported."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise MissingExtraError(f"{purpose} needs {' and '.join(missing)}. {how_to_install(extra)}")


def require_ray() -> None:
    require("ray", "--ray", "ray", "pyarrow")


def has_torch() -> bool:
    return all(find_spec(name) for name in TORCH_MODULES)


def require_torch(purpose: str) -> None:
    if not has_torch():
        raise MissingExtraError(f"{purpose} needs PyTorch. {how_to_install('torch')}")


@contextmanager
def importing(purpose: str) -> Iterator[None]:
    """Around an import that may turn out to need the extra `torch`."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] in TORCH_MODULES:
            require_torch(purpose)
        raise


def how_to_install(extra: str) -> str:
    from importlib.metadata import distributions

    is_light_client = any(distributions(name="veilcap-client"))
    project = "./client" if is_light_client else "."
    return f"Install the extra `{extra}`: in veilcap's folder, run pip install '{project}[{extra}]'"
