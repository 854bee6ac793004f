"""Turns the detectors' verdicts into alarms that start, change and end.

Each signal holds the gravest kind found until `wait` readings have passed without it. The wait
doubles at every end and shrinks again with time, so a borderline condition is a few long alarms.
"""

from __future__ import annotations

from streamhmm.kernels.alarms.distance import NUDGE, distance_verdict
from streamhmm.kernels.alarms.drift import drift_verdict
from streamhmm.kernels.alarms.figures import describe
from streamhmm.kernels.alarms.findings import (
    ALARM_OFF,
    ALARM_ON,
    DRIFT,
    FLAGS,
    IMPOSSIBLE,
    KIND,
    PATTERN,
    STUCK,
    VERDICT_SIZE,
    new_finding,
)
from streamhmm.kernels.alarms.stage import DOUBTFUL, QUIET_UNTIL, STANDING, Alarm
from streamhmm.kernels.alarms.stuck import stuck_verdict
from streamhmm.kernels.alarms.tuning import REVIEW
from streamhmm.kernels.arithmetic import copy, fill, row_argmax, row_max
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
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

MEMORY = 1024.0  # readings: the longest wait, and how long an alarm is remembered


@kernel
def outside_verdict(job: Alarm, block: Block, t: int) -> float:
    """On the whole sensor, from the filter or from an earlier stage."""
    if block.surprise[t] == INFINITY:
        return float(IMPOSSIBLE)
    return job.verdicts[t * VERDICT_SIZE + KIND] if job.verdicts else 0.0


@kernel
def latch(job: Alarm, block: Block, t: int, state: int) -> bool:
    """Whether the reading gave a finding."""
    sensor, whole, changed = block.sensor, outside_verdict(job, block, t), False
    kinds, status = sensor + job.kinds, sensor + job.status
    copy(job.before, kinds, job.width)
    if job.learns and not status[DOUBTFUL]:
        fill(sensor + job.visits, 0.0, job.padded_states)
    for j in range(0, job.width, LANES):
        verdict = maximum(distance_verdict(job, block, j), drift_verdict(job, block, j))
        verdict = maximum(stuck_verdict(job, sensor + j), verdict)
        if whole == IMPOSSIBLE:
            verdict = where(absolute(load(job.deviations + j)) > job.tuning.clip, whole, verdict)
        verdict = where(absolute(ramp(j) - block.channels) < 1.0, maximum(verdict, whole), verdict)
        _hold(job, sensor + j, verdict)
    if kinds[block.channels] == PATTERN and row_max(kinds, job.width) > PATTERN:
        kinds[block.channels] = 0.0  # a channel that is off explains it better
    for j in range(0, job.width, LANES):
        changed |= any_lane(absolute(load(kinds + j) - load(job.before + j)) > 0.0)
        _note_condition(job, sensor + j, j)
    if job.learns:
        sensor[job.visits + state] += 1.0
    if changed:
        _tell(job, block, t, state)
    if status[STANDING]:
        flags = block.batch.alarm_channels + block.positions[t] * block.channels
        named = _named(job, block, kinds)
        for channel in range(block.channels):
            flags[channel] = named[channel] > 0.0
    return changed


@kernel
def relax(job: Alarm, block: Block) -> None:
    """At a review: a signal that is well forgets its last alarm a little."""
    for j in range(0, job.width, LANES):
        row, counts = block.sensor + j, block.sensor + (job.condition + 2 * job.width + j)
        off = _is_off(job, row)
        loss = (1.0 - off) * (REVIEW / MEMORY)
        store(row + job.wait, maximum(load(row + job.wait) * (1.0 - loss / 4), job.tuning.hold))
        store(row + job.condition, load(row + job.condition) * (1.0 - loss) + NUDGE)
        store(counts, load(counts) * off)


@kernel
def _is_off(job: Alarm, row: Floats) -> Lanes:
    far = where(load(row + job.distance) > job.tuning.release, 1.0, 0.0)
    return where(load(row + job.kinds) > DRIFT, 1.0, far)


@kernel
def _hold(job: Alarm, row: Floats, verdict: Lanes) -> None:
    kind, wait = load(row + job.kinds), load(row + job.wait)
    left = where(verdict >= kind, wait, load(row + job.hold) - 1.0)
    longer = minimum(2.0 * wait, MEMORY)
    store(row + job.kinds, where(left > 0.0, maximum(verdict, kind), verdict))
    store(row + job.hold, where(left > 0.0, left, wait))
    store(row + job.wait, where(left > 0.0, wait, longer))


@kernel
def _note_condition(job: Alarm, row: Floats, j: int) -> None:
    """The mean and variance of each signal's residuals while it is off, for `accept`."""
    means, residual = row + job.condition, load(job.residuals + j)
    variances, counts = means + job.width, means + 2 * job.width
    present = (
        where(load(row + job.distance) > job.tuning.release, absolute(residual), INFINITY) < 1e150
    )
    count = minimum(load(counts) + where(present, 1.0, 0.0), MEMORY)
    rate, step = where(present, 1.0 / count, 0.0), where(present, residual - load(means), 0.0)
    store(counts, count)
    store(means, load(means) + rate * step)
    store(variances, (1.0 - rate) * (load(variances) + rate * step * step))


@kernel
def _named(job: Alarm, block: Block, kinds: Floats) -> Floats:
    """A row that is above 0 for the channels behind an alarm of these kinds."""
    for channel in range(block.channels):
        if kinds[channel]:
            return kinds
    return job.everything if STUCK < kinds[block.channels] < IMPOSSIBLE else job.blamed


@kernel
def _tell(job: Alarm, block: Block, t: int, state: int) -> None:
    """The finding is about the signal that has just changed, if it is still in alarm."""
    kinds, status = block.sensor + job.kinds, block.sensor + job.status
    lead, news, doubtful = row_argmax(kinds, job.width), 0.0, False
    for signal in range(block.channels + 1):
        doubtful |= kinds[signal] > DRIFT
        if kinds[signal] != job.before[signal] and kinds[signal] > news:
            lead, news = signal, kinds[signal]
    finding = new_finding(block, t, ALARM_ON if kinds[lead] else ALARM_OFF)
    named = _named(job, block, kinds if kinds[lead] else job.before)
    for channel in range(block.channels):
        finding[FLAGS + channel] = named[channel] > 0.0
    describe(job, block, t, finding, state, lead, int(kinds[lead] or status[STANDING]))
    if kinds[lead]:  # the fault is still unfolding, and a notice would only say so again
        status[QUIET_UNTIL] = block.first + t + 4 * REVIEW
    status[STANDING], status[DOUBTFUL] = kinds[lead], doubtful
