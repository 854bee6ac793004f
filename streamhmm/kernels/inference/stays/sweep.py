"""The E-step with stays. It keeps rows of K, and replays the phases a block at a time."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import copy, copy_row, exp
from streamhmm.kernels.inference.backward import from_kept
from streamhmm.kernels.inference.stays.phases import (
    EXIT,
    INFLOW,
    LAST,
    SENT,
    Phases,
    divide,
    posterior,
    predict,
    set_rates,
    start_back,
    step_back,
)
from streamhmm.kernels.inference.sweep import Sweep, hand_on, take_steps
from streamhmm.kernels.runtime.language import LANES, Floats, kernel, lane, routine_by_width, splat


class PhasedSweep(Sweep):
    """Blocks start at multiples of the capacity. `backward` lends its rows, and counts by edge."""

    phases: Phases
    marks: Floats  # the phases before each block
    unmarked: int  # if not 0, they are still to be found, from those at this offset from `kept`
    trail: Floats  # (capacity + 1, size) scratch, like
    row: Floats  # (width,)
    log_ratios: Floats  # (T, K) or null: for a wide chain, log(posterior / filtered)


@routine_by_width
def sweep(job: PhasedSweep, parameters: Floats) -> None:
    backward, phases, chain = job.backward, job.phases, job.phases.chain
    width, capacity, posteriors = phases.width, backward.capacity, backward.posteriors
    transitions, blocks = parameters + chain.transitions, (job.size - 1) // capacity + 1
    job.block.parameters = parameters
    set_rates(phases, transitions)
    start_back(phases)
    if job.unmarked:
        copy(job.marks, job.kept + job.unmarked, phases.size)
    for turn in range(1 - blocks if job.unmarked else 0, blocks):  # out to the last, then back
        number = blocks - 1 - abs(turn)
        start, mark = number * capacity, job.marks + number * phases.size
        n = min(job.size - start, capacity)
        _replay(job, transitions, mark, start, n)
        if turn < 0:
            copy(mark + phases.size, job.trail + n * phases.size, phases.size)
            continue
        if turn == 0:
            from_kept(chain, posteriors, job.rows + n * width)
        copy(posteriors + n * width, posteriors, width)
        for t in range(n - 1, -1, -1):
            step_back(phases, transitions, backward.ratios + t * width, job.block.steps[t])
            before = job.trail + t * phases.size
            posterior(phases, posteriors + t * width, job.rows + t * width, before)
            if job.log_ratios and start + t > 0:
                out = job.log_ratios + (start + t - 1) * chain.states
                copy(out, phases.work + INFLOW * width, chain.states)
            if backward.counts and backward.counted[t] != 0:
                _count(job, transitions, t)
        hand_on(job, start, n)


@kernel
def _replay(job: PhasedSweep, transitions: Floats, mark: Floats, start: int, n: int) -> None:
    """Fill the block's steps, rows, phases and ratios."""
    phases, width, size = job.phases, job.phases.width, job.phases.size
    take_steps(job, start, start + n)
    last = job.kept + (start + n - 1) * job.stride
    copy_row(job.rows + n * width, last, phases.chain.states, width)
    copy(job.trail, mark, size)
    for t in range(n):
        before, row = job.trail + t * size, job.rows + t * width
        copy(job.row, row, width)
        predict(phases, transitions, job.row, before + size, before, job.block.steps[t])
        divide(phases, job.backward.ratios + t * width, row + width, job.row)


@kernel
def _count(job: PhasedSweep, transitions: Floats, t: int) -> None:
    """The step just taken back. Whatever did not leave a state counts for its edge to itself."""
    phases, chain, width = job.phases, job.phases.chain, job.phases.width
    arriving, row = phases.work + SENT * width, job.rows + t * width
    for i in range(chain.states):
        last = job.trail[t * phases.size + i // LANES * LANES * (phases.depth + 1) + i + LAST]
        leaving = last * phases.work[EXIT * width + i] * (1.0 if chain.wide else row[i])
        stayed, own = job.backward.posteriors[t * width + i], -1
        for edge in range(chain.row_starts[i], chain.row_starts[i + 1]):
            j = chain.targets[edge]
            if j == i:
                own = edge
                continue
            onward = (
                lane(exp(splat(min(row[i] + arriving[j], 700.0))), 0) if chain.wide else arriving[j]
            )
            use = min(leaving * transitions[edge] * onward, 1.0)
            job.backward.counts[edge] += use
            stayed -= use
        if own >= 0:
            job.backward.counts[own] += max(stayed, 0.0)
