"""Sensors' rows as bytes: each field by name and unpadded, so that the layout is free to change."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamhmm.engine import upgrades
from streamhmm.engine.rows import Key, checked_key
from streamhmm.engine.sensor import Sensor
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


def write(kind: str, program: LiveProgram, keys: Sequence[Key], rows: Sequence[Array]) -> bytes:
    """A "sensor" leaves out the model, which its fleet has."""
    content: dict[str, Any] = {
        "settings": dataclasses.asdict(program.settings),
        "keys": keys,
        "parameters": None,
        **fields(program, rows),
    }
    if kind == "sensor":
        content["fingerprint"] = program.fingerprint
    else:
        content["model"] = program.model.to_bytes()
    return _FORMATS[kind].seal(content)


def fields(program: LiveProgram, rows: Sequence[Array]) -> dict[str, Fields]:
    """A copy of what a `Snapshot` holds of these rows. Each array's first axis is the row."""
    stacked = np.array(rows).reshape(len(rows), len(program.template))
    groups = program.stored_fields(stacked)
    if program.settings.learn:
        clear_learned(groups["memory"], program.settings.learn.every)
    return groups


@dataclasses.dataclass(frozen=True)
class Snapshot:
    settings: dict[str, Any]
    keys: list[Key]
    memory: Fields
    parameters: Fields | None = None
    model: HMM | None = None
    fingerprint: bytes | None = None
    version: int = FORMAT_VERSION

    def differences(self, program: LiveProgram) -> list[str]:
        """What keeps a sensor's row from meaning the same to this program."""
        settings = vars(program.settings).items()
        changed = [name for name, value in settings if self.settings[name] != value]
        changed += ["model"] * (self.fingerprint != program.fingerprint)
        return [name for name in changed if name != "sensitivity"]

    def rows(self, program: LiveProgram) -> Array:
        rows = np.tile(program.template, (len(self.keys), 1))
        stored = {"memory": self.memory, "parameters": self.parameters or {}}
        groups = upgrades.upgraded(stored, program, self.version)
        program.memory.fill(rows, groups["memory"])
        if program.settings.learn:
            program.parameters.fill(rows[:, program.memory.size :], groups["parameters"])
        for row in rows:
            Sensor(program, row).rebuild()
        return rows


@contextlib.contextmanager
def opened(kind: str, data: bytes) -> Iterator[Snapshot]:
    with _FORMATS[kind].opened(data, "the snapshot") as content:
        settings = content["settings"]
        settings["learn"] = settings["learn"] and OnlineEM(**settings["learn"])
        content["keys"] = [checked_key(key) for key in content["keys"]]
        if "model" in content:
            content["model"] = HMM.from_bytes(content["model"])
        yield Snapshot(**content, version=content.version)
