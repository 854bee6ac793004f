"""The fixed-lag smoother at two matrix products a reading, whatever the lag.

The smoothed row is a(t) B(t) B(t-1) ... B(t-L+1), with B as in reverse.py. Cut the readings into
stretches of h = L // 2. The window then covers the start of this stretch, all of the last one,
and the end of the one before. The first product grows by a factor each reading and becomes the
second. The products for the third are built during the stretch in between, one a reading, into
the places that their forerunners have just left: no reading pays for a whole window.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import copy, normalise, row_times_matrix
from streamhmm.kernels.block import Block
from streamhmm.kernels.inference.window import (
    LagWindow,
    remember,
    smoothed_row,
    transitions_at,
    version_in_force,
)
from streamhmm.kernels.runtime.language import (
    Floats,
    Routine,
    call,
    kernel,
    routine,
    routine_by_width,
)


class Sliding(LagWindow):
    reverse: Routine
    products: int  # (h + 2) matrices: this stretch's, the last one's, then the ends
    scratch: Floats  # two matrices, then two rows


@kernel
def _reversal(job: Sliding, block: Block, slot: int, out: Floats) -> None:
    kept, steps = block.sensor + (job.kept + slot * block.width), block.sensor[job.steps + slot]
    transitions = transitions_at(job, block, slot)
    call(job.reverse, job.chain, transitions, out, kept, int(steps), 0, block.states)


@kernel
def _product(out: Floats, left: Floats, right: Floats, states: int, width: int) -> None:
    for row in range(0, states * width, width):
        row_times_matrix(out + row, left + row, right, width)


@kernel
def _end(job: Sliding, block: Block, length: int, odd: bool) -> Floats:
    """The product of a stretch's last `length` factors. Odd and even ones fill opposite ways."""
    place = job.lag // 2 - length if odd else length - 1
    return block.sensor + (job.products + (2 + place) * block.width * block.width)


@kernel
def _grow_start(job: Sliding, block: Block, slot: int, into: int) -> None:
    """Multiply in the newest factor, which is number `into` of its stretch, from 1."""
    size = block.width * block.width
    start, factor, product = block.sensor + job.products, job.scratch, job.scratch + size
    _reversal(job, block, slot, factor)
    if into == 1:
        copy(start + size, start, size)
    else:
        _product(product, factor, start, block.states, block.width)
    copy(start, factor if into == 1 else product, size)


@kernel
def _grow_end(job: Sliding, block: Block, slot: int, into: int, odd: bool) -> None:
    """Extend the last stretch's end to `into` factors."""
    mirrored = slot - (2 * into - 1)
    end = _end(job, block, into, not odd)
    factor = end if into == 1 else job.scratch
    _reversal(job, block, mirrored if mirrored >= 0 else mirrored + job.lag, factor)
    if into > 1:
        _product(end, _end(job, block, into - 1, not odd), factor, block.states, block.width)


@routine_by_width
def smooth_sliding(job: Sliding, block: Block) -> None:
    lag, half, width = job.lag, job.lag // 2, block.width
    start, row = block.sensor + job.products, job.scratch + 2 * width * width
    version, slot = version_in_force(job, block), block.first % lag
    into, odd = block.first % half + 1, block.first // half % 2 == 1
    for t in range(block.size):
        remember(job, block, t, slot, version)
        _grow_start(job, block, slot, into)
        out, due = smoothed_row(block, t, lag)
        if due:
            row_times_matrix(row + width, block.filtered + t * width, start, width)
            row_times_matrix(row, row + width, start + width * width, width)
            result, rest = row, lag - half - into
            if rest:
                result = row + width
                row_times_matrix(result, row, _end(job, block, rest, odd), width)
            normalise(result, width)
            copy(out, result, block.states)
        _grow_end(job, block, slot, into, odd)
        slot = slot + 1 if slot + 1 < lag else 0
        into, odd = (into + 1, odd) if into < half else (1, not odd)


@routine
def rebuild_products(job: Sliding, block: Block, readings: int) -> None:
    """Redo this stretch and the last from the rings. What they no longer hold is not needed."""
    half = job.lag // 2
    for t in range(max(0, ((readings - 1) // half - 1) * half), readings):
        _grow_start(job, block, t % job.lag, t % half + 1)
        _grow_end(job, block, t % job.lag, t % half + 1, t // half % 2 == 1)
