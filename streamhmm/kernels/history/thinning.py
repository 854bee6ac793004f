"""Thinning: a sensor's readings within one step of time become a stretch.

A stretch keeps each channel's lowest, highest, mean and count, so stretches merge into longer ones
with the same result as their readings would give. Rows are taken in `order`, and merged while they
have one series and fall in one step.
"""

from __future__ import annotations

from streamhmm.kernels.runtime.language import (
    NAN,
    Floats,
    Ints,
    Struct,
    is_finite,
    kernel,
    routine,
)

SERIES, START, END = range(3)  # what every row of the history begins with
HEAD = 3
SURPRISE, FIGURES = range(2)  # a stretch's tail: the highest surprise, then four a channel
LOW, HIGH, MEAN, COUNT = range(4)
TAKEN, SURPRISING, VALUES = range(3)  # a reading: its time, its surprise and its values


class Thinning(Struct):
    channels: int
    step: float  # seconds
    origin: float  # steps count from here, which is before every row
    size: int
    order: Ints  # (size,)
    heads: Floats  # (size, HEAD), of which `made[0]` are written
    tails: Floats  # (size, FIGURES + 4 * channels)
    made: Ints


@routine
def thin_readings(job: Thinning, series: Ints, readings: Floats) -> None:
    """Those with no time are passed over."""
    for n in range(job.size):
        reading = readings + job.order[n] * (VALUES + job.channels)
        time = reading[TAKEN]
        if is_finite(time):
            tail = _stretch(job, float(series[job.order[n]]), time, time, reading[SURPRISING])
            for channel in range(job.channels):
                value = reading[VALUES + channel]
                if is_finite(value):
                    _add(tail + (FIGURES + 4 * channel), value, value, value, 1.0)


@routine
def merge_stretches(job: Thinning, heads: Floats, tails: Floats) -> None:
    for n in range(job.size):
        head = heads + job.order[n] * HEAD
        own = tails + job.order[n] * (FIGURES + 4 * job.channels)
        tail = _stretch(job, head[SERIES], head[START], head[END], own[SURPRISE])
        for channel in range(job.channels):
            at = FIGURES + 4 * channel
            if own[at + COUNT]:
                _add(tail + at, own[at + LOW], own[at + HIGH], own[at + MEAN], own[at + COUNT])


@kernel
def _stretch(job: Thinning, series: float, start: float, end: float, surprise: float) -> Floats:
    """The tail of the last stretch if the row belongs to it, or else of a new one."""
    last = max(job.made[0] - 1, 0)
    head, width = job.heads + last * HEAD, FIGURES + 4 * job.channels
    if job.made[0] and head[SERIES] == series and _step(job, head[START]) == _step(job, start):
        head[START], head[END] = min(head[START], start), max(head[END], end)
        tail = job.tails + last * width
        if surprise > tail[SURPRISE] or tail[SURPRISE] != tail[SURPRISE]:
            tail[SURPRISE] = surprise
        return tail
    head, tail = job.heads + job.made[0] * HEAD, job.tails + job.made[0] * width
    job.made[0] += 1
    head[SERIES], head[START], head[END], tail[SURPRISE] = series, start, end, surprise
    for channel in range(job.channels):
        figures = tail + (FIGURES + 4 * channel)
        figures[LOW] = figures[HIGH] = figures[MEAN] = NAN
        figures[COUNT] = 0.0
    return tail


@kernel
def _step(job: Thinning, time: float) -> int:
    return int((time - job.origin) / job.step)


@kernel
def _add(figures: Floats, low: float, high: float, mean: float, count: float) -> None:
    if figures[COUNT]:
        share = count / (figures[COUNT] + count)
        low, high = min(figures[LOW], low), max(figures[HIGH], high)
        mean = figures[MEAN] * (1.0 - share) + mean * share
    figures[LOW], figures[HIGH], figures[MEAN] = low, high, mean
    figures[COUNT] += count
