"""The alarm: whether a sensor now behaves unlike its model.

It watches D + 1 signals, one to a lane: each channel, and the surprise above what is usual. A
signal's deviation z is its distance from the likeliest state's mean, in that state's standard
deviations, clipped so that no glitch counts for much. Two averages follow it:

    distance += (|z| - distance) / WINDOW    and    level += (z - level) / WINDOW.

The level tells how far a healthy signal wanders, which sets its limit, and its score is
distance / limit. Its alarm starts when the score passes 1 or its value is stuck, and ends after
HOLD readings with the score under RELEASE. Each time it comes back that wait grows, so a
borderline condition is one long alarm and not many short ones.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import fill, row_argmax, row_max
from streamhmm.kernels.block import Block, Stage
from streamhmm.kernels.language import (
    INFINITY,
    LANES,
    NAN,
    Floats,
    Ints,
    Lanes,
    gather,
    is_finite,
    kernel,
    lane_max,
    load,
    maximum,
    minimum,
    ramp,
    routine,
    sqrt,
    store,
    where,
)
from streamhmm.kernels.online_em import Learner
from streamhmm.kernels.part import MEAN, PERSISTENCE, REACH, VARIANCE, WILD_DEVIATIONS, Part

WINDOW = 10.0
CLIP = 2.0  # limits: so it takes about five wild readings in a row to raise an alarm
RELEASE = 0.75
SUSPECT = 0.85  # the score from which a channel is named in another signal's alarm
HOLD = 8.0
HOLD_GROWTH = 2.0
LONGEST_HOLD = 1024.0
HOLD_MEMORY = 512.0  # readings without an alarm, over which the wait goes back to HOLD
WANDER_MULTIPLE = 5.0  # a limit is at least this many times the level's root mean square
WANDER_MEMORY = 1500.0  # readings, while learning
SETTLING = 1500.0  # an allowance is multiplied by (SETTLING / readings in range)^2
IN_RANGE = 0.3  # of the limit before the allowance
REVIEW = 16  # readings between revisions of the limits
STUCK_MULTIPLE = 10.0  # of the longest run of one value
LIVELY = 100.0  # changes of value in a state, after which a run of zeros there is no longer rest
CONDITION_MEMORY = 256.0  # readings
NUDGE = 1e-100


class Alarm(Stage):
    following: Learner  # if `learns`
    learns: int
    part: Part
    persistent: int  # whether any channel is autoregressive
    sensitivity: float
    span: int  # D + 1, padded: the length of every row below
    columns: Ints  # each lane's channel, or the last one
    cells: Ints  # the same, times the width: its offset in a plane of the summary
    usual_surprise: Floats  # (K,)
    least_units: Floats  # (K, span): learning never makes a deviation smaller than it began
    stretches: Floats  # (K, span)
    least_limits: Floats
    allowances: Floats
    run_steps: Floats  # (K, span): 1 / the longest run

    limit: int  # in the sensor's row, like the rest
    wander: int
    in_range: int  # readings, the calibration's included
    carried: int  # (2, span): the last mean and unit, which an autoregressive channel hands on
    level: int
    distance: int
    hold: int  # readings until the signal's alarm ends; 0 if it has none
    wait: int  # what `hold` counts down from
    named: int  # 1 for the channels behind the alarm
    last: int  # the latest value that was not missing
    repeats: int  # how long it has lasted, in longest runs
    patience: int  # the most that `repeats` came to without an alarm, from 1
    changes: int  # (K, span)
    condition: int  # (3, span): the count, mean and variance of the values in this alarm
    accepted: int  # (2, span): the mean and standard deviation of a further normal, or NaN


@routine
def raise_alarms(job: Alarm, block: Block) -> None:
    sensor, span = block.sensor, job.span
    on = row_max(sensor + job.hold, span) > 0.0
    for t in range(block.size):
        if (block.first + t) % REVIEW == 0:
            _review_limits(job, block)
        state = row_argmax(block.filtered + t * block.width, block.width)
        excess, was_on, on = _excess_surprise(job, block, t, state), on, False
        for j in range(0, span, LANES):
            given = gather(block.values + t * block.channels, job.columns + j)
            given = where(_size(given) < INFINITY, given, NAN)
            value = where(ramp(j) < block.channels, given, excess)
            score = _score(job, sensor + j, _deviation(job, block, state, j, value))
            score = maximum(_stuck(job, sensor + j, state, j, value), score)
            if block.surprise[t] == INFINITY:
                score = where(_size(ramp(j) - block.channels) < 1.0, INFINITY, score)
            if was_on or lane_max(score) > 1.0:
                on |= _hold(job, sensor + j, score, value)
        block.alarm[t] = on
        if on:
            _name_channels(job, block, t)
        elif was_on:
            fill(sensor + job.named, 0.0, span)
            fill(sensor + job.condition, 0.0, 3 * span)


@kernel
def _size(x: Lanes) -> Lanes:
    return maximum(x, -x)


@kernel
def _excess_surprise(job: Alarm, block: Block, t: int, state: int) -> float:
    """Zero if a channel is missing, since the density is then of something else."""
    excess = block.surprise[t] - job.usual_surprise[state]
    counts = 0.0 < excess < INFINITY
    for channel in range(block.channels):
        counts &= is_finite(block.values[t * block.channels + channel])
    return excess if counts else 0.0


@kernel
def _deviation(job: Alarm, block: Block, state: int, j: int, value: Lanes) -> Lanes:
    """From the state, or from the accepted condition if that is nearer. NaN if there is none."""
    summary, plane = block.parameters + (job.part.summary + state), job.part.summary_plane
    cells, is_channel = job.cells + j, ramp(j) < block.channels
    mean = where(is_channel, gather(summary + MEAN * plane, cells), 0.0)
    # The reach stands in where tails are so heavy that the variance says little.
    reach = gather(summary + REACH * plane, cells) * (1.0 / WILD_DEVIATIONS)
    unit = where(is_channel, minimum(reach, sqrt(gather(summary + VARIANCE * plane, cells))), 1.0)
    unit = maximum(load(job.least_units + (state * job.span + j)), unit)
    if job.persistent:
        slope = where(is_channel, gather(summary + PERSISTENCE * plane, cells), 0.0)
        mean, unit = _carry(job, block.sensor + j, slope, mean, unit)
    unit *= load(job.stretches + (state * job.span + j))
    accepted = block.sensor + (job.accepted + j)
    usual = (value - mean) / unit
    other = (value - load(accepted)) / maximum(load(accepted + job.span), unit)
    return where(_size(other) < _size(usual), other, usual)


@kernel
def _carry(job: Alarm, row: Floats, slope: Lanes, mean: Lanes, unit: Lanes) -> tuple[Lanes, Lanes]:
    """An autoregressive channel takes a while to reach a new state's mean and spread."""
    means, units = row + job.carried, row + (job.carried + job.span)
    behind = slope * (load(means) - mean)
    mean += where(_size(behind) > 0.0, behind, 0.0)
    unit += maximum(_size(slope) * (load(units) - unit), 0.0)
    store(means, mean)
    store(units, unit)
    return mean, unit


@kernel
def _score(job: Alarm, row: Floats, deviation: Lanes) -> Lanes:
    limit, level, distance = load(row + job.limit), load(row + job.level), load(row + job.distance)
    rate = where(_size(deviation) >= 0.0, 1.0 / WINDOW, 0.0)
    # The nudge keeps the averages of a constant channel from sinking into slow subnormals.
    clipped = minimum(maximum(deviation + NUDGE, -CLIP * limit), CLIP * limit)
    distance += rate * (_size(clipped) - distance)
    store(row + job.level, level + rate * (clipped - level))
    store(row + job.distance, distance)
    return maximum(distance / limit, 0.0)


@kernel
def _stuck(job: Alarm, row: Floats, state: int, j: int, value: Lanes) -> Lanes:
    """Infinite where the value has lasted too long, else zero. A missing one changes nothing."""
    last, repeats = load(row + job.last), load(row + job.repeats)
    patience, changes = load(row + job.patience), row + (job.changes + state * job.span)
    changed, same = _size(value - last) > 0.0, _size(value - last) <= 0.0
    repeats += where(same, load(job.run_steps + (state * job.span + j)), 0.0)
    longest = patience * (STUCK_MULTIPLE / job.sensitivity)
    # Patience grows with a run that ended without an alarm, and with zeros that may be rest.
    healthy = where(changed, where(repeats > longest, 0.0, repeats), 0.0)
    resting = where(_size(value) <= 0.0, where(load(changes) < LIVELY, repeats, 0.0), 0.0)
    repeats = where(changed, 0.0, repeats)
    store(row + job.patience, maximum(maximum(healthy, where(same, resting, 0.0)), patience))
    store(row + job.repeats, repeats)
    store(row + job.last, where(_size(value) >= 0.0, value, last))
    store(changes, load(changes) + where(changed, 1.0, 0.0))
    return where(repeats > longest, INFINITY, 0.0)


@kernel
def _hold(job: Alarm, row: Floats, score: Lanes, value: Lanes) -> bool:
    """Start, prolong or count down each signal's alarm, and note the condition for `accept`."""
    before, wait = load(row + job.hold), load(row + job.wait)
    hold = where(score > where(before > 0.0, RELEASE, 1.0), wait, maximum(before - 1.0, 0.0))
    longer = minimum(wait * HOLD_GROWTH, LONGEST_HOLD)
    store(row + job.hold, hold)
    store(row + job.wait, where(hold > 0.0, wait, where(before > 0.0, longer, wait)))
    counts = row + job.condition
    means, variances = counts + job.span, counts + 2 * job.span
    present = _size(value) >= 0.0
    count = minimum(load(counts) + where(present, 1.0, 0.0), CONDITION_MEMORY)
    rate, distance = where(present, 1.0 / count, 0.0), where(present, value - load(means), 0.0)
    store(counts, count)
    store(means, load(means) + rate * distance)
    store(variances, (1.0 - rate) * load(variances) + (1.0 - rate) * rate * distance * distance)
    return lane_max(hold) > 0.0


@kernel
def _name_channels(job: Alarm, block: Block, t: int) -> None:
    """Those in alarm or near it; else those named before; else those that only surprise covers."""
    named, channels = block.sensor + job.named, block.channels
    suspects = meanless = 0
    for channel in range(channels):
        suspects += _is_suspect(job, block.sensor + channel)
        meanless += job.least_limits[channel] == 0.0
    unnamed = row_max(named, job.span) == 0.0
    flags = block.batch.alarm_channels + block.positions[t] * channels
    for channel in range(channels):
        if suspects:
            named[channel] = _is_suspect(job, block.sensor + channel)
        elif unnamed:
            named[channel] = meanless == 0 or job.least_limits[channel] == 0.0
        flags[channel] = named[channel] > 0.0


@kernel
def _is_suspect(job: Alarm, cell: Floats) -> bool:
    return cell[job.hold] > 0.0 or cell[job.distance] > SUSPECT * cell[job.limit]


@kernel
def _review_limits(job: Alarm, block: Block) -> None:
    sensor, widest = block.sensor, 0.0
    learning = job.learns != 0 and sensor[job.following.frozen] == 0.0
    for j in range(0, job.span, LANES):
        row, least = sensor + j, load(job.least_limits + j)
        level, wander = _size(load(row + job.level)), load(row + job.wander)
        quiet, wait = where(load(row + job.hold) > 0.0, 0.0, float(REVIEW)), load(row + job.wait)
        store(row + job.wait, maximum(wait - wait * quiet / HOLD_MEMORY, HOLD))
        if learning:
            wander += (level * level - wander) * quiet / WANDER_MEMORY
        limit = maximum(WANDER_MULTIPLE * sqrt(wander), least)
        in_range = load(row + job.in_range) + where(level < IN_RANGE * limit, float(REVIEW), 0.0)
        limit += load(job.allowances + j) * (SETTLING / in_range) * (SETTLING / in_range)
        widest = max(widest, lane_max(where(ramp(j) < block.channels, limit, 0.0)))
        store(row + job.wander, wander)
        store(row + job.in_range, in_range)
        store(row + job.limit, limit / job.sensitivity)
    # The surprise must not raise an alarm for what a channel's own limit allows.
    sensor[job.limit + block.channels] += widest * widest / (2.0 * job.sensitivity)
