"""Compiles a routine at its first use, keeps it on disk, and loads it without importing numba.

numba's own cache misses edits to a callee in another file, fails on a damaged or unwritable
folder, and needs numba loaded, which is most of a process's start-up.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import logging
import os
import re
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, NamedTuple

from streamhmm.kernels.runtime.files import write_atomically

log = logging.getLogger(__name__)

on_compile: list[Callable[[str], None]] = []
"""Each is called with a routine's name before it is compiled."""

_CHECKSUM_SIZE = hashlib.sha256().digest_size
_NO_CACHE = (OSError, RuntimeError)  # the latter where the user has no home
_IMPORT = re.compile(r"^(?:from|import) streamhmm\.([\w.]+)(?: import (\([^)]*\)|.*))?", re.M)
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child would inherit a compilation that never ends
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
_addresses: dict[str, int] = {}


class Target(NamedTuple):
    """What code is compiled for, as LLVM names it."""

    triple: str
    processor: str
    features: str
    linked: bool = False  # into a library, rather than loaded into this process


def folder() -> Path:
    """Where compiled routines are kept."""
    if chosen := os.environ.get("STREAMHMM_CACHE_DIR"):
        return Path(chosen)
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(chosen, "streamhmm")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "streamhmm")


def safe_folder() -> Path:
    """The same, made if need be. It raises PermissionError if another user could put code there."""
    path = folder()
    path.mkdir(0o755, parents=True, exist_ok=True)
    if not _is_ours_alone(path.stat()) and not os.environ.get("STREAMHMM_CACHE_DIR"):
        with contextlib.suppress(PermissionError):  # a loose umask made it; its files are checked
            path.chmod(0o755)
    if not _is_ours_alone(path.stat()):
        _warn_once(problem := f"other users may write to {path}, so no machine code is kept there")
        raise PermissionError(problem)
    return path


def _is_ours_alone(status: os.stat_result) -> bool:
    if os.name != "posix":
        return True
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@functools.cache
def _warn_once(problem: str) -> None:
    log.warning(
        "%s, and every start compiles: name a folder of your own in STREAMHMM_CACHE_DIR", problem
    )


def address_of(function: Callable[..., None], width: int, sources: bytes) -> int:
    """The address of a routine's machine code, from this process, the disk or the compiler."""
    try:
        import llvmlite.binding as llvm
    except ModuleNotFoundError:
        raise ImportError(
            f"this install has no machine code for {function.__module__}.{function.__name__}, "
            "nor numba to compile it: install streamhmm with its extra, [compiler]"
        ) from None

    with _lock:
        symbol = _key(function, width, function.__module__, sources)
        if symbol not in _addresses:
            code = object_file(function, width, symbol, sources, _this_processor())
            linker = _linker()
            linker.add_object_file(llvm.ObjectFileRef.from_data(code))
            linker.finalize_object()
            _addresses[symbol] = int(linker.get_function_address(symbol))
        return _addresses[symbol]


def object_file(
    function: Callable[..., None], width: int, symbol: str, sources: bytes, target: Target
) -> bytes:
    """One that defines the routine as `symbol`, from the disk or the compiler."""
    import llvmlite

    key = _key(function, width, symbol, sources, target, llvmlite.__version__)
    code = _read(key)
    if code is None:
        for callback in on_compile:
            callback(function.__name__)
        from streamhmm.kernels.runtime.compiler import compile_routine

        code = compile_routine(function, width, symbol, _machine(target))
        with contextlib.suppress(*_NO_CACHE):  # then each process compiles for itself
            write_atomically(safe_folder() / key, hashlib.sha256(code).digest() + code, 0o644)
    return code


def _key(function: Callable[..., None], width: int, *rest: object) -> str:
    return f"{function.__name__}_{width}_{hashlib.sha256(repr(rest).encode()).hexdigest()[:24]}"


def _read(key: str) -> bytes | None:
    try:
        with open(safe_folder() / key, "rb") as file:
            stored = file.read() if _is_ours_alone(os.fstat(file.fileno())) else b""
    except _NO_CACHE:
        return None
    checksum, code = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
    return code if hashlib.sha256(code).digest() == checksum else None


@functools.cache
def fingerprint(module: str) -> bytes:
    """Changes with the compiler's source, the module's, and that of whatever it imports from.

    It is taken as the module loads, since an upgrade may replace the files of a running program.
    """
    checksums = [_source(path)[0] for path in sources(module)] + _all_bytecode()
    return hashlib.sha256(b"".join(sorted(checksums))).digest()


def sources(module: str) -> set[Path]:
    found: set[Path] = set()
    waiting = [Path(__file__).with_name("compiler.py"), Path(sys.modules[module].__file__ or "")]
    while waiting:
        if (path := waiting.pop()) not in found and _source(path)[0]:
            found.add(path)
            waiting += _source(path)[1]
    return found


@functools.cache
def _source(path: Path) -> tuple[bytes, list[Path]]:
    """A file's checksum, empty if there is none, and the files that it may import from."""
    loader: Any = sys.modules[__name__].__loader__  # which reads from a zip archive too
    try:
        text = loader.get_data(str(path))
    except OSError:
        return b"", []
    paths = []
    for module, names in _IMPORT.findall(text.decode(errors="replace")):
        stem = Path(__file__).parents[2].joinpath(*module.split("."))
        if _is_package(module):
            paths += [stem / f"{name}.py" for name in ("__init__", *re.findall(r"\w+", names))]
        else:
            paths.append(stem.with_suffix(".py"))
    return hashlib.sha256(text).digest(), paths


def _is_package(name: str) -> bool:
    return hasattr(sys.modules.get(f"streamhmm.{name}"), "__path__")


def _checksums(folder: Traversable) -> Iterator[bytes]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _checksums(entry)
        elif entry.name.endswith(".pyc"):
            yield hashlib.sha256(entry.read_bytes()).digest()


@functools.cache
def _all_bytecode() -> list[bytes]:
    """It stands for the sources in an install that has none."""
    return list(_checksums(resources.files("streamhmm"))) if __file__.endswith(".pyc") else []


@functools.cache
def _this_processor() -> Target:
    """Or the one that numba's variables name, where an image is built for other machines."""
    import llvmlite.binding as llvm

    name = os.environ.get("NUMBA_CPU_NAME")
    features = "" if name else llvm.get_host_cpu_features().flatten()
    features = os.environ.get("NUMBA_CPU_FEATURES", features)
    return Target(llvm.get_process_triple(), name or llvm.get_host_cpu_name(), features)


def _machine(target: Target) -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    kind = llvm.Target.from_triple(target.triple)
    make = functools.partial(kind.create_target_machine, target.processor, target.features, 3)
    if target.linked:
        return make("pic", "small")
    return make("static" if kind.name.startswith("x86") else "default", jit=True)  # as numba does


@functools.cache
def _linker() -> Any:
    import llvmlite.binding as llvm

    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(_this_processor()))
