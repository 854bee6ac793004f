"""The path of a few readings: unsorted, through buffers that are laid out beforehand."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamhmm.engine.batches import new_columns
from streamhmm.engine.estimates import Estimates
from streamhmm.engine.findings import finding_size
from streamhmm.engine.rows import Key, SensorRows
from streamhmm.engine.settings import LiveProgram
from streamhmm.engine.single import FEW_STATES
from streamhmm.kernels.block import SortedBatch
from streamhmm.kernels.runtime.layout import Array

Update = Callable[[Sequence[Key], Array, Array | None], Estimates]


def updaters(program: LiveProgram, rows: SensorRows) -> Callable[[int], Update]:
    """For each number of readings, what takes so many, with a key for each, under the lock."""
    return functools.cache(functools.partial(_updater, program, rows))


def _updater(program: LiveProgram, rows: SensorRows, size: int) -> Update:
    columns, channels = new_columns(program, size), program.model.channel_count
    sensors, values, times = np.zeros(size, np.int64), np.zeros((size, channels)), np.zeros(size)
    findings, found = np.zeros((size, finding_size(channels))), np.zeros(1, np.int64)
    batch = SortedBatch(
        groups=size,
        sensors=sensors,
        starts=np.arange(size + 1, dtype=np.int64),
        values=values,
        times=times,
        findings=findings,
        found=found,
        **columns,
    )
    routine, job = program.entry
    run = routine.bound(job, batch, brief=program.width * size <= FEW_STATES)
    copiers = [(name, column.copy) for name, column in columns.items()]
    constants = {"_model": program.model, "_lag": program.settings.lag, "_findings": findings[:0]}
    constants["path"] = None
    known, sensor, count = rows.addresses.get, sensors.data, found.data
    flags, no_flags = columns["alarm_channels"].data.cast("B"), bytes(size * channels)

    def update(keys: Sequence[Key], given: Array, seconds: Array | None) -> Estimates:
        values[...], times[...] = given, np.nan if seconds is None else seconds
        for row, key in enumerate(keys):
            if not (address := known(key)):
                sensors[:] = rows.enrol(keys)
                break
            sensor[row] = address
        flags[:] = no_flags
        run()
        estimates = object.__new__(Estimates)  # a frozen class's own __init__ is slow
        fields: dict[str, Any] = estimates.__dict__
        fields.update(constants)
        for name, copy in copiers:
            fields[name] = copy()
        if count[0]:
            fields["_findings"] = findings[: count[0]].copy()
        return estimates

    return update
