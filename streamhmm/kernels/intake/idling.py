"""Whether a held sensor is idle: at rest, and of a kind that has nothing to say until that ends.

It asks no model, so that `fit` and `run` make the same readings of one recording.
"""

from __future__ import annotations

from streamhmm.kernels.intake.desk import (
    GAP,
    IDLE,
    LOAD,
    LONGEST,
    REGULAR,
    REPORTS,
    RESTS,
    STEADY,
    SWING,
    Desk,
)
from streamhmm.kernels.runtime.language import INFINITY, Floats, is_finite, kernel

_SWITCH = 4.0  # a load switches between a value and one that is over so many times as large
_REST = 0.025  # of its largest switch
_STANDBY = 10.0  # a guess, in watts, at what is rest in a sensor that has hardly been heard
_SURE, _UNEVEN = 16.0, 4.0  # signs that make a sensor steady, and how many an uneven gap undoes


@kernel
def watch_idling(desk: Desk, sensor: Floats, held: Floats, values: Floats, gap: float) -> bool:
    """Take a report, before it is held. Returns whether the silence before it was idling."""
    repeats, zero, largest = sensor[REPORTS] > 0, False, 0.0
    for channel in range(desk.channels):
        value, before = abs(values[channel]), abs(held[channel])
        if is_finite(value):
            repeats = repeats and values[channel] == held[channel]
            zero, largest = zero or value == 0.0, max(largest, value)
            swing = abs(value - before)
            if swing > sensor[SWING] and max(value, before) > _SWITCH * min(value, before):
                sensor[SWING], sensor[LOAD] = swing, channel
    if sensor[SWING] and 0 <= sensor[LOAD] < desk.channels:
        load = values[int(sensor[LOAD])]
        rests = abs(load if is_finite(load) else held[int(sensor[LOAD])]) <= _REST * sensor[SWING]
    else:
        rests = zero or (sensor[REPORTS] < _SURE and largest <= _STANDBY)

    # A steady sensor repeats itself, or goes on reporting at an even pace while it rests.
    even = abs(gap - sensor[GAP]) <= max(gap, desk.every) / 4
    if repeats or (even and rests and sensor[RESTS]):
        sensor[STEADY] = min(sensor[STEADY] + 1, 2 * _SURE)
    elif not even:
        sensor[STEADY] = max(sensor[STEADY] - _UNEVEN, 0.0)
    steady = sensor[REPORTS] > 1 and sensor[STEADY] >= min(sensor[REPORTS] / 2, _SURE)

    idled = sensor[IDLE] != 0 and not repeats
    if idled and gap > sensor[LONGEST] / 2:
        sensor[REGULAR] = sensor[REGULAR] + 1 if gap < 2 * sensor[LONGEST] else 0.0
        sensor[LONGEST] = max(sensor[LONGEST], gap)
    sensor[REPORTS], sensor[GAP] = sensor[REPORTS] + 1, gap
    sensor[RESTS], sensor[IDLE] = rests, rests and not steady
    return idled


@kernel
def usual_idling(sensor: Floats) -> float:
    """Only a machine whose rests have been regular, such as a fridge, is held to their length."""
    return sensor[LONGEST] if sensor[REGULAR] >= _SURE else INFINITY
