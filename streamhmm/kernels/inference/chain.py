"""The hidden chain as the kernels see it, and its one step.

A chain is *dense* when every transition is well above zero: then normalised floats are exact,
since each step refills every state. Any other is *wide*: it uses wide numbers and visits only
the non-zero transitions, its *edges*.

`transitions`, wherever a kernel takes it, is one stretch of the parameters: each edge's
probability in row order, a zero, the revision, then the forms that `prepare_chain` derives.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import log, row_max, row_times_matrix, split
from streamhmm.kernels.inference.wide import store_sum, store_wide
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    Floats,
    Ints,
    Routine,
    Struct,
    any_lane,
    call,
    fma,
    gather,
    kernel,
    load,
    maximum,
    minimum,
    power_of_two,
    ramp,
    routine,
    splat,
    store,
    where,
)

REFILLED = 1e-60  # of the likeliest state's prediction


class Direction(Struct):
    """The transitions arranged in slots for a product, A forwards or its transpose backwards.

    Dense: the padded matrix. Wide: for each LANES states, slices that hold one edge of each.
    """

    weights: int  # offset in `transitions`: a float a slot, or a wide row of them
    slots: int
    edges: Ints  # (slots,) the edge in each slot; the zero, for an empty one
    starts: Ints  # wide: (width / LANES + 1,) where each LANES states' slots start
    others: Ints  # wide: (slots,) the state at the edge's other end


class Powers(Struct):
    """Recent powers of the transitions, for gaps."""

    find: Routine  # (chain, transitions, steps): point the three fields below at that power
    matrix: Floats  # plain or wide, as the chain is
    transposed: Floats
    logs: Floats
    leap: Routine  # (chain, transitions, direction, out, row, steps)
    longest_walk: int  # a shorter gap is cheaper step by step
    cache: Floats
    entries: int
    entry_size: int
    oldest: int
    scratch: Floats


class Chain(Struct):
    states: int
    width: int
    wide: int
    initial: Floats  # (width,)
    edges: int
    row_starts: Ints  # (K + 1,) where each state's outgoing edges start
    targets: Ints  # (edges,)
    transitions: int  # offset in the parameters
    size: int  # of `transitions`
    logs: int  # offset in `transitions`: of the padded matrix if dense, else of each edge
    forwards: Direction
    backwards: Direction
    plain_forwards: Direction  # as a dense chain has them; null if wide and far from full
    plain_backwards: Direction
    matrix_logs: int  # with those: the offset of the padded matrix's logs
    step: Routine  # (chain, transitions, direction, out, row)
    powers: Powers  # null where there are no gaps


@routine
def prepare_chain(chain: Chain, transitions: Floats) -> None:
    for direction in (chain.forwards, chain.backwards):
        for slot in range(0, direction.slots if chain.wide else 0, LANES):
            number = split(gather(transitions, direction.edges + slot))
            store_wide(transitions + (direction.weights + slot), direction.slots, number)
    for j in range(0, chain.edges + 1 if chain.wide else 0, LANES):
        store(transitions + (chain.logs + j), log(load(transitions + j)))
    if chain.plain_forwards:
        for direction in (chain.plain_forwards, chain.plain_backwards):
            for slot in range(0, direction.slots, LANES):
                weights = gather(transitions, direction.edges + slot)
                store(transitions + (direction.weights + slot), weights)
        matrix = transitions + chain.plain_forwards.weights
        for j in range(0, chain.plain_forwards.slots, LANES):
            store(transitions + (chain.matrix_logs + j), log(load(matrix + j)))


@kernel
def is_refilled(chain: Chain, predicted: Floats) -> bool:
    """Whether every state has so much that whatever underflowed on the way cannot matter."""
    last = chain.width - LANES
    least = where(ramp(last) < chain.states, load(predicted + last), INFINITY)
    for j in range(0, last, LANES):
        least = minimum(load(predicted + j), least)
    return not any_lane(least <= row_max(predicted, chain.width) * REFILLED)


@routine
def step_dense(
    chain: Chain, transitions: Floats, direction: Direction, out: Floats, row: Floats
) -> None:
    row_times_matrix(out, row, transitions + direction.weights, chain.width)


@routine
def step_wide(
    chain: Chain, transitions: Floats, direction: Direction, out: Floats, row: Floats
) -> None:
    """out[j] = sum of row[i] A[i, j] over j's edges, each sum relative to its largest term."""
    width, others = chain.width, direction.others
    mantissas = transitions + direction.weights
    exponents = mantissas + direction.slots
    for j in range(0, width, LANES):
        first, end = direction.starts[j // LANES], direction.starts[j // LANES + 1]
        top, total = splat(-INFINITY), splat(0.0)
        for slot in range(first, end, LANES):
            top = maximum(gather(row + width, others + slot) + load(exponents + slot), top)
        for slot in range(first, end, LANES):
            shift = gather(row + width, others + slot) + load(exponents + slot) - top
            term = gather(row, others + slot) * load(mantissas + slot)
            total = fma(term, power_of_two(shift), total)
        store_sum(out + j, width, total, top)


@kernel
def advance_dense(
    chain: Chain, transitions: Floats, direction: Direction, out: Floats, row: Floats, steps: float
) -> None:
    """out = row A^steps, or with the transpose."""
    if steps > 1:
        call(chain.powers.leap, chain, transitions, direction, out, row, int(steps))
    else:
        row_times_matrix(out, row, transitions + direction.weights, chain.width)


@kernel
def advance_wide(
    chain: Chain, transitions: Floats, direction: Direction, out: Floats, row: Floats, steps: float
) -> None:
    if steps > 1:
        call(chain.powers.leap, chain, transitions, direction, out, row, int(steps))
    else:
        call(chain.step, chain, transitions, direction, out, row)
