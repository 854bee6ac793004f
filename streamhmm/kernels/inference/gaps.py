"""A gap of n steps: the nth power of the transitions, by O(log n) renormalised products."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import copy, fill, log, normalise, row_times_matrix
from streamhmm.kernels.inference.chain import Chain, Direction, Powers
from streamhmm.kernels.inference.wide import normalise_wide, to_logs, wide_row_times_matrix, widen
from streamhmm.kernels.runtime.language import (
    LANES,
    Floats,
    call,
    kernel,
    lane,
    load,
    rint,
    routine,
    splat,
    store,
)
from streamhmm.kernels.runtime.layout import buffer, padded

# A smoother meets each gap again at every reading of its lag, and a jittery clock repeats a few.
CACHED_POWERS, CACHE_BYTES = range(2, 9), 64 << 20
SHORT_WALK = 4
MOST_STEPS = 2.0**53  # the last whole number whose neighbour a float can hold


def new_powers(states: int, edges: int, wide: bool) -> Powers:
    width = padded(states)
    matrix_size = width * width * (2 if wide else 1)
    entry_size = 3 * matrix_size + padded(edges + 1)
    entries = min(max(CACHE_BYTES // (8 * entry_size), CACHED_POWERS[0]), CACHED_POWERS[-1])
    return Powers(
        find=find_power,
        leap=leap,
        longest_walk=max(SHORT_WALK, states**3 // edges),
        cache=buffer(entries, entry_size),
        entries=entries,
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
        wide_row_times_matrix(out, row, matrix, chain.width, chain.width)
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


@kernel
def _holds(chain: Chain, source: Floats, transitions: Floats, steps: int) -> bool:
    """An entry of the cache ends with the transitions and the steps that it was made from."""
    same = source[chain.edges] == steps
    for edge in range(chain.edges if same else 0):
        same &= source[edge] == transitions[edge]
    return same


@routine
def find_power(chain: Chain, transitions: Floats, steps: int) -> None:
    powers, width = chain.powers, chain.width
    stride = 2 * width if chain.wide else width
    size, known = width * stride, False
    for entry in range(powers.entries):
        powers.matrix = powers.cache + entry * powers.entry_size
        known = _holds(chain, powers.matrix + 3 * size, transitions, steps)
        if known:
            break
    if not known:
        powers.matrix = powers.cache + powers.oldest * powers.entry_size
        powers.oldest = (powers.oldest + 1) % powers.entries
    powers.transposed, powers.logs = powers.matrix + size, powers.matrix + 2 * size
    if known:
        return
    source = powers.matrix + 3 * size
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
