"""A gap of n steps: the nth power of the transitions, by O(log n) renormalised products."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import copy, fill, log, normalise, row_times_matrix
from streamhmm.kernels.chain import Chain, Direction, Powers
from streamhmm.kernels.language import (
    LANES,
    Floats,
    call,
    lane,
    kernel,
    load,
    rint,
    routine,
    splat,
    store,
)
from streamhmm.kernels.layout import buffer, padded
from streamhmm.kernels.wide import normalise_wide, to_logs, wide_row_times_matrix, widen

CACHED_POWERS = 3  # a smoother meets each gap again at every reading of its lag
MOST_STEPS = 2.0**53  # the last whole number whose neighbour a float can hold


def new_powers(states: int, edges: int, wide: bool) -> Powers:
    width = padded(states)
    matrix_size = width * width * (2 if wide else 1)
    entry_size = 3 * matrix_size + padded(edges + 1)
    return Powers(
        find=find_power,
        leap=leap,
        longest_walk=max(4, states**3 // edges),
        cache=buffer(CACHED_POWERS, entry_size),
        entry_size=entry_size,
        scratch=buffer(4 * width),
    )


@kernel
def steps_between(earlier: float, time: float, interval: float) -> float:
    """max(1, round(elapsed / interval)); one step where either time is NaN."""
    steps = lane(rint(splat((time - earlier) / interval)), 0)
    return min(steps, MOST_STEPS) if steps > 1.0 else 1.0


@routine
def count_steps(steps: Floats, times: Floats, size: int, interval: Floats) -> None:
    for t in range(1, size):
        steps[t] = steps_between(times[t - 1], times[t], interval[0])


@kernel
def _row_times(chain: Chain, out: Floats, row: Floats, matrix: Floats) -> None:
    if chain.wide:
        wide_row_times_matrix(out, row, matrix, chain.width)
    else:
        row_times_matrix(out, row, matrix, chain.width)


@routine
def leap(
    chain: Chain, transitions: Floats, direction: Direction, out: Floats, row: Floats, steps: int
) -> None:
    powers = chain.powers
    if steps > powers.longest_walk:
        call(powers.find, chain, transitions, steps)
        forwards = direction.weights == chain.forwards.weights
        _row_times(chain, out, row, powers.matrix if forwards else powers.transposed)
        return
    for left in range(steps, 0, -1):
        target = out if left % 2 else powers.scratch  # in turn, ending in `out`
        call(chain.step, chain, transitions, direction, target, row)
        row = target


@routine
def find_power(chain: Chain, transitions: Floats, steps: int) -> None:
    powers, width = chain.powers, chain.width
    stride = 2 * width if chain.wide else width
    powers.matrix = powers.cache + steps % CACHED_POWERS * powers.entry_size
    powers.transposed = powers.matrix + width * stride
    powers.logs = powers.transposed + width * stride
    source = powers.logs + width * stride
    known = source[chain.edges] == steps
    for edge in range(chain.edges):
        known &= source[edge] == transitions[edge]
    if known:
        return
    copy(source, transitions, chain.edges)
    source[chain.edges] = steps
    _raise_to_power(chain, transitions, steps, stride)
    for i in range(width):
        row = powers.matrix + i * stride
        for half in range(0, stride, width):
            for j in range(width):
                powers.transposed[j * stride + half + i] = row[half + j]
        if chain.wide:
            to_logs(powers.logs + i * width, row, width)
        else:
            for j in range(0, width, LANES):
                store(powers.logs + (i * width + j), log(load(row + j)))


@kernel
def _raise_to_power(chain: Chain, transitions: Floats, steps: int, stride: int) -> None:
    """Square and multiply, from the highest bit of `steps` down."""
    powers, width = chain.powers, chain.width
    matrix, spare, plain = powers.matrix, powers.transposed, powers.scratch + 2 * width
    for i in range(width):
        fill(plain, 0.0, width)
        if i < chain.states:
            for edge in range(chain.row_starts[i], chain.row_starts[i + 1]):
                plain[chain.targets[edge]] = transitions[edge]
        if chain.wide:
            widen(matrix + i * stride, plain, width)
        else:
            copy(matrix + i * stride, plain, width)
    bit = 1
    while 2 * bit <= steps:
        bit *= 2
    while bit > 1:
        bit //= 2
        copy(spare, matrix, width * stride)
        for i in range(chain.states):
            row = matrix + i * stride
            _row_times(chain, plain if steps & bit else row, spare + i * stride, spare)
            if steps & bit:
                call(chain.step, chain, transitions, chain.forwards, row, plain)
            if chain.wide:
                normalise_wide(row, plain, width)
            else:
                normalise(row, width)
