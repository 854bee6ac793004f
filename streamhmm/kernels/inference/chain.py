"""The hidden chain as the kernels see it, and its one step.

A chain is *dense* when every transition is well above zero: then normalised floats are exact,
since each step refills every state. Any other is *wide*: it uses wide numbers and visits only
the non-zero transitions, its *edges*.

`transitions`, wherever a kernel takes it, is one stretch of the parameters: each edge's
probability in row order, a zero, the revision, then the forms that `prepare_chain` derives.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import log, row_times_matrix, split
from streamhmm.kernels.inference.wide import store_sum, store_wide
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    Floats,
    Ints,
    Routine,
    Struct,
    call,
    fma,
    gather,
    kernel,
    load,
    maximum,
    power_of_two,
    routine,
    splat,
    store,
)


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
    step: Routine  # (chain, transitions, direction, out, row)
    powers: Powers  # null where there are no gaps


@routine
def prepare_chain(chain: Chain, transitions: Floats) -> None:
    for direction in (chain.forwards, chain.backwards):
        for slot in range(0, direction.slots, LANES):
            at = transitions + (direction.weights + slot)
            weights = gather(transitions, direction.edges + slot)
            if chain.wide:
                store_wide(at, direction.slots, split(weights))
            else:
                store(at, weights)
    source = transitions if chain.wide else transitions + chain.forwards.weights
    for j in range(0, chain.edges + 1 if chain.wide else chain.forwards.slots, LANES):
        store(transitions + (chain.logs + j), log(load(source + j)))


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
