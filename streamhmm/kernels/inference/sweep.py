"""The E-step: one backward pass over stored filtered distributions, a block at a time."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import copy, copy_row
from streamhmm.kernels.block import Block, block_capacity
from streamhmm.kernels.inference.backward import Backward, from_kept, new_backward
from streamhmm.kernels.inference.chain import Chain
from streamhmm.kernels.runtime.language import INFINITY, Floats, Struct, call, routine_by_width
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
    rows: Floats  # (capacity, width) scratch


def new_sweep(chain: Chain, channels: int) -> Sweep:
    width = chain.get("width")
    capacity = block_capacity(width)
    backward = new_backward(chain, capacity)
    backward.set(counted=buffer(capacity))
    rows = buffer(capacity, width)
    rows[:] = -INFINITY if chain.get("wide") else 0.0
    block = Block(
        states=chain.get("states"), width=width, channels=channels, steps=buffer(capacity)
    )
    return Sweep(backward=backward, block=block, rows=rows)


@routine_by_width
def sweep(job: Sweep, parameters: Floats) -> None:
    backward, block, chain = job.backward, job.block, job.backward.chain
    states, width, posteriors = chain.states, chain.width, backward.posteriors
    block.parameters = parameters
    copy(job.rows, job.kept + (job.size - 1) * job.stride, states)
    from_kept(chain, posteriors, job.rows)
    end = job.size
    while end > 0:
        start = max(0, end - backward.capacity)
        n = end - start
        for t in range(start, end):
            steps = job.steps[t] if job.steps else min(t, 1)
            block.steps[t - start] = steps
            counted = 1.0 if steps == 1 else 0.0
            if job.trusted:
                counted *= job.trusted[t - 1] * job.trusted[t]
            backward.counted[t - start] = counted
            if t > 0 or steps > 0:
                copy_row(
                    job.rows + (t - start) * width, job.kept + (t - 1) * job.stride, states, width
                )
        copy(posteriors + n * width, posteriors, width)
        call(backward.run, backward, parameters + chain.transitions, job.rows, block.steps, n)
        if job.posteriors:
            for t in range(n):
                out = job.posteriors + (start + t) * states
                copy_row(out, posteriors + (t + 1) * width, states, width)
        if job.part:
            block.size = n
            block.values = job.values + start * block.channels
            block.previous = block.values + -block.channels
            call(job.part.tally, job.part, block, posteriors + width)
        end = start
