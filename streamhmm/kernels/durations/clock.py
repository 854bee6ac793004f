"""A sensor's own clock: the seconds from each reading to the next, and what is an outage."""

from __future__ import annotations

from streamhmm.kernels.runtime.language import (
    INFINITY,
    NAN,
    Floats,
    Ints,
    Struct,
    is_finite,
    kernel,
)

# A clock's fields, which start at zero.
HEARD = 0  # whether there has been a reading
DATED = 1  # whether one had a time
NOW = 2
SPACING = 3  # the last gap that was no outage
PACE = 4  # a running mean of the gaps
CLOCK_SIZE = 5

OUTAGE = 10.0  # times the pace, or the model's step if that is longer
LEAST_OUTAGE = 10.0  # seconds
# While the pace is unknown, with a model's step and with none.
FIRST_OUTAGE, BLIND_OUTAGE = 3600.0, 86_400.0
PACE_READINGS = 8.0


class Timed(Struct):
    """Readings of any sensors, in order, and a table of what they bring to an end."""

    count: int
    channels: int
    interval: float  # the model's step; 0 if it has none
    values: Floats  # (count, channels)
    times: Floats  # (count,) NaN where there is none
    states: Ints  # (count,)
    slots: Ints  # (count,) each reading's row
    rows: Floats
    stride: int
    offset: int  # of this rule's fields in a row
    table: Floats  # with room for a line for each reading
    lines: Ints  # (1,) how many were written


@kernel
def has_value(values: Floats, channels: int) -> bool:
    for channel in range(channels):  # noqa: SIM110 (kernels have no generators)
        if is_finite(values[channel]):
            return True
    return False


@kernel
def one_step(clock: Floats, interval: float) -> float:
    """How long the last reading stands for if no other follows it."""
    if clock[SPACING] > 0.0:
        return min(clock[SPACING], clock[PACE])
    return interval if interval > 0.0 else 0.0 if clock[DATED] else 1.0


@kernel
def longest_gap(clock: Floats, interval: float) -> float:
    """Any longer one is an outage."""
    if clock[PACE] > 0.0:
        return max(OUTAGE * max(clock[PACE], interval), LEAST_OUTAGE)
    return max(OUTAGE * interval, FIRST_OUTAGE) if interval > 0.0 else BLIND_OUTAGE


@kernel
def gap_to(clock: Floats, time: float, interval: float) -> float:
    """Infinite for the first reading, and after a clock has been set back."""
    if not clock[HEARD] or (is_finite(time) and not clock[DATED]):
        return INFINITY
    if not is_finite(time):
        return one_step(clock, interval)
    gap = time - clock[NOW]
    return INFINITY if -gap > longest_gap(clock, interval) else max(gap, 0.0)


@kernel
def tick(clock: Floats, time: float, gap: float, interval: float) -> None:
    if 0.0 < gap < INFINITY:
        limit = longest_gap(clock, interval)
        if gap <= limit:
            clock[SPACING] = gap
        clock[PACE] += (min(gap, limit) - clock[PACE]) / (PACE_READINGS if clock[PACE] else 1.0)
    if is_finite(time):
        clock[NOW], clock[DATED] = time if gap else clock[NOW], 1.0
    elif clock[HEARD]:
        clock[NOW] += gap
    clock[HEARD] = 1.0


@kernel
def dated(clock: Floats, moment: float) -> float:
    return moment if clock[DATED] else NAN


@kernel
def in_seconds(clock: Floats, length: float, interval: float) -> float:
    """With no times and no step, the clock only counts readings."""
    return length if clock[DATED] or interval > 0.0 else NAN
