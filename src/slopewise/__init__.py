"""Bandits that learn from past episodes how alike their arms are.

The names in `__init__.pyi` load on first use, so that importing the package, or asking the command for help, is quick.
"""

from importlib import import_module
from typing import Any

import lazy_loader

_load, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "testing"]


def __getattr__(name: str) -> Any:
    value = import_module("importlib.metadata").version(__name__) if name == "__version__" else _load(name)
    globals()[name] = value
    return value
