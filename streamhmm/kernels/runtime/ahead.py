"""Finds every routine, to compile ahead of its use."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterable, Iterator
from typing import Any

from streamhmm.kernels.runtime.language import Routine, RoutineByWidth, routine, routine_by_width

_MAKERS = {maker.__name__ for maker in (Routine, RoutineByWidth, routine, routine_by_width)}


def every_routine() -> list[Routine]:
    """Those that the package's modules hold, each once."""
    found: dict[Routine, None] = {}
    package = importlib.import_module("streamhmm")
    for module in _modules_that_name_a_maker(package.__name__, package.__path__):
        for value in vars(importlib.import_module(module)).values():
            if isinstance(value, Routine):
                found[value] = None
            elif isinstance(value, RoutineByWidth):
                found.update(dict.fromkeys(value.versions.values()))
    return list(found)


def _modules_that_name_a_maker(package: str, path: Iterable[str]) -> Iterator[str]:
    """It imports none, since some need an extra."""
    for module in pkgutil.iter_modules(path, f"{package}."):
        spec: Any = module.module_finder.find_spec(module.name, None)
        if _MAKERS.intersection(spec.loader.get_code(module.name).co_names):
            yield module.name
        if module.ispkg:
            yield from _modules_that_name_a_maker(module.name, spec.submodule_search_locations)
