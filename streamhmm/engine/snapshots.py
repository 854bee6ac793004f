"""Sensors' rows as bytes: each field by name and unpadded, so that the layout is free to change."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from streamhmm.engine import upgrades
from streamhmm.engine.rows import Key
from streamhmm.engine.settings import LiveProgram
from streamhmm.kernels.runtime.layout import Array, Fields
from streamhmm.learning.online.settings import OnlineEM, clear_learned
from streamhmm.model import storage
from streamhmm.model.hmm import HMM

FORMAT_VERSION = upgrades.VERSION
_FORMATS = {
    kind: storage.Format(
        f"{kind} snapshot",
        fields=("settings", "keys", "memory", "parameters", model),
        upgrades={2: [lambda body: body.update(parameters=body.get("parameters"))]},
    )
    for kind, model in {"fleet": "model", "stream": "model", "sensor": "fingerprint"}.items()
}


FieldGroups = dict[str, Fields]  # "memory" and "parameters"; each array's first axis is the sensor


def write(kind: str, program: LiveProgram, keys: Sequence[Key], rows: Array) -> bytes:
    """A "sensor" leaves out the model, which its fleet has. `rows` is a copy."""
    content: dict[str, Any] = {
        "settings": dataclasses.asdict(program.settings),
        "keys": keys,
        "parameters": None,
        **fields_in(rows, program),
    }
    if kind == "sensor":
        content["fingerprint"] = program.fingerprint
    else:
        content["model"] = program.model.to_bytes()
    return _FORMATS[kind].seal(content)


def opened(kind: str, data: bytes) -> AbstractContextManager[storage.Content]:
    return _FORMATS[kind].opened(data, "the snapshot")


@functools.lru_cache(maxsize=4)
def model_in(data: bytes) -> HMM:
    """Streams restored with one model share it, and so the programs that it keeps."""
    return HMM.from_bytes(data)


def settings_in(saved: storage.Content) -> dict[str, Any]:
    settings: dict[str, Any] = saved["settings"]
    return settings | {"learn": settings["learn"] and OnlineEM(**settings["learn"])}


def differences(saved: storage.Content, program: LiveProgram) -> list[str]:
    """What keeps a stored sensor's row from meaning the same to this program."""
    settings = settings_in(saved)
    changed = [name for name, value in vars(program.settings).items() if settings[name] != value]
    changed += ["model"] * (saved["fingerprint"] != program.fingerprint)
    return [name for name in changed if name != "sensitivity"]


def fields_in(rows: Array, program: LiveProgram) -> FieldGroups:
    """What is stored of these rows, which must be a copy."""
    groups = program.stored_fields(rows)
    if program.settings.learn:
        clear_learned(groups["memory"], program.settings.learn.every)
    return groups


def rows_from(saved: Mapping[str, Any], program: LiveProgram, count: int, version: int) -> Array:
    """The reverse, from fields of any version. The rows are yet to be checked and rebuilt."""
    stored = {"memory": saved["memory"], "parameters": saved.get("parameters") or {}}
    groups = upgrades.upgraded(stored, program, version)
    rows = np.tile(program.template, (count, 1))
    program.memory.fill(rows, groups["memory"])
    if program.settings.learn:
        program.parameters.fill(rows[:, program.memory.size :], groups["parameters"])
        clear_learned(program.memory.views(rows), program.settings.learn.every)
    return rows
