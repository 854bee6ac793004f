"""The alarm: whether a sensor now behaves unlike its model.

It watches D + 1 signals, one to a lane: each channel, and the surprise above what is usual. A
signal's deviation z is its distance from the likeliest state's mean, in that state's standard
deviations, clipped so that no glitch counts for much. Two averages follow it:

    distance += (|z| - distance) / WINDOW    and    level += (z - level) / WINDOW.

The level tells how far a healthy signal wanders, which sets its limit. Its alarm starts when the
distance passes the limit or its value is stuck, and ends after HOLD readings under RELEASE times
the limit. Each time it comes back that wait grows, so a borderline condition is one long alarm
and not many short ones.
"""

from __future__ import annotations

from streamhmm.kernels.alarms.findings import (
    ALARM_OFF,
    ALARM_ON,
    CHANNEL,
    FLAGS,
    LEVEL,
    PATTERN,
    STATE,
    give,
    new_finding,
)
from streamhmm.kernels.arithmetic import fill, row_argmax, row_max
from streamhmm.kernels.block import Block, Stage
from streamhmm.kernels.inference.online_em import Learner
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    NAN,
    Floats,
    Ints,
    Lanes,
    any_lane,
    gather,
    is_finite,
    kernel,
    lane_max,
    lane_sum,
    load,
    maximum,
    minimum,
    ramp,
    routine,
    sqrt,
    store,
    where,
)
from streamhmm.kernels.scores.part import MEAN, PERSISTENCE, REACH, VARIANCE, WILD_DEVIATIONS, Part

WINDOW = 10.0
CLIP = 2.0  # limits: so it takes about five wild readings in a row to raise an alarm
DOUBT = 6.0  # nats, and one for each channel: more surprise than this puts the state in doubt
NOISE = 1.25  # deviations: this much of a limit is for healthy noise, whatever the sensitivity
NOISE_SHARE = 0.7  # or this share of a lower limit
RELEASE = 0.75
SUSPECT = 0.85  # of its limit: from here a channel is named in another signal's alarm
HOLD = 8.0
HOLD_GROWTH = 2.0
LONGEST_HOLD = 1024.0
HOLD_MEMORY = 512.0  # readings without an alarm, over which the wait goes back to HOLD
WANDER_MULTIPLE = 5.0  # a limit is at least this many times the level's root mean square
WANDER_MEMORY = 1500.0  # readings, while learning
USUAL_LEVEL = 0.4  # of the limit, so twice that root mean square: no level counts for more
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
    change_stride: int  # from one state's `changes` to the next
    normal: Floats  # (2, span) scratch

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
    changes: int  # (K, span) of value; one row will do if they start at LIVELY
    condition: int  # (3, span): the count, mean and variance of the values in this alarm
    accepted: int  # (2, span): the mean and standard deviation of a further normal, or NaN


@routine
def raise_alarms(job: Alarm, block: Block) -> None:
    sensor, span, channels = block.sensor, job.span, block.channels
    on, in_view = row_max(sensor + job.hold, span) > 0.0, -1
    for t in range(block.size):
        if (block.first + t) % REVIEW == 0:
            _review_limits(job, block)
        state = row_argmax(block.filtered + t * block.width, block.width)
        excess, was_on, on = block.surprise[t] - job.usual_surprise[state], on, False
        if excess > DOUBT + channels and channels > 1 and not job.persistent:
            state, in_view = _best_fitting_state(job, block, t, state), -1
        if state != in_view or job.persistent:
            _view_state(job, block, state)
            in_view = state
        excess = max(0.0, excess) if _is_complete(block, t) & (excess < INFINITY) else 0.0
        for j in range(0, span, LANES):
            row, value = sensor + j, where(ramp(j) < channels, _values(job, block, t, j), excess)
            distance = _follow(job, row, _deviation(job, row, j, value))
            distance = maximum(_stuck(job, row, state, j, value), distance)
            if block.surprise[t] == INFINITY:
                distance = where(_size(ramp(j) - channels) < 1.0, INFINITY, distance)
            if was_on or any_lane(distance > load(row + job.limit)):
                on |= _hold(job, row, distance, value)
        block.alarm[t] = on
        if on:
            _name_channels(job, block, t)
        if on != was_on:
            _tell(job, block, t, state, on)
        if was_on and not on:
            fill(sensor + job.named, 0.0, span)
            fill(sensor + job.condition, 0.0, 3 * span)


@kernel
def _tell(job: Alarm, block: Block, t: int, state: int, on: bool) -> None:
    finding, lead = new_finding(block, t, ALARM_ON if on else ALARM_OFF), block.channels
    for channel in range(block.channels):
        finding[FLAGS + channel] = block.sensor[job.named + channel]
        if block.sensor[(job.hold if on else job.named) + channel] > 0.0:
            lead = channel
    finding[STATE], finding[CHANNEL] = state, lead
    if lead == block.channels:
        give(finding, PATTERN, block.surprise[t], NAN, job.usual_surprise[state])
    else:
        mean, reach = job.normal[lead], 2.0 / job.normal[job.span + lead]
        give(finding, LEVEL, block.values[t * block.channels + lead], mean - reach, mean + reach)


@kernel
def _size(x: Lanes) -> Lanes:
    return maximum(x, -x)


@kernel
def _values(job: Alarm, block: Block, t: int, j: int) -> Lanes:
    given = gather(block.values + t * block.channels, job.columns + j)
    return where(_size(given) < INFINITY, given, NAN)


@kernel
def _is_complete(block: Block, t: int) -> bool:
    """With a channel missing, the surprise is of another density and cannot be compared."""
    complete = True
    for channel in range(block.channels):
        complete &= is_finite(block.values[t * block.channels + channel])
    return complete


@kernel
def _best_fitting_state(job: Alarm, block: Block, t: int, likeliest: int) -> int:
    """One wild channel can drag the filter to a state where the sound ones look wrong too."""
    best, least = likeliest, INFINITY
    for state in range(block.states):
        misfit = 0.0 if state == likeliest else 1.0
        _view_state(job, block, state)
        for j in range(0, job.span, LANES):
            size = _size(_deviation(job, block.sensor + j, j, _values(job, block, t, j)))
            clipped = minimum(size / load(block.sensor + (job.limit + j)), CLIP)
            misfit += lane_sum(where(ramp(j) < block.channels, clipped, 0.0))
        if misfit < least:
            best, least = state, misfit
    return best


@kernel
def _view_state(job: Alarm, block: Block, state: int) -> None:
    """Put a state's means and the inverses of its units in `job.normal`, a signal to a lane."""
    summary, plane = block.parameters + (job.part.summary + state), job.part.summary_plane
    for j in range(0, job.span, LANES):
        cells, cell, is_channel = job.cells + j, state * job.span + j, ramp(j) < block.channels
        mean = where(is_channel, gather(summary + MEAN * plane, cells), 0.0)
        unit = load(job.least_units + cell)
        if job.learns:
            # The reach stands in where tails are so heavy that the variance says little.
            reach = gather(summary + REACH * plane, cells) * (1.0 / WILD_DEVIATIONS)
            learned = minimum(reach, sqrt(gather(summary + VARIANCE * plane, cells)))
            unit = maximum(where(is_channel, learned, 0.0), unit)
        if job.persistent:
            slope = where(is_channel, gather(summary + PERSISTENCE * plane, cells), 0.0)
            mean, unit = _carry(job, block.sensor + j, slope, mean, unit)
        store(job.normal + j, mean)
        store(job.normal + (job.span + j), 1.0 / (unit * load(job.stretches + cell)))


@kernel
def _deviation(job: Alarm, row: Floats, j: int, value: Lanes) -> Lanes:
    """From the state in view, or from an accepted condition that is nearer. NaN if it has none."""
    inverse, accepted = load(job.normal + (job.span + j)), load(row + job.accepted)
    usual = (value - load(job.normal + j)) * inverse
    if not any_lane(accepted > -INFINITY):
        return usual
    other = (value - accepted) * minimum(1.0 / load(row + (job.accepted + job.span)), inverse)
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
def _follow(job: Alarm, row: Floats, deviation: Lanes) -> Lanes:
    """Move both averages, unless the value is missing, and return the distance."""
    limit, level, distance = load(row + job.limit), load(row + job.level), load(row + job.distance)
    rate = where(_size(deviation) >= 0.0, 1.0 / WINDOW, 0.0)
    # The nudge keeps the averages of a constant channel from sinking into slow subnormals.
    clipped = minimum(maximum(deviation + NUDGE, -CLIP * limit), CLIP * limit)
    distance += rate * (_size(clipped) - distance)
    store(row + job.level, level + rate * (clipped - level))
    store(row + job.distance, distance)
    return distance


@kernel
def _stuck(job: Alarm, row: Floats, state: int, j: int, value: Lanes) -> Lanes:
    """Infinite where the value has lasted too long, else zero. A missing one changes nothing."""
    last, repeats = load(row + job.last), load(row + job.repeats)
    patience, changes = load(row + job.patience), row + (job.changes + state * job.change_stride)
    changed, same = _size(value - last) > 0.0, _size(value - last) <= 0.0
    store(row + job.last, where(_size(value) >= 0.0, value, last))
    store(changes, load(changes) + where(changed, 1.0, 0.0))
    if not any_lane(where(same, where(ramp(j) < job.part.channels, 1.0, 0.0), repeats) > 0.0):
        return repeats  # all zero
    repeats += where(same, load(job.run_steps + (state * job.span + j)), 0.0)
    longest = patience * (STUCK_MULTIPLE / job.sensitivity)
    # Patience grows with a run that ended without an alarm, and with zeros that may be rest.
    healthy = where(changed, where(repeats > longest, 0.0, repeats), 0.0)
    resting = where(_size(value) <= 0.0, where(load(changes) < LIVELY, repeats, 0.0), 0.0)
    repeats = where(changed, 0.0, repeats)
    store(row + job.patience, maximum(maximum(healthy, where(same, resting, 0.0)), patience))
    store(row + job.repeats, repeats)
    return where(repeats > longest, INFINITY, 0.0)


@kernel
def _hold(job: Alarm, row: Floats, distance: Lanes, value: Lanes) -> bool:
    """Start, prolong or count down each signal's alarm, and note the condition for `accept`."""
    before, wait = load(row + job.hold), load(row + job.wait)
    bound = where(before > 0.0, RELEASE, 1.0) * load(row + job.limit)
    hold = where(distance > bound, wait, maximum(before - 1.0, 0.0))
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
        suspects += _is_suspect(job, block, t, channel)
        meanless += job.least_limits[channel] == 0.0
    unnamed = row_max(named, job.span) == 0.0
    flags = block.batch.alarm_channels + block.positions[t] * channels
    for channel in range(channels):
        if suspects:
            named[channel] = _is_suspect(job, block, t, channel)
        elif unnamed:
            named[channel] = meanless == 0 or job.least_limits[channel] == 0.0
        flags[channel] = named[channel] > 0.0


@kernel
def _is_suspect(job: Alarm, block: Block, t: int, channel: int) -> bool:
    """In or near alarm; or, in an impossible reading, out of every state's reach."""
    cell, wild = block.sensor + channel, block.surprise[t] == INFINITY
    summary = block.parameters + (job.part.summary + channel * block.width)
    value, plane = block.values[t * block.channels + channel], job.part.summary_plane
    for j in range(block.states if wild else 0):
        wild &= summary[REACH * plane + j] < abs(value - summary[MEAN * plane + j]) < INFINITY
    return wild or cell[job.hold] > 0.0 or cell[job.distance] > SUSPECT * cell[job.limit]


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
            # Unbounded, a slide would widen its own limit faster than it nears it.
            usual = minimum(level, USUAL_LEVEL * load(row + job.limit))
            wander += (usual * usual - wander) * quiet / WANDER_MEMORY
        limit = maximum(WANDER_MULTIPLE * sqrt(wander), least)
        in_range = load(row + job.in_range) + where(level < IN_RANGE * limit, float(REVIEW), 0.0)
        limit += load(job.allowances + j) * (SETTLING / in_range) * (SETTLING / in_range)
        widest = max(widest, lane_max(where(ramp(j) < block.channels, limit, 0.0)))
        store(row + job.wander, wander)
        store(row + job.in_range, in_range)
        fixed = minimum(NOISE_SHARE * limit, NOISE)
        store(row + job.limit, fixed + (limit - fixed) / job.sensitivity)
    # The surprise must not raise an alarm for what a channel's own limit allows.
    sensor[job.limit + block.channels] += widest * widest / (2.0 * job.sensitivity)
