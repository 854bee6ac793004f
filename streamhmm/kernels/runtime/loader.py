"""Finds a routine's machine code: in the wheel's library, or else through the cache."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable
from importlib import resources

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found, unused-ignore]

from streamhmm.kernels.runtime import cache
from streamhmm.kernels.runtime.platforms import PLATFORMS, Variant

_FOLDER = resources.files(__package__)


def symbol_of(function: Callable[..., None], width: int) -> str:
    """A routine's name in a library."""
    return f"{function.__module__}.{function.__qualname__}.{width}"


def locate(function: Callable[..., None], width: int) -> Callable[[], int]:
    """What gives the routine's address, and compiles it if it must."""
    if built := getattr(_library, symbol_of(function, width), None):
        return lambda: ctypes.cast(built, ctypes.c_void_p).value or 0
    sources = cache.fingerprint(function.__module__)
    return functools.partial(cache.address_of, function, width, sources)


def usable_variants() -> dict[str, Variant]:
    """Those that this install carries and this processor runs, the fastest first."""
    return {
        each.name: each
        for platform in PLATFORMS.values()
        for each in platform.variants
        if all(map(__cpu_features__.get, each.needs)) and _FOLDER.joinpath(each.file).is_file()
    }


def _open() -> tuple[str | None, ctypes.CDLL | None]:
    if not (usable := usable_variants()):
        return None, None
    name = os.environ.get("STREAMHMM_KERNELS") or next(iter(usable))
    if name not in usable:
        raise ImportError(f"STREAMHMM_KERNELS is {name!r}, but here it may be {', '.join(usable)}")
    with resources.as_file(_FOLDER.joinpath(usable[name].file)) as path:
        return name, ctypes.CDLL(str(path))


VARIANT, _library = _open()  # None where the install carries no machine code
