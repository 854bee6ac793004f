"""The alarm's stage: each reading passes the detectors, and the latch if any of them stirs."""

from __future__ import annotations

from streamhmm.kernels.alarms.deviation import count_in_range, measure
from streamhmm.kernels.alarms.distance import average_distance
from streamhmm.kernels.alarms.drift import DRIFT_REVIEW, review_drift
from streamhmm.kernels.alarms.following import follow_centres, follow_limits
from streamhmm.kernels.alarms.latch import latch, outside_verdict, relax
from streamhmm.kernels.alarms.novelty import note_novelty, out_of_range
from streamhmm.kernels.alarms.stage import DOUBTFUL, STANDING, Alarm
from streamhmm.kernels.alarms.stuck import count_lively, count_repeats
from streamhmm.kernels.alarms.tuning import REVIEW
from streamhmm.kernels.block import Block, fetch_places
from streamhmm.kernels.runtime.language import (
    LANES,
    any_lane,
    kernel,
    load,
    prefetch,
    routine_by_width,
)


@routine_by_width
def raise_alarms(job: Alarm, block: Block) -> None:
    sensor, status = block.sensor, block.sensor + job.status
    learning = job.learns != 0 and sensor[job.following.frozen] + job.following.paused == 0.0
    _fetch_ahead(job, block)
    known = -1
    for t in range(block.size):
        fetch_places(block, t)
        state, count, novel = measure(job, block, t, known), block.first + t + 1, False
        stirred = status[STANDING] + outside_verdict(job, block, t) > 0.0
        for j in range(0, job.width, LANES):
            row, value, deviation = sensor + j, load(job.values + j), load(job.deviations + j)
            stirred |= any_lane(average_distance(job, row, deviation) > 1.0)
            stirred |= count_repeats(job, row, state * job.width + j, value)
            novel |= out_of_range(job, row, value, deviation)
            if learning:
                follow_centres(job, block, t, state, j)
        review = count % REVIEW == 0
        if review:
            if job.sampled:
                count_lively(job, block, state)
            else:
                count_in_range(job, block, state)
            relax(job, block)
            if learning:
                follow_limits(job, block, t, state)
                stirred |= count % DRIFT_REVIEW == 0 and review_drift(job, block, t)
        told = stirred and latch(job, block, t, state)
        known = -1 if stirred or review else state
        if novel or review:
            note_novelty(job, block, t, state, review, not told)
        block.alarm[t], block.doubtful[t] = status[STANDING] > 0.0, status[DOUBTFUL] > 0.0


@kernel
def _fetch_ahead(job: Alarm, block: Block) -> None:
    """With a reading or two for each of many sensors, the time goes into waiting for their rows."""
    for offset in range(job.status, job.patience, 2 * LANES):
        prefetch(block.upcoming + offset)
    if job.learns:
        prefetch(block.upcoming + job.centres)
        prefetch(block.upcoming + job.limits)
        prefetch(block.upcoming + job.following.frozen)
