"""How far each signal lies from what is usual in the reading's state:

    deviation = (value - centre) / (limit + allowance (1 - readings in range / settling)^2 + upset).

A few hundred readings of a temperature say little of its range, hence the allowance. A machine
does not come back from a fault to just where it was, hence a share of the last alarm's offset.
"""

from __future__ import annotations

from streamhmm.kernels.alarms.pattern import unexplained_surprise
from streamhmm.kernels.alarms.stage import ACCEPTED, Alarm, centres_of, limits_of, size
from streamhmm.kernels.alarms.tuning import REVIEW
from streamhmm.kernels.arithmetic import row_argmax
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    NAN,
    any_lane,
    gather,
    kernel,
    lane_sum,
    load,
    maximum,
    minimum,
    ramp,
    store,
    where,
)

DISSENT = 0.5  # limits: how much better than the likeliest state another must fit


@kernel
def measure(job: Alarm, block: Block, t: int) -> int:
    """Fill the scratch rows for reading t, and return the state that it is held to."""
    state = row_argmax(block.filtered + t * block.width, block.width)
    if _measure_from(job, block, t, state) and block.states > 1:
        # One wild channel can drag the filter to a state where the sound ones look wrong too.
        likeliest, least = state, _misfit(job, block)
        for other in range(block.states):
            _measure_from(job, block, t, other)
            misfit = _misfit(job, block) + (other != likeliest) * DISSENT
            if misfit < least:
                state, least = other, misfit
        _measure_from(job, block, t, state)
    return state


@kernel
def count_in_range(job: Alarm, block: Block, state: int) -> None:
    """At a review: a signal gains experience, learning or not, while within half its limit."""
    for j in range(0, job.span, LANES):
        in_range, limits = block.sensor + (job.experience + j), job.fitted_limits + state * job.span
        inside = 2.0 * size(load(job.residuals + j)) < load(limits + j)
        store(in_range, load(in_range) + where(inside, float(REVIEW), 0.0))


@kernel
def _measure_from(job: Alarm, block: Block, t: int, state: int) -> bool:
    """Whether some channel is wild."""
    centres, limits = centres_of(job, block, state), limits_of(job, block, state)
    surprise, wild = unexplained_surprise(job, block, t, state), False
    for j in range(0, job.span, LANES):
        row, is_channel = block.sensor + j, ramp(j) < block.channels
        given = gather(block.values + t * block.channels, job.columns + j)
        value = where(is_channel, where(size(given) < INFINITY, given, NAN), surprise)
        youth = maximum(1.0 - load(row + job.experience) * (1.0 / job.tuning.settling), 0.0)
        limit = load(limits + j) + load(job.allowances + (state * job.span + j)) * youth * youth
        upset = size(load(row + job.condition)) * job.upset
        limit += minimum(upset, limit * job.tuning.clip)
        residual, inverse = value - load(centres + j), 1.0 / (limit * job.scale)
        deviation = residual * inverse
        if block.sensor[job.status + ACCEPTED]:
            wider = minimum(1.0 / (load(row + (job.accepted + job.span)) * job.scale), inverse)
            other = (residual - load(row + job.accepted)) * wider
            deviation = where(size(other) < size(deviation), other, deviation)
        store(job.values + j, value)
        store(job.residuals + j, residual)
        store(job.inverses + j, inverse)
        store(job.deviations + j, deviation)
        wild |= any_lane(where(is_channel, size(deviation), 0.0) > job.tuning.clip)
    return wild


@kernel
def _misfit(job: Alarm, block: Block) -> float:
    misfit = 0.0
    for j in range(0, job.span, LANES):
        clipped = minimum(maximum(size(load(job.deviations + j)), 0.0), job.tuning.clip)
        misfit += lane_sum(where(ramp(j) < block.channels, clipped, 0.0))
    return misfit
