"""Numba compilation, with a disk cache that follows calls across files."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.caching import UserWideCacheLocator

Function = TypeVar("Function", bound=Callable[..., Any])

_config: Any = numba.config  # its settings are made at run time
_CACHE = Path(_config.CACHE_DIR or platformdirs.user_cache_dir("capsule_nav"))
# Every fast-math licence except assuming finite values: NaN checks must keep working.
_FAST_MATH = {"arcp", "contract", "afn", "reassoc", "nsz"}
_OWN_SOURCE = Path(__file__).read_text(encoding="utf-8")  # which holds the compiler's options
_fingerprints: dict[str, str] = {}


class ContentLocator(UserWideCacheLocator):
    """Names a cache folder after the source, so that every install of one release shares it.

    Numba would keep stale code when only a callee's file changes, so the name covers those files too.
    """

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        super().__init__(function, file)
        self._folder = _CACHE / _fingerprint(inspect.getmodule(function))

    def get_cache_path(self) -> str:
        return str(self._folder)


def kernel(function: Function) -> Function:
    """Compile a function on first use, releasing the GIL while it runs.

    It is always inlined into the kernels that call it. A call would go to whichever copy was loaded first, and the
    copies round differently, so a seed would not repeat.
    """
    default, _config.CACHE_LOCATOR_CLASSES = _config.CACHE_LOCATOR_CLASSES, f"{__name__}.{ContentLocator.__name__}"
    compiled = numba.njit(function, cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy", forceinline=True)
    _config.CACHE_LOCATOR_CLASSES = default
    return cast(Function, compiled)


@cache
def _fingerprint(module: ModuleType) -> str:
    """Hash of a module's source, of the numbers that it imports, and of every kernel module that it imports from."""
    homes = (v.__name__ if inspect.ismodule(v) else getattr(v, "__module__", "") for v in vars(module).values())
    imported = sorted({_fingerprints[home] for home in homes if home in _fingerprints})
    constants = [value for value in vars(module).values() if isinstance(value, int | float)]
    text = _OWN_SOURCE + inspect.getsource(module) + "".join(imported) + repr(constants)
    _fingerprints[module.__name__] = hashlib.sha256(text.encode()).hexdigest()[:16]
    return _fingerprints[module.__name__]
