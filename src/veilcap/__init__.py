"""Caption images, plain or encrypted.

The names in `__init__.pyi`, and `veilcap.compat`, are the public API. All else is private.
They are imported on first use, so that only those that need torch ask for it.
"""

from typing import Any

import lazy_loader

from veilcap.base.extras import importing

__version__ = "0.1.0"
_import_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    with importing(f"veilcap.{name}"):
        return _import_name(name)
