"""Notices: a signal that passes all it has shown so far, by a margin of that range.

Four figures of each signal are watched: its value, its deviation, and the average of each. An event
gives one notice, however many of them it takes out of range. A range shrinks, ever more slowly.

A huge glitch is remembered by the value's range alone, so the deviation's still finds smaller ones.
"""

from __future__ import annotations

from streamhmm.kernels.alarms.findings import (
    CHANNEL,
    DRIFT,
    FLAGS,
    LEVEL,
    NOTICE,
    PATTERN,
    STATE,
    give,
    new_finding,
)
from streamhmm.kernels.alarms.stage import DOUBTFUL, QUIET_UNTIL, Alarm
from streamhmm.kernels.alarms.tuning import REVIEW
from streamhmm.kernels.arithmetic import copy, row_argmax
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import (
    LANES,
    NAN,
    Floats,
    Lanes,
    absolute,
    any_lane,
    kernel,
    load,
    maximum,
    minimum,
    ramp,
    store,
    where,
)

VALUE, DEVIATION, AVERAGE, MEAN_DEVIATION = 0, 1, 2, 3  # the order of the ranges
FIGURES = 4
LARGEST = 1e300
HUGE = 100.0  # times the deviation's range
ALIKE = 10.0  # a huge glitch repeats one that was up to this many times larger


@kernel
def out_of_range(job: Alarm, row: Floats, value: Lanes, deviation: Lanes) -> bool:
    """Move the slow average, and say whether the reading has passed a range at all."""
    average, ranges, span = load(row + job.average), row + job.ranges, job.width
    moved = average + (value - average) * (1.0 / REVIEW)
    store(row + job.average, where(absolute(moved) < LARGEST, moved, average))
    values = maximum(_excess(ranges, span, value), _excess(ranges + 4 * span, span, moved))
    level = _excess(ranges + 6 * span, span, load(row + job.level))
    deviations = maximum(_excess(ranges + 2 * span, span, deviation), level)
    return any_lane(maximum(values, deviations) > 0.0)


@kernel
def _excess(lows: Floats, span: int, now: Lanes) -> Lanes:
    return maximum(load(lows) - now, now - load(lows + span))


@kernel
def note_novelty(job: Alarm, block: Block, t: int, state: int, review: bool, free: bool) -> None:
    """Give a notice if one is due and the reading is `free` of other findings; widen the ranges."""
    status, index = block.sensor + job.status, block.first + t
    for figure in range(FIGURES):
        if _passes_margin(job, block, figure):
            if free and index >= status[QUIET_UNTIL]:
                _give_notice(job, block, t, state, figure)
            status[QUIET_UNTIL] = max(status[QUIET_UNTIL], index + REVIEW + 1)
    # An average's range takes in a small excess slowly, or it could creep anywhere unnoticed.
    creep = 1.0 if index < status[QUIET_UNTIL] else job.tuning.creep
    loss = REVIEW * job.tuning.forgetting / (job.trained + index) if review else 0.0
    for figure in range(FIGURES):
        _widen(job, block, figure, creep if figure >= AVERAGE else 1.0, loss)


@kernel
def _passes_margin(job: Alarm, block: Block, figure: int) -> bool:
    """Whether any signal does. `job.marks` says which."""
    lows = block.sensor + (job.ranges + 2 * figure * job.width)
    margin, passes = job.margin * (0.5 if figure >= AVERAGE else 1.0), False
    for j in range(0, job.width, LANES):
        low, high = load(lows + j), load(lows + (job.width + j))
        excess = _excess(lows + j, job.width, _counted(job, block, figure, j)) - margin * (
            high - low
        )
        store(job.marks + j, where(excess > 0.0, 1.0, 0.0))
        passes |= any_lane(excess > 0.0)
    return passes


@kernel
def _widen(job: Alarm, block: Block, figure: int, rate: float, loss: float) -> None:
    lows = block.sensor + (job.ranges + 2 * figure * job.width)
    for j in range(0, job.width, LANES):
        low, high = load(lows + j), load(lows + (job.width + j))
        now = _counted(job, block, figure, j)
        seen = where(absolute(now) < LARGEST, now, NAN)
        low, high = low + loss * (high - low), high - loss * (high - low)
        store(lows + j, low + rate * minimum(seen - low, 0.0))
        store(lows + (job.width + j), high + rate * maximum(seen - high, 0.0))


@kernel
def _counted(job: Alarm, block: Block, figure: int, j: int) -> Lanes:
    """The figure, or NaN where it may neither give a notice nor widen its range."""
    now, row = load(_figure(job, block, figure) + j), block.sensor + j
    if figure == DEVIATION:
        ranges, residual = row + job.ranges, load(job.residuals + j)
        width = maximum(load(ranges + 3 * job.width) - load(ranges + 2 * job.width), 1.0)
        end = where(residual > 0.0, load(ranges + job.width), load(ranges))
        times = 1.0 + (end - load(job.values + j)) / residual
        repeat = where(times > 0.5, where(times < ALIKE, NAN, now), now)
        now = where(absolute(now) > HUGE * width, repeat, now)
    if figure in (DEVIATION, MEAN_DEVIATION) and _state_in_doubt(job, block):
        sound = where(ramp(j) < block.channels, load(row + job.kinds), DRIFT + 1.0) <= DRIFT
        now = where(sound, NAN, now)
    return now


@kernel
def _state_in_doubt(job: Alarm, block: Block) -> bool:
    """A channel in alarm can drag the filter to a state in which the sound ones look new."""
    off = False
    if block.states > 1 and block.sensor[job.status + DOUBTFUL]:
        for channel in range(block.channels):
            off |= block.sensor[job.kinds + channel] > DRIFT
    return off


@kernel
def _figure(job: Alarm, block: Block, figure: int) -> Floats:
    if figure < AVERAGE:
        return job.values if figure == VALUE else job.deviations
    return block.sensor + (job.average if figure == AVERAGE else job.level)


@kernel
def _give_notice(job: Alarm, block: Block, t: int, state: int, figure: int) -> None:
    """In the channel's units: a deviation's range is laid around the state's centre."""
    finding, signal = new_finding(block, t, NOTICE + figure), row_argmax(job.marks, job.width)
    is_channel = signal < block.channels
    copy(finding + FLAGS, job.marks if is_channel else job.blamed, block.channels)
    lows = block.sensor + (job.ranges + 2 * figure * job.width + signal)
    now, low, high = _figure(job, block, figure)[signal], lows[0], lows[job.width]
    unit = 1.0 / job.inverses[signal] if figure in (DEVIATION, MEAN_DEVIATION) else 1.0
    centre = job.values[signal] - job.residuals[signal] if figure == DEVIATION else 0.0
    kind = LEVEL if is_channel else PATTERN
    value = job.values[signal] if figure < AVERAGE else now * unit
    give(finding, kind, value, centre + low * unit, centre + high * unit)
    finding[STATE], finding[CHANNEL] = state, signal
