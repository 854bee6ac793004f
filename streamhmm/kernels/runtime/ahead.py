"""Fills the cache ahead of time."""

from __future__ import annotations

import importlib
import pkgutil

from streamhmm.kernels.runtime.language import Routine, RoutineByWidth


def routines_in(*packages: str) -> list[Routine]:
    """Every routine that the packages' modules hold, each once."""
    found: dict[Routine, None] = {}
    for package in map(importlib.import_module, packages):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            for value in vars(importlib.import_module(module.name)).values():
                if isinstance(value, Routine):
                    found[value] = None
                elif isinstance(value, RoutineByWidth):
                    found.update(dict.fromkeys(value.versions.values()))
    return list(found)
