"""Wear that a learning sensor has followed too far: in some state,

    |centre - origin| > drift * the fitted limit.

The origin is the fitted mean, or after a short training, the centre at the end of the warm-up.
"""

from __future__ import annotations

from streamhmm.kernels.alarms.findings import DRIFT
from streamhmm.kernels.alarms.stage import Alarm
from streamhmm.kernels.arithmetic import copy
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import (
    LANES,
    Lanes,
    absolute,
    any_lane,
    kernel,
    load,
    maximum,
    splat,
    store,
    where,
)

DRIFT_REVIEW = 256  # readings between looks at all the states


@kernel
def review_drift(job: Alarm, block: Block, t: int) -> bool:
    """Whether any channel has drifted too far."""
    sensor, far = block.sensor, False
    if block.first + t < job.warm_up:
        copy(sensor + job.origins, sensor + job.centres, block.states * job.width)
    for j in range(0, job.width, LANES):
        furthest = splat(0.0)
        for state in range(block.states):
            cell = state * job.width + j
            moved = absolute(
                load(sensor + (job.centres + cell)) - load(sensor + (job.origins + cell))
            )
            furthest = maximum(moved / load(job.fitted_limits + cell), furthest)
        furthest *= 1.0 / (job.tuning.drift * job.scale)
        store(sensor + (job.drifted + j), furthest)
        far |= any_lane(furthest > 1.0)
    return far


@kernel
def drift_verdict(job: Alarm, block: Block, j: int) -> Lanes:
    if not job.learns:
        return splat(0.0)
    bound = where(load(block.sensor + (job.kinds + j)) > 0.0, job.tuning.release, 1.0)
    return where(load(block.sensor + (job.drifted + j)) > bound, float(DRIFT), 0.0)
