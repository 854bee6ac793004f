"""The fixed-lag smoother at two matrix products a reading, whatever the lag.

The smoothed row is a(t) B(t) B(t-1) ... B(t-L+1), with B as in reverse.py. Cut the readings into
stretches of h = L // 2. The window then covers the start of this stretch, all of the last one,
and the end of the one before. The first product grows by a factor each reading and becomes the
second. The products for the third are built during the stretch in between, one a reading, into
the places that their forerunners have just left: no reading pays for a whole window.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import (
    copy,
    invert,
    multiply_rows,
    row_times_matrix,
    rows_times_matrix,
    scale,
)
from streamhmm.kernels.block import Block
from streamhmm.kernels.inference.window import (
    LagWindow,
    remember,
    transitions_at,
    version_in_force,
    write_smoothed,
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
    scratch: Floats  # three matrices (the next two factors and a product), then two rows


@kernel
def _reversal(job: Sliding, block: Block, slot: int, out: Floats) -> None:
    kept, steps = block.sensor + (job.kept + slot * block.width), block.sensor[job.steps + slot]
    transitions = transitions_at(job, block, slot)
    chain, width = job.chain, block.width
    if chain.wide or steps > 1:
        call(job.reverse, chain, transitions, out, kept, int(steps), 0, block.states)
        return
    inverse, columns = job.scratch + 3 * width * width, transitions + chain.backwards.weights
    row_times_matrix(inverse, kept, transitions + chain.forwards.weights, width)  # all rows' sums
    invert(inverse, width)
    for j in range(width):
        multiply_rows(out + j * width, kept, columns + j * width, width)
        scale(out + j * width, out + j * width, inverse[j], width)


@kernel
def _end(job: Sliding, block: Block, length: int, odd: bool) -> Floats:
    """The product of a stretch's last `length` factors. Odd and even ones fill opposite ways."""
    place = job.lag // 2 - length if odd else length - 1
    return block.sensor + (job.products + (2 + place) * block.width * block.width)


@kernel
def _find_factors(job: Sliding, block: Block, slot: int, into: int) -> None:
    """The newest, which is number `into` of its stretch, and its mirror image in the last one."""
    mirrored = slot - (2 * into - 1)
    _reversal(job, block, slot, job.scratch)
    second = job.scratch + block.width * block.width
    _reversal(job, block, mirrored if mirrored >= 0 else mirrored + job.lag, second)


@kernel
def _copy_matrix(target: Floats, source: Floats, width: int) -> None:
    for row in range(0, width * width, width):  # a wider load would wait for the stores before it
        copy(target + row, source + row, width)


@kernel
def _grow_start(job: Sliding, block: Block, into: int) -> None:
    width, size = block.width, block.width * block.width
    start, factor, product = block.sensor + job.products, job.scratch, job.scratch + 2 * size
    if into == 1:
        _copy_matrix(start + size, start, width)
        _copy_matrix(start, factor, width)
    else:
        rows_times_matrix(product, factor, start, width, width)
        _copy_matrix(start, product, width)


@kernel
def _grow_end(job: Sliding, block: Block, into: int, odd: bool) -> None:
    """Extend the last stretch's end to `into` factors."""
    width = block.width
    end, factor = _end(job, block, into, not odd), job.scratch + width * width
    if into == 1:
        _copy_matrix(end, factor, width)
    else:
        rows_times_matrix(end, _end(job, block, into - 1, not odd), factor, width, width)


@routine_by_width
def smooth_sliding(job: Sliding, block: Block) -> None:
    lag, half, width = job.lag, job.lag // 2, block.width
    start, row = block.sensor + job.products, job.scratch + 3 * width * width
    version, slot = version_in_force(job, block), block.first % lag
    into, odd = block.first % half + 1, block.first // half % 2 == 1
    for t in range(block.size):
        remember(job, block, t, slot, version)
        _find_factors(job, block, slot, into)
        _grow_start(job, block, into)
        if block.first + t >= lag:
            out, rest = job.backward.posteriors + t * width, lag - half - into
            row_times_matrix(row + width, block.filtered + t * width, start, width)
            row_times_matrix(row if rest else out, row + width, start + width * width, width)
            if rest:
                row_times_matrix(out, row, _end(job, block, rest, odd), width)
        _grow_end(job, block, into, odd)
        slot = slot + 1 if slot + 1 < lag else 0
        into, odd = (into + 1, odd) if into < half else (1, not odd)
    write_smoothed(job, block)


@routine
def rebuild_products(job: Sliding, block: Block, readings: int) -> None:
    """Redo this stretch and the last from the rings. What they no longer hold is not needed."""
    half = job.lag // 2
    for t in range(max(0, ((readings - 1) // half - 1) * half), readings):
        _find_factors(job, block, t % job.lag, t % half + 1)
        _grow_start(job, block, t % half + 1)
        _grow_end(job, block, t % half + 1, t // half % 2 == 1)
