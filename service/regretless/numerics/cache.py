"""The cache of compiled code, keyed on everything that goes into it.

numba's own key covers only the kernel's file, so it would go on running an old subroutine from
another file, and it refuses to start where no folder is writable.
"""

import hashlib
import inspect
import io
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching
from numba.misc.appdirs import user_cache_dir

_CONSTANTS = (int, float, str, bytes, tuple, np.generic, np.dtype)
_CHECKSUM_BYTES = 32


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
    yield function.__module__.encode()  # cached code imports its module by name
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


class _Checksummed(caching.IndexDataCacheFile):  # type: ignore[misc]
    """numba's files, each ending in a checksum. A damaged one counts as absent, and is replaced.

    numba would fail for good on a file that is cut short, and run the code in one that is garbled.
    """

    @contextmanager
    def _open_for_write(self, path: str) -> Iterator[io.BytesIO]:
        yield (content := io.BytesIO())
        with super()._open_for_write(path) as file:
            file.write(content.getvalue() + hashlib.sha256(content.getvalue()).digest())

    def _load_index(self) -> Any:
        return super()._load_index() if _is_whole(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_whole(self._data_path(name)) else None


def _is_whole(path: str) -> bool:
    try:
        data = Path(path).read_bytes()
    except OSError:
        return False
    return hashlib.sha256(data[:-_CHECKSUM_BYTES]).digest() == data[-_CHECKSUM_BYTES:]


class _Files(caching.FunctionCache):  # type: ignore[misc]
    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (_Locator,)

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _Checksummed(self.cache_path, self._impl.filename_base, stamp)

    def holds(self, signature: Any, context: Any) -> bool:
        return self._cache_file.load(self._index_key(signature, context.codegen())) is not None


class CompiledCache(caching.NullCache):  # type: ignore[misc]
    """One function's cache. It opens at first use, when all that the function calls is defined."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _files(self) -> Any:
        return caching.NullCache() if folder() is None else _Files(self._function)

    def holds(self, signature: Any, context: Any) -> bool:
        """Whether `load_overload` would find it, at a fraction of the cost of loading it."""
        return isinstance(self._files, _Files) and self._files.holds(signature, context)

    def load_overload(self, signature: Any, context: Any) -> Any:
        return self._files.load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs only the next start's time
            self._files.save_overload(signature, compiled)
