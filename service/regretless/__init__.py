"""Online learning, served or in process, with every counter beside its bound."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from regretless.model import Model, load

__all__ = ["Model", "load"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # On demand, so that the commands that only call a server start without numba.
    if name in __all__:
        return getattr(import_module("regretless.model"), name)
    raise AttributeError(f"module 'regretless' has no attribute {name!r}")
