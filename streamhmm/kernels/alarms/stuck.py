"""A value that has not changed for `stuck` times as long as it ever lasted in that state.

A model's own samples never repeat, so with a typed model an exact zero may be rest. It lasts as
long as it likes until the channel has shown LIVELY other values in a state that zero belongs to.
"""

from __future__ import annotations

from streamhmm.kernels.alarms.findings import STUCK
from streamhmm.kernels.alarms.stage import Alarm, centres_of
from streamhmm.kernels.alarms.tuning import REVIEW
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import (
    LANES,
    Floats,
    Lanes,
    absolute,
    any_lane,
    kernel,
    load,
    maximum,
    store,
    where,
)

LIVELY = 100.0


@kernel
def longest_run(job: Alarm, row: Floats) -> Lanes:
    return load(row + job.patience) * (job.tuning.stuck / job.sensitivity)


@kernel
def count_repeats(job: Alarm, row: Floats, cell: int, value: Lanes) -> bool:
    """Whether a value has lasted too long. A missing one changes nothing."""
    last, repeats = load(row + job.last), load(row + job.repeats)
    step = where(absolute(value - last) <= 0.0, load(job.run_steps + cell), 0.0)
    store(row + job.last, where(absolute(value) >= 0.0, value, last))
    if not any_lane(repeats + step > 0.0):
        return False
    changed, longest = absolute(value - last) > 0.0, longest_run(job, row)
    healthy = where(changed, where(repeats > longest, 0.0, repeats), 0.0)
    store(row + job.patience, maximum(healthy, load(row + job.patience)))
    if job.sampled:
        resting = where(load(row + job.experience) < LIVELY, absolute(value), 1.0) <= 0.0
        step = where(resting, 0.0, step)
    repeats = where(changed, 0.0, repeats + step)
    store(row + job.repeats, repeats)
    return any_lane(repeats > longest)


@kernel
def count_lively(job: Alarm, block: Block, state: int) -> None:
    for j in range(0, job.width, LANES):
        lively = block.sensor + (job.experience + j)
        zero = absolute(load(centres_of(job, block, state) + j)) * load(job.inverses + j)
        seen = where(absolute(load(job.values + j)) > 0.0, float(REVIEW), 0.0)
        store(lively, load(lively) + where(zero < job.tuning.clip, seen, 0.0))


@kernel
def stuck_verdict(job: Alarm, row: Floats) -> Lanes:
    return where(load(row + job.repeats) > longest_run(job, row), float(STUCK), 0.0)
