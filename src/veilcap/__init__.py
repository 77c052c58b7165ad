"""Caption images, plain or encrypted.

The names in `__init__.pyi`, and `veilcap.compat`, are the public API. All else is private.
They are imported on first use, so that encrypting and scoring never load torch.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
