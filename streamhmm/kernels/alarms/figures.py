"""The figures that an alarm's sentence gives, in the channel's own units."""

from __future__ import annotations

from streamhmm.kernels.alarms.findings import (
    CHANNEL,
    DRIFT,
    IMPOSSIBLE,
    KIND,
    PATTERN,
    STATE,
    STUCK,
    VERDICT_SIZE,
    give,
)
from streamhmm.kernels.alarms.stage import Alarm, centres_of, limits_of
from streamhmm.kernels.arithmetic import copy
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import Floats, kernel


@kernel
def describe(
    job: Alarm, block: Block, t: int, finding: Floats, state: int, signal: int, kind: int
) -> None:
    row = block.sensor + signal
    if kind == DRIFT and job.learns:
        state = _furthest_drifted(job, block, signal)
    finding[STATE], finding[CHANNEL], cell = state, signal, state * job.width + signal
    value, centre = row[job.last], centres_of(job, block, state)[signal]
    if abs(value - centre - row[job.accepted]) < abs(value - centre):
        centre += row[job.accepted]
    limit = limits_of(job, block, state)[signal]
    if kind == PATTERN:
        give(finding, kind, block.surprise[t], 0.0, job.usual_surprise[state])
    elif kind == DRIFT:
        origin = block.sensor[job.origins + cell]
        give(finding, kind, block.sensor[job.centres + cell], origin, origin)
    elif kind == STUCK:
        run = 1.0 / job.run_steps[cell]
        give(finding, kind, value, row[job.repeats] * run, row[job.patience] * run)
    elif STUCK < kind < IMPOSSIBLE and job.verdicts:
        copy(finding, job.verdicts + t * VERDICT_SIZE, VERDICT_SIZE)
        finding[KIND] = kind
    else:
        low = max(centre - limit, min(row[job.ranges], centre))  # a power is never below zero
        give(finding, kind, value, low, centre + limit)


@kernel
def _furthest_drifted(job: Alarm, block: Block, channel: int) -> int:
    furthest, most = 0, 0.0
    for state in range(block.states):
        cell = state * job.width + channel
        drift = abs(block.sensor[job.centres + cell] - block.sensor[job.origins + cell])
        if drift / job.fitted_limits[cell] > most:
            furthest, most = state, drift / job.fitted_limits[cell]
    return furthest
