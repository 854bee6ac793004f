"""How far each signal lies from what is usual in the reading's state:

    deviation = (value - centre) / (limit + allowance (1 - readings in range / settling)^2 + upset).

A few hundred readings of a temperature say little of its range, hence the allowance. A machine
does not come back from a fault to just where it was, hence a share of the last alarm's offset.
"""

from __future__ import annotations

from streamhmm.kernels.alarms.pattern import unexplained_surprise
from streamhmm.kernels.alarms.stage import ACCEPTED, Alarm, centres_of, limits_of
from streamhmm.kernels.alarms.tuning import REVIEW
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    NAN,
    absolute,
    any_lane,
    gather,
    kernel,
    lane_sum,
    load,
    maximum,
    minimum,
    ramp,
    splat,
    store,
    where,
)

DISSENT = 0.5  # limits: how much better than the likeliest state another must fit


@kernel
def measure(job: Alarm, block: Block, t: int, known: int) -> int:
    """Fill the scratch rows for reading t, and return the state that it is held to.

    The inverses of the state `known` are there already.
    """
    state = int(block.likeliest[t])
    if state != known:
        _invert_limits(job, block, state)
    if _measure_from(job, block, t, state) and block.states > 1:
        # One wild channel can drag the filter to a state where the sound ones look wrong too.
        likeliest, least = state, _misfit(job, block)
        for turn in range(block.states + 1):  # the last is the best one's again
            other = turn if turn < block.states else state
            _invert_limits(job, block, other)
            _measure_from(job, block, t, other)
            misfit = _misfit(job, block) + (other != likeliest) * DISSENT
            if misfit < least:
                state, least = other, misfit
    return state


@kernel
def count_in_range(job: Alarm, block: Block, state: int) -> None:
    """At a review: a signal gains experience, learning or not, while within half its limit."""
    for j in range(0, job.width, LANES):
        in_range, limits = (
            block.sensor + (job.experience + j),
            job.fitted_limits + state * job.width,
        )
        inside = 2.0 * absolute(load(job.residuals + j)) < load(limits + j)
        store(in_range, load(in_range) + where(inside, float(REVIEW), 0.0))


@kernel
def _invert_limits(job: Alarm, block: Block, state: int) -> None:
    """They change only at a review, or in the latch."""
    for j in range(0, job.width, LANES):
        row, allowance = block.sensor + j, load(job.allowances + (state * job.width + j))
        youth = maximum(1.0 - load(row + job.experience) * (1.0 / job.tuning.settling), 0.0)
        limit = load(limits_of(job, block, state) + j) + allowance * youth * youth
        upset = absolute(load(row + job.condition)) * job.upset
        limit += minimum(upset, limit * job.tuning.clip)
        store(job.inverses + j, 1.0 / (limit * job.scale))


@kernel
def _measure_from(job: Alarm, block: Block, t: int, state: int) -> bool:
    """Whether some channel is wild."""
    centres, furthest = centres_of(job, block, state), splat(0.0)
    surprise = unexplained_surprise(job, block, t, state)
    for j in range(0, job.width, LANES):
        row, is_channel = block.sensor + j, ramp(j) < block.channels
        given = gather(block.values + t * block.channels, job.columns + j)
        value = where(is_channel, where(absolute(given) < INFINITY, given, NAN), surprise)
        residual, inverse = value - load(centres + j), load(job.inverses + j)
        deviation = residual * inverse
        if block.sensor[job.status + ACCEPTED]:
            wider = minimum(1.0 / (load(row + (job.accepted + job.width)) * job.scale), inverse)
            other = (residual - load(row + job.accepted)) * wider
            deviation = where(absolute(other) < absolute(deviation), other, deviation)
        store(job.values + j, value)
        store(job.residuals + j, residual)
        store(job.deviations + j, deviation)
        furthest = maximum(where(is_channel, absolute(deviation), 0.0), furthest)
    return any_lane(furthest > job.tuning.clip)


@kernel
def _misfit(job: Alarm, block: Block) -> float:
    misfit = 0.0
    for j in range(0, job.width, LANES):
        clipped = minimum(maximum(absolute(load(job.deviations + j)), 0.0), job.tuning.clip)
        misfit += lane_sum(where(ramp(j) < block.channels, clipped, 0.0))
    return misfit
