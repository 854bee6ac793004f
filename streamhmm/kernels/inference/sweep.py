"""The E-step: one backward pass over stored filtered distributions, a block at a time."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import copy, copy_rows, fill
from streamhmm.kernels.block import Block, block_capacity
from streamhmm.kernels.inference.backward import Backward, from_kept, new_backward
from streamhmm.kernels.inference.chain import Chain
from streamhmm.kernels.runtime.language import (
    INFINITY,
    Floats,
    Struct,
    call,
    kernel,
    routine_by_width,
)
from streamhmm.kernels.runtime.layout import buffer
from streamhmm.kernels.scores.part import Part


class Sweep(Struct):
    """With steps[0] above zero, row -1 of `kept`, `values` and `trusted` must exist."""

    backward: Backward
    part: Part  # tallies into block.statistics, unless null
    block: Block
    size: int  # T
    kept: Floats  # (T, stride)
    stride: int
    posteriors: Floats  # (T, K); may be `kept`, or null
    values: Floats  # (T, D)
    steps: Floats  # (T,), or null for 0, 1, 1, ...
    trusted: Floats  # (T,) a step counts if both its ends are 1; null to count all
    rows: Floats  # (capacity + 1, width) scratch


def new_sweep(chain: Chain, channels: int, kind: type[Sweep] = Sweep) -> Sweep:
    width = chain.get("width")
    capacity = block_capacity(width)
    backward = new_backward(chain, capacity)
    backward.set(counted=buffer(capacity))
    rows = buffer(capacity + 1, width)
    rows[:] = -INFINITY if chain.get("wide") else 0.0
    block = Block(
        states=chain.get("states"), width=width, channels=channels, steps=buffer(capacity)
    )
    return kind(backward=backward, block=block, rows=rows)


@routine_by_width
def sweep(job: Sweep, parameters: Floats) -> None:
    backward, block, chain = job.backward, job.block, job.backward.chain
    width, posteriors = chain.width, backward.posteriors
    block.parameters = parameters
    copy(job.rows, job.kept + (job.size - 1) * job.stride, chain.states)
    from_kept(chain, posteriors, job.rows)
    end = job.size
    while end > 0:
        start = max(0, end - backward.capacity)
        n = end - start
        take_steps(job, start, end)
        backward.upcoming = job.kept + max(0, start - backward.capacity) * job.stride
        copy(posteriors + n * width, posteriors, width)
        call(backward.run, backward, parameters + chain.transitions, job.rows, block.steps, n)
        hand_on(job, start, n)
        end = start


@kernel
def take_steps(job: Sweep, start: int, end: int) -> None:
    """For each of these readings: its steps, whether they count, and the row before."""
    states, width = job.backward.chain.states, job.backward.chain.width
    steps, n = job.block.steps, end - start
    if job.steps:
        copy(steps, job.steps + start, n)
    else:
        fill(steps, 1.0, job.backward.capacity)
        steps[0] = min(start, 1)
    for t in range(n if job.backward.counts or job.part else 0):
        counted = 1.0 if steps[t] == 1 else 0.0
        if job.trusted:
            counted *= job.trusted[start + t - 1] * job.trusted[start + t]
        job.backward.counted[t] = counted
    first = 0 if start > 0 or steps[0] > 0 else 1
    kept = job.kept + (start + first - 1) * job.stride
    copy_rows(job.rows + first * width, width, kept, job.stride, n - first, states, width)


@kernel
def hand_on(job: Sweep, start: int, n: int) -> None:
    """The posteriors of n readings, to the result and to the emission's tally."""
    block, states, width = job.block, job.backward.chain.states, job.backward.chain.width
    posteriors = job.backward.posteriors + width
    if job.posteriors:
        copy_rows(job.posteriors + start * states, states, posteriors, width, n, states, width)
    if job.part:
        block.size = n
        block.values = job.values + start * block.channels
        block.previous = block.values + -block.channels
        call(job.part.tally, job.part, block, posteriors)
