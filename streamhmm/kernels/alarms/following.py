"""How a learning sensor's centres and limits follow it, each state by its own readings:

    centre += (value - centre) / memory, unless the value is wild
    limit += (noise * distance + wander * |level| - limit) * (1 + agility * youth) / memory

A signal in alarm is not followed, but the others are. A limit follows only a calm signal, so a
fault's onset does not widen it. While a sensor warms up after a short training, an alarm that is
not gross is followed once it has lasted, or one false alarm would stand for good.
"""

from __future__ import annotations

from streamhmm.kernels.alarms.findings import DRIFT
from streamhmm.kernels.alarms.stage import DOUBTFUL, Alarm, size, youth_of
from streamhmm.kernels.alarms.tuning import REVIEW
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import (
    LANES,
    Lanes,
    kernel,
    load,
    maximum,
    minimum,
    ramp,
    splat,
    store,
    where,
)

LASTING = 400.0  # readings in alarm
FASTEST_GROWTH = 3.0  # limits: no review counts for more, or a slide would outrun its own limit


@kernel
def follow_centres(job: Alarm, block: Block, t: int, state: int, j: int) -> None:
    centres, z = block.sensor + (job.centres + state * job.span + j), load(job.deviations + j)
    step = z / (load(job.inverses + j) * job.following.rules.memory)
    if block.sensor[job.status + DOUBTFUL]:
        step *= where(load(block.sensor + (job.kinds + j)) > DRIFT, _relents(job, block, t, j), 1.0)
    step = where(ramp(j) < block.channels, where(size(z) < job.tuning.clip, step, 0.0), 0.0)
    store(centres, load(centres) + step)


@kernel
def follow_limits(job: Alarm, block: Block, t: int, state: int) -> None:
    tuning = job.tuning
    for j in range(0, job.span, LANES):
        row, cell = block.sensor + j, state * job.span + j
        limit, distance = load(block.sensor + (job.limits + cell)), load(row + job.distance)
        usual = tuning.noise * distance + tuning.wander * size(load(row + job.level))
        usual = minimum(usual / load(job.inverses + j), FASTEST_GROWTH * limit)
        pace = 1.0 + tuning.agility * youth_of(job, row)
        rate = minimum(pace * (REVIEW / job.following.rules.memory), 1.0)
        calm = where(distance * job.scale < tuning.calm, 1.0, 0.0)
        trust = where(load(row + job.kinds) > DRIFT, _relents(job, block, t, j), calm)
        limit += where(size(load(job.deviations + j)) >= 0.0, (usual - limit) * rate * trust, 0.0)
        store(block.sensor + (job.limits + cell), maximum(limit, load(job.fitted_limits + cell)))


@kernel
def _relents(job: Alarm, block: Block, t: int, j: int) -> Lanes:
    """1 for a signal that is followed though it is in alarm, else 0."""
    if block.first + t >= job.warm_up:
        return splat(0.0)
    condition = block.sensor + (job.condition + j)
    offset = size(load(condition) * load(job.inverses + j))
    lasting = where(load(condition + 2 * job.span) > LASTING, 1.0, 0.0)
    return where(offset < job.tuning.clip, lasting, 0.0)
