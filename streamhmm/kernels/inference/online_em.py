"""Stepwise EM: every `every` readings, an E-step over them and an M-step with forgetting.

A reading is not learned from while its sensor is in alarm or frozen, nor if it is wild in every
state. Transitions inside gaps are not counted: leaving them out biases nothing.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import copy, fill
from streamhmm.kernels.block import Block, Stage
from streamhmm.kernels.inference.chain import Chain
from streamhmm.kernels.inference.sweep import Sweep
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    NAN,
    Floats,
    Ints,
    Routine,
    absolute,
    any_lane,
    call,
    is_finite,
    kernel,
    load,
    maximum,
    ramp,
    routine_by_width,
    where,
)
from streamhmm.kernels.scores.part import MEAN, REACH, Part, Rules

# A state's exits are far rarer than its readings, so they are remembered for longer.
TRANSITION_MEMORY = 10.0
ONSET = 10  # readings that an alarm trails its cause by: those not yet learned never are


class Learner(Stage):
    chain: Chain
    part: Part
    rules: Rules
    sweep: Sweep
    run_sweep: Routine
    prepare_chain: Routine
    every: int
    paused: int  # as if every sensor were frozen
    statistics_size: int
    count_slots: Ints  # (edges,) where the E-step counts each edge, in the statistics
    prior: Floats  # (K,) the readings that each state's starting transitions weigh as
    counts: int  # (edges,) in the parameters: recent uses of each edge
    frozen: int  # (1,) in the sensor's row, like the rest
    kept: int  # (every + 1, width); row 0 is the reading before
    values: int  # (every + 1, D); NaN for a reading not to learn from, infinity in alarm
    steps: int  # (every + 1,)
    trusted: Floats  # (every + 1,) scratch
    readings: Floats  # scratch: `values`, less those that led up to an alarm


@routine_by_width
def learn(job: Learner, block: Block) -> None:
    sensor, width, channels = block.sensor, block.width, block.channels
    first, frozen = block.first % job.every + 1, sensor[job.frozen] + job.paused != 0
    values = sensor + job.values
    copy(sensor + (job.kept + first * width), block.kept, block.size * width)
    copy(sensor + (job.steps + first), block.steps, block.size)
    copy(values + first * channels, block.values, block.size * channels)
    for t in range(block.size):
        reading, likeliest = block.values + t * channels, int(block.likeliest[t])
        ordinary = _is_ordinary(job.part, block.parameters, reading, likeliest)
        usable = ordinary and block.surprise[t] < INFINITY and not (frozen or block.doubtful[t])
        if not usable:
            for channel in range(channels):
                values[(first + t) * channels + channel] = INFINITY if block.doubtful[t] else NAN
    if first + block.size > job.every:
        if not frozen:
            _update(job, block)
        copy(sensor + job.kept, sensor + (job.kept + job.every * width), width)
        copy(values, values + job.every * channels, channels)


@kernel
def _is_ordinary(part: Part, parameters: Floats, reading: Floats, likeliest: int) -> bool:
    """Whether the reading has a value, and is within some state's reach on every channel."""
    summary, plane, present = parameters + part.summary, part.summary_plane, False
    j = likeliest // LANES * LANES
    for _ in range(part.width // LANES):
        excess = where(ramp(j) < part.states, 0.0, 1.0)
        for channel in range(part.channels):
            if is_finite(reading[channel]):
                present, at = True, summary + (channel * part.width + j)
                distance = reading[channel] - load(at + MEAN * plane)
                excess = maximum(absolute(distance) - load(at + REACH * plane), excess)
        if any_lane(excess <= 0.0):
            return present
        j = j + LANES if j + LANES < part.width else 0
    return False


@kernel
def _update(job: Learner, block: Block) -> None:
    sensor, parameters, sweep = block.sensor, block.parameters, job.sweep
    usable, alarm = False, job.every + ONSET + 1
    copy(job.readings, sensor + job.values, (job.every + 1) * block.channels)
    for t in range(job.every, -1, -1):
        reading, trusted = job.readings + t * block.channels, False
        for channel in range(block.channels):
            trusted = is_finite(reading[channel])
            if trusted:
                break
        if not trusted and reading[0] == INFINITY:
            alarm = t
        if trusted and alarm - t <= ONSET:
            trusted = False
            for channel in range(block.channels):
                reading[channel] = NAN
        job.trusted[t] = 1.0 if trusted else 0.0
        usable |= trusted and t > 0
    if not usable:
        return
    statistics = sweep.block.statistics
    fill(statistics, 0.0, job.statistics_size)
    sweep.kept, sweep.values = sensor + (job.kept + block.width), job.readings + block.channels
    sweep.steps, sweep.trusted = sensor + (job.steps + 1), job.trusted + 1
    call(job.run_sweep, sweep, parameters)
    call(job.part.adapt, job.part, parameters, statistics, job.rules)
    call(job.part.prepare, job.part, parameters)
    transitions = parameters + job.chain.transitions
    _adapt_transitions(job, transitions, block.fitted + job.chain.transitions, block)
    transitions[job.chain.edges + 1] = block.first + block.size  # the revision
    call(job.prepare_chain, job.chain, transitions)


@kernel
def _adapt_transitions(job: Learner, transitions: Floats, fitted: Floats, block: Block) -> None:
    chain, anchor, statistics = job.chain, job.rules.anchor, job.sweep.block.statistics
    counts = block.parameters + job.counts
    for i in range(chain.states):
        first, end = chain.row_starts[i], chain.row_starts[i + 1]
        received, total = 0.0, job.prior[i]
        for edge in range(first, end):
            received += statistics[job.count_slots[edge]]
        keep = 1.0 / (1.0 + received / (TRANSITION_MEMORY * job.rules.memory))
        for edge in range(first, end):
            counts[edge] = keep * counts[edge] + statistics[job.count_slots[edge]]
            total += counts[edge]
        per_count = (1.0 - anchor) / total
        fitted_share = anchor + job.prior[i] * per_count
        for edge in range(first, end):
            transitions[edge] = fitted_share * fitted[edge] + per_count * counts[edge]
