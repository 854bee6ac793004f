"""The path of one reading, where the cost is Python's: every buffer is laid out beforehand."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from streamhmm.engine.estimates import Decisions, Estimate, Places
from streamhmm.engine.rows import Key, SensorRows, checked_key
from streamhmm.engine.settings import LiveProgram
from streamhmm.kernels.block import SortedBatch
from streamhmm.kernels.runtime.layout import Array
from streamhmm.model.hmm import HMM
from streamhmm.model.readings import NUMERIC
from streamhmm.model.times import epoch_seconds

NAN = float("nan")
FLOAT = np.dtype(np.float64)
FEW_STATES = 16
_PLAIN = frozenset({float, int, np.float64, np.float32})


UpdateOne = Callable[[int, Any, Any, SensorRows, Key], Estimate]


def updater(program: LiveProgram) -> UpdateOne:
    """A closure, whose variables are quicker to reach than attributes."""
    bound = program.settings.viterbi or 0
    places = Places.of(program.model, program.settings.lag)
    reading, results = np.zeros(program.model.channel_count), np.zeros(places.size)
    time_at, sensor_at = np.zeros(1), np.zeros(1, np.int64)
    decisions, decided = np.zeros((bound + 1, 4), np.int64), np.zeros(1, np.int64)
    outputs = places.views(results)
    batch = SortedBatch(
        groups=1,
        sensors=sensor_at,
        starts=np.array([0, 1], np.int64),
        times=time_at,
        values=reading,
        decisions=decisions,
        decided=decided,
        **outputs,
    )
    take, cells = _taker(program.model, reading), reading.data
    unchecked = FLOAT if program.model.raw_emission.takes_any_number else None
    routine, job = program.entry
    run = routine.bound(job, batch, brief=program.width <= FEW_STATES)
    clock, sensor, alarm = time_at.data, sensor_at.data, outputs["alarm"].data
    flags, no_flags = outputs["alarm_channels"].data.cast("B"), bytes(len(reading))
    copy = results.copy

    def update(address: int, x: Any, time: Any, rows: SensorRows, key: Key) -> Estimate:
        """The sensor is at the address, or else it is the key's."""
        if type(x) is ndarray and x.dtype is unchecked:
            try:
                cells[:] = x  # type: ignore[call-overload]
            except (ValueError, TypeError):  # of another shape
                take(x)
        else:
            take(x)
        clock[0] = NAN if time is None else epoch_seconds(time)  # type: ignore[call-overload]
        sensor[0] = address or rows.address(checked_key(key))
        run()
        estimate = Estimate()
        estimate._results, estimate._places, estimate.path = copy(), places, None
        if alarm[0]:
            flags[:] = no_flags
        if bound:
            estimate.path = Decisions.from_rows(decisions[: decided[0]])
            decided[0] = 0
        return estimate

    return update


def _taker(model: HMM, reading: Array) -> Callable[[Any], None]:
    """Checks a reading and puts it in place. Plain numbers skip the general conversion."""
    encode, names, cells = model.encoder.one, model.channels or (), reading.data
    pack, shape = struct.Struct(f"{len(reading)}d").pack_into, reading.shape

    def convert(x: Any) -> None:
        reading[:] = encode(x)

    def take(x: Any) -> None:
        kind = type(x)
        try:
            if kind is ndarray:
                if x.dtype.kind in NUMERIC and x.shape == shape:
                    reading[...] = x
                    return
            elif kind in _PLAIN:
                pack(cells, 0, x)
                return
            elif kind is dict or kind is list or kind is tuple:
                values = [x[name] for name in names] if kind is dict else x
                if _PLAIN.issuperset(map(type, values)):
                    pack(cells, 0, *values)
                    return
        except (struct.error, KeyError, ValueError, TypeError):
            pass  # the general conversion copes, or says what is wrong
        convert(x)

    return take if model.raw_emission.takes_any_number else convert
