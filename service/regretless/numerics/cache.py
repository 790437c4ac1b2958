"""The cache of compiled code, keyed on everything that goes into it.

numba's own key covers only the kernel's file, so it would go on running an old subroutine from
another file, and it refuses to start where no folder is writable.
"""

import hashlib
import inspect
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching
from numba.misc.appdirs import user_cache_dir

_CONSTANTS = (int, float, str, bytes, tuple, np.generic, np.dtype)


@cache
def folder() -> Path | None:
    """The first writable of NUMBA_CACHE_DIR, the package's `__pycache__` and the user's cache."""
    beside = str(Path(__file__).with_name("__pycache__"))
    for place in filter(None, (os.getenv("NUMBA_CACHE_DIR"), beside, user_cache_dir("regretless"))):
        with suppress(OSError):
            Path(place).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=place).close()
            return Path(place)
    return None


def fingerprint(function: Callable[..., Any]) -> str:
    """A digest of the sources and constants of a function and of all that it calls."""
    digest = hashlib.sha256(numba.__version__.encode())
    # That file holds the compiler's options.
    digest.update(_source_digest(str(Path(__file__).with_name("kernels.py"))))
    for part in _ingredients(function, set()):
        digest.update(part)
    return digest.hexdigest()[:24]


def _ingredients(function: Any, seen: set[Any]) -> Iterator[bytes]:
    seen.add(function)
    yield _source_digest(inspect.getfile(function))
    names = sorted(_names(function.__code__))
    values = [function.__globals__.get(name) for name in names]
    modules = [value for value in values if isinstance(value, ModuleType) and value is not np]
    for value in (*values, *(vars(module).get(name) for module in modules for name in names)):
        # A subroutine keeps its Python function as `py_func`, and an intrinsic as `_defn`.
        callee = getattr(value, "py_func", None) or getattr(value, "_defn", None)
        if callee is not None and callee not in seen:
            yield from _ingredients(callee, seen)
        elif isinstance(value, np.ndarray):
            yield value.tobytes()
        elif isinstance(value, _CONSTANTS):
            yield repr(value).encode()
        elif isinstance(value, type) and issubclass(value, tuple):
            yield repr(getattr(value, "_fields", ())).encode()


def _names(code: CodeType) -> set[str]:
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_names, nested))


@cache
def _source_digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    """Tells numba to name a function's files by its fingerprint."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._fingerprint = fingerprint(function)

    @classmethod
    def from_function(cls, function: Callable[..., Any], _: str) -> "_Locator":
        return cls(function)

    def get_cache_path(self) -> str:
        return str(folder())

    def get_disambiguator(self) -> str:
        return self._fingerprint

    get_source_stamp = get_disambiguator


class _Files(caching.FunctionCache):  # type: ignore[misc]
    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (_Locator,)


class CompiledCache(caching.NullCache):  # type: ignore[misc]
    """One function's cache. It opens at first use, when all that the function calls is defined."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _files(self) -> Any:
        return caching.NullCache() if folder() is None else _Files(self._function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        return self._files.load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs only the next start's time
            self._files.save_overload(signature, compiled)
