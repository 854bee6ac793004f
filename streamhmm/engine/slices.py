"""Some of a fleet's sensors as bytes, for a store that saves and restores thousands a second.

Unlike a snapshot, a slice leaves out the empty part of each learner's rings, and kernels copy it
straight to and from the rows. Only one with other columns than the fleet's goes by way of fields.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from streamhmm.engine import snapshots, upgrades
from streamhmm.engine.bulk import Bulk, extent_of
from streamhmm.engine.rows import Key, addresses_in
from streamhmm.kernels.packing import Packer
from streamhmm.kernels.runtime.layout import Array, IntArray, Layout, buffer, within
from streamhmm.model import storage

SLICE = storage.Format(
    "slice of sensors",
    fields=(
        "settings",
        "fingerprint",
        "keys",
        "columns",  # each field's group, name, shape, and floats a slot if it is a ring
        "slots",  # in use in each sensor's rings
        "cells",  # little-endian floats: sensor by sensor, column by column
    ),
    upgrades={version: [] for version in upgrades.STEPS},
)


def write(bulk: Bulk, keys: list[Key], sensors: IntArray) -> bytes:
    slots = bulk.slots(sensors)
    return SLICE.seal(
        {
            "settings": dataclasses.asdict(bulk.program.settings),
            "fingerprint": bulk.program.fingerprint,
            "keys": keys,
            "columns": bulk.columns,
            "slots": slots,
            "cells": bulk.stored.pack(sensors, slots).astype("<f8", copy=False).data,
        }
    )


def unpack(bulk: Bulk, saved: storage.Content, sensors: IntArray) -> None:
    """Into rows that hold the template. `sensors` has 0 for each that is not wanted."""
    slots, cells = saved["slots"], np.frombuffer(saved["cells"], "<f8").astype(float, copy=False)
    if slots.shape != sensors.shape or ((slots < 1) | (slots > len(cells))).any():
        raise ValueError("its slots do not match its sensors")
    if saved.version == SLICE.version and saved["columns"] == bulk.columns:
        bulk.stored.unpack(sensors, slots, cells)
    else:
        groups = _as_fields(saved["columns"], slots, cells)
        rows = snapshots.rows_from(groups, bulk.program, len(sensors), saved.version)
        bulk.whole.unpack(sensors, None, rows.reshape(-1))


def _as_fields(columns: list[Any], slots: IntArray, cells: Array) -> snapshots.FieldGroups:
    layout, extents = Layout(), []
    for group, name, shape, per_slot in columns:
        layout.reserve(f"{group}:{name}", *shape)
        extents.append(extent_of(layout.fields[f"{group}:{name}"], 0, max(per_slot, 0)))
    rows = buffer(len(slots), layout.size)
    Packer(extents).unpack(addresses_in(rows), slots, cells)
    return {group: within(layout.views(rows), f"{group}:") for group in ("memory", "parameters")}
