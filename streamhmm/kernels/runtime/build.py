"""Compiles every routine for each variant of a platform, and links a library of each."""

from __future__ import annotations

import ctypes
import functools
import multiprocessing
import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from streamhmm.kernels.runtime import cache
from streamhmm.kernels.runtime.language import Routine, routine
from streamhmm.kernels.runtime.linker import linkers, this_platform
from streamhmm.kernels.runtime.loader import symbol_of
from streamhmm.kernels.runtime.platforms import PLATFORMS, Variant

MOST_WORKERS, WORKER_BYTES = 8, 1 << 29

_waiting: list[list[Routine]] = []  # which a forked worker inherits, since none can be pickled


class LinkError(Exception):
    """Nothing here makes a library that loads."""


def build(routines: Sequence[Routine], tag: str, folder: Path) -> None:
    """Write each variant's `file` under the folder."""
    names = Counter(symbol_of(each.function, each.width) for each in routines)
    if twice := [name for name, count in names.items() if count > 1]:
        raise TypeError(f"two routines are named {twice[0]}")
    linker = _working_linker(tag)
    for variant, objects in _compile_all(routines, tag).items():
        _link(linker, objects, tag, folder / variant.file)


def _compile_all(routines: Sequence[Routine], tag: str) -> dict[Variant, list[bytes]]:
    """One worker takes all versions of a function, since numba's part is the same for each."""
    functions = dict.fromkeys(each.function for each in routines)
    _waiting[:] = [[each for each in routines if each.function is one] for one in functions]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    workers = max(1, min(os.cpu_count() or 1, memory // WORKER_BYTES, MOST_WORKERS))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        done = list(pool.map(functools.partial(_compile_waiting, tag), range(len(_waiting))))
    return {
        variant: [code for objects in done for code in objects[variant]]
        for variant in PLATFORMS[tag].variants
    }


def _compile_waiting(tag: str, number: int) -> dict[Variant, list[bytes]]:
    return {
        variant: [_compile(each, tag, variant) for each in _waiting[number]]
        for variant in PLATFORMS[tag].variants
    }


def _compile(one: Routine, tag: str, variant: Variant) -> bytes:
    target = cache.Target(PLATFORMS[tag].triple, variant.processor, variant.features, linked=True)
    sources = cache.fingerprint(one.function.__module__)
    symbol = symbol_of(one.function, one.width)
    return cache.object_file(one.function, one.width, symbol, sources, target)


def _link(linker: list[str], objects: list[bytes], tag: str, library: Path) -> None:
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        names = [f"{number}.o" for number in range(len(objects))]
        for name, code in zip(names, objects, strict=True):
            Path(scratch, name).write_bytes(code)
        command = [*linker, "-o", str(library.resolve()), *names]
        try:
            subprocess.run(command, cwd=scratch, check=True, capture_output=True, text=True)
            if tag == this_platform():
                ctypes.CDLL(str(library.resolve()))  # which resolves all that it takes from C
        except subprocess.CalledProcessError as error:
            raise LinkError(f"{linker[0]} failed: {error.stderr.strip()}") from None
        except OSError as error:
            raise LinkError(str(error)) from None


def _nothing(unused: int) -> None:
    pass


def _working_linker(tag: str) -> list[str]:
    """Tried on an empty routine, before a minute goes into the others."""
    trial = _compile(routine(_nothing), tag, PLATFORMS[tag].variants[-1])
    failures = []
    for linker in linkers(tag):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                _link(linker, [trial], tag, Path(scratch, "trial.so"))
                return linker
            except LinkError as error:
                failures.append(str(error))
    raise LinkError("; ".join(failures) or f"there is no linker for {tag}")
