"""The path of a few readings: unsorted, through buffers that are laid out beforehand."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamhmm.engine.batches import most_unsorted, new_columns
from streamhmm.engine.estimates import Estimates
from streamhmm.engine.findings import finding_size
from streamhmm.engine.rows import Key, SensorRows
from streamhmm.engine.settings import LiveProgram
from streamhmm.engine.single import FEW_STATES
from streamhmm.kernels.block import SortedBatch
from streamhmm.kernels.runtime.layout import Array

# It takes a key for each reading, or one for them all.
UpdateFew = Callable[[SensorRows, Key | Sequence[Key], Array, Array | None], Estimates]

SIZES_KEPT = 8


def updater(program: LiveProgram) -> UpdateFew:
    most = most_unsorted(program)
    columns, channels = new_columns(program, most), program.model.channel_count
    sensors, values, times = np.zeros(most, np.int64), np.zeros((most, channels)), np.zeros(most)
    findings, found = np.zeros((most, finding_size(channels))), np.zeros(1, np.int64)
    constants = {"_model": program.model, "_lag": program.settings.lag, "_findings": findings[:0]}
    constants["path"] = None
    sensor, count = sensors.data, found.data
    flags, no_flags = columns["alarm_channels"].data.cast("B"), bytes(most * channels)

    @functools.lru_cache(SIZES_KEPT)
    def laid_out(size: int, groups: int) -> tuple[Any, ...]:
        batch = SortedBatch(
            groups=groups,
            sensors=sensors,
            starts=np.arange(0, size + 1, size // groups, dtype=np.int64),
            values=values,
            times=times,
            findings=findings,
            found=found,
            **columns,
        )
        routine, job = program.entry
        run = routine.bound(job, batch, brief=program.width * size <= FEW_STATES)
        copiers = [(name, column[:size].copy) for name, column in columns.items()]
        return values[:size], times[:size], run, copiers

    def update(
        rows: SensorRows, keys: Key | Sequence[Key], given: Array, seconds: Array | None
    ) -> Estimates:
        each, known = (keys,) if isinstance(keys, (str, int)) else keys, rows.addresses.get
        readings, clock, run, copiers = laid_out(len(given), len(each))
        readings[...], clock[...] = given, np.nan if seconds is None else seconds
        for row, key in enumerate(each):
            if not (address := known(key)):
                sensors[: len(each)] = rows.enrol(each)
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
