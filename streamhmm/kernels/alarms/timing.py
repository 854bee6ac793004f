"""The stage that runs the detectors of timing on the likeliest states, for the alarm's latch."""

from __future__ import annotations

from streamhmm.kernels.alarms.cycling import (
    LEAST_RETURNS,
    forget_slow_returns,
    judge_returns,
    note_healthy_returns,
    note_return,
)
from streamhmm.kernels.alarms.findings import KIND, VERDICT_SIZE
from streamhmm.kernels.alarms.long_stay import follow_sides, judge_stay
from streamhmm.kernels.alarms.rhythm import AGE, PENDING, QUICK, SIDE, SINCE, Timing, note_stay
from streamhmm.kernels.arithmetic import Load, fill
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    SPAN,
    Floats,
    any_lane,
    is_finite,
    kernel,
    load,
    load_span,
    routine_by_width,
    store,
    where,
)


@routine_by_width
def time_stays(job: Timing, block: Block) -> None:
    """A reading with no value is a step of a gap."""
    sensor, width = block.sensor, job.width
    watch, last = sensor + job.watch, sensor + job.last
    rhythm = sensor + job.rhythm if job.learns else job.fitted
    learning = job.learns != 0
    if job.learner:
        learning = sensor[job.learner.frozen] + job.learner.paused == 0
    for t in range(block.size):
        verdict, present = job.verdicts + t * VERDICT_SIZE, False
        for channel in range(block.channels):
            present = is_finite(block.values[t * block.channels + channel])
            if present:
                break
        if block.steps[t] == 0 and not job.judges:
            end_stays(job, sensor, block.states)
        verdict[KIND], steps, stirred = 0.0, last[1] + max(block.steps[t], 1.0), False
        state = int(block.likeliest[t]) if present else -1
        last[1] = 0.0 if present else steps
        whole, counted = width // SPAN * SPAN, steps if present else 0.0
        for j in range(0, whole, SPAN):
            stirred |= _follow(load_span, job, watch, rhythm, j, state, counted)
        for j in range(whole, width, LANES):
            stirred |= _follow(load, job, watch, rhythm, j, state, counted)
        if present and state != last[0]:
            last[0] = state
            note_return(job, watch + state, rhythm + state)
            if learning:
                note_healthy_returns(job, watch + state, rhythm + state)
        if stirred:
            _judge(job, watch, rhythm, block.states, learning, verdict)


@kernel
def _follow(
    read: Load, job: Timing, watch: Floats, rhythm: Floats, j: int, state: int, steps: float
) -> bool:
    """Whether any state in these lanes has to be looked at."""
    others = read(job.numbers + j) - state
    inside = where(others * others > 0.0, 0.0, 1.0)
    urgency = follow_sides(read, job, watch + j, rhythm + j, inside, steps)
    store(job.urgency + j, urgency)
    since = watch + (SINCE * job.width + j)
    store(since, read(since) + steps)
    quick = read(watch + (QUICK * job.width + j))
    return any_lane(where(quick >= LEAST_RETURNS, 1.0, urgency) > 0.0)


@kernel
def _judge(
    job: Timing, watch: Floats, rhythm: Floats, states: int, learning: bool, verdict: Floats
) -> None:
    for first in range(0, job.width, LANES):
        if any_lane(forget_slow_returns(job, watch + first, rhythm + first) >= LEAST_RETURNS):
            for j in range(first, min(first + LANES, states)):
                judge_returns(job, watch + j, rhythm + j, j, verdict)
    healthy = learning and verdict[KIND] == 0.0
    for first in range(0, job.width, LANES):
        if any_lane(load(job.urgency + first) > 0.0):
            for j in range(first, min(first + LANES, states)):
                if job.urgency[j] > 0.0:
                    judge_stay(job, watch + j, rhythm + j, j, healthy, verdict)


@kernel
def end_stays(job: Timing, sensor: Floats, states: int) -> None:
    """Where a training sequence ends. A stay that it cuts short may still be the longest."""
    watch, width = sensor + job.watch, job.width
    for j in range(states):
        if watch[AGE * width + j] >= 1.0:
            side = int(watch[SIDE * width + j] > 0.0)
            note_stay(job, sensor + (job.rhythm + j), side, watch[AGE * width + j], INFINITY)
    for row in (AGE, PENDING, QUICK):
        fill(watch + row * width, 0.0, width)
