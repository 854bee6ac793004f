"""How a learning sensor's centres and limits follow it, each state by its own readings:

    centre += (value - centre) / memory, unless the value is wild
    limit += (noise * distance + wander * |level| - limit) / memory

A signal in alarm is not followed, but the others are. A limit does not follow a signal that is
nearing it, so a fault's onset does not widen it.

A short training may have caught a machine cold. In the warm-up that follows one, a channel whose
centre moves is a slow one after all, and its limit grows with the move to that of a slow channel.
An alarm that is not gross is then followed too, once it has lasted.
"""

from __future__ import annotations

from streamhmm.kernels.alarms.findings import DRIFT
from streamhmm.kernels.alarms.stage import DOUBTFUL, Alarm
from streamhmm.kernels.alarms.tuning import REVIEW
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import (
    LANES,
    Lanes,
    absolute,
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
WIDEST_WARMING = 5.0  # standard deviations


@kernel
def follow_centres(job: Alarm, block: Block, t: int, state: int, j: int) -> None:
    centres, z = block.sensor + (job.centres + state * job.width + j), load(job.deviations + j)
    step = z / (load(job.inverses + j) * job.following.rules.memory)
    if block.sensor[job.status + DOUBTFUL]:
        relents = _relents(job, block, t, state, j)
        step *= where(load(block.sensor + (job.kinds + j)) > DRIFT, relents, 1.0)
    step = where(ramp(j) < block.channels, where(absolute(z) < job.tuning.clip, step, 0.0), 0.0)
    store(centres, load(centres) + step)


@kernel
def follow_limits(job: Alarm, block: Block, t: int, state: int) -> None:
    tuning, rate = job.tuning, min(REVIEW / job.following.rules.memory, 1.0)
    for j in range(0, job.width, LANES):
        row, cell = block.sensor + j, state * job.width + j
        limit, distance = load(block.sensor + (job.limits + cell)), load(row + job.distance)
        usual = tuning.noise * distance + tuning.wander * absolute(load(row + job.level))
        usual = minimum(usual / load(job.inverses + j), tuning.clip * limit)
        calm = where(distance * job.scale < tuning.release, 1.0, 0.0)
        trust = where(load(row + job.kinds) > DRIFT, _relents(job, block, t, state, j), calm)
        limit += where(
            absolute(load(job.deviations + j)) >= 0.0, (usual - limit) * rate * trust, 0.0
        )
        if block.first + t < job.warm_up:
            moved = load(block.sensor + (job.centres + cell)) - load(job.fitted_centres + cell)
            widest = WIDEST_WARMING * load(job.spreads + cell)
            limit = maximum(minimum(tuning.warming * absolute(moved), widest), limit)
        store(block.sensor + (job.limits + cell), maximum(limit, load(job.fitted_limits + cell)))


@kernel
def _relents(job: Alarm, block: Block, t: int, state: int, j: int) -> Lanes:
    """1 for a signal that is followed though it is in alarm, else 0."""
    if block.first + t >= job.warm_up:
        return splat(0.0)
    condition = block.sensor + (job.condition + j)
    limit = load(block.sensor + (job.limits + state * job.width + j))
    offset = absolute(load(condition)) / (limit * job.scale)  # no allowance excuses a gross step
    lasting = where(load(condition + 2 * job.width) > LASTING, 1.0, 0.0)
    return where(offset < job.tuning.clip, lasting, 0.0)
