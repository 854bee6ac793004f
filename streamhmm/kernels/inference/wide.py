"""Probabilities of any smallness, for models whose zeros let a state underflow and return.

A wide number is m 2^e, with e a whole number kept in a float of its own and minus infinity for
zero. Unlike a logarithm it keeps sixteen digits however small it gets, and sums need no exp.
A wide row is `width` mantissas, then `width` exponents; a wide matrix is `width` such rows.
"""

from streamhmm.kernels.arithmetic import LN2, TINY, log, row_max, scale, split, split_exp
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    Floats,
    Lanes,
    fma,
    kernel,
    lane_sum,
    load,
    maximum,
    power_of_two,
    splat,
    store,
)


@kernel
def store_wide(at: Floats, width: int, number: tuple[Lanes, Lanes]) -> None:
    store(at, number[0])
    store(at + width, number[1])


@kernel
def widen(out: Floats, probabilities: Floats, width: int) -> None:
    for j in range(0, width, LANES):
        store_wide(out + j, width, split(load(probabilities + j)))


@kernel
def widen_logs(out: Floats, logs: Floats, width: int) -> None:
    for j in range(0, width, LANES):
        store_wide(out + j, width, split_exp(load(logs + j)))


@kernel
def to_logs(out: Floats, row: Floats, width: int) -> None:
    for j in range(0, width, LANES):
        store(out + j, fma(load(row + (width + j)), LN2, log(load(row + j))))


@kernel
def multiply(row: Floats, other: Floats, width: int) -> None:
    for j in range(0, width, LANES):
        store(row + j, load(row + j) * load(other + j))
        store(row + (width + j), load(row + (width + j)) + load(other + (width + j)))


@kernel
def normalise_wide(row: Floats, probabilities: Floats, width: int) -> tuple[float, float]:
    """Make a row sum to 1 and write it as plain floats too. Returns the sum that it had."""
    top = row_max(row + width, width)
    sums = splat(0.0)
    for j in range(0, width, LANES):
        lowered = maximum(load(row + (width + j)) - top, -INFINITY)
        plain = load(row + j) * power_of_two(lowered)
        store(row + (width + j), lowered)
        store(probabilities + j, plain)
        sums += plain
    total = lane_sum(sums)
    inverse = 1.0 / (total + TINY)
    scale(row, row, inverse, width)
    scale(probabilities, probabilities, inverse, width)
    return total, top


@kernel
def store_sum(at: Floats, width: int, total: Lanes, top: Lanes) -> None:
    """Store total 2^top with its mantissa back in [1, 2)."""
    m, e = split(total)
    store_wide(at, width, (m, e + top))


@kernel
def wide_row_times_matrix(out: Floats, row: Floats, matrix: Floats, depth: int, width: int) -> None:
    """The row is `depth` long. Each sum is relative to its largest term; zeros cost nothing."""
    tops = out + width
    for j in range(0, width, LANES):
        store_wide(out + j, width, (splat(0.0), splat(-INFINITY)))
    for i in range(depth):
        if row[depth + i] > -INFINITY:
            exponents = matrix + (2 * i + 1) * width
            for j in range(0, width, LANES):
                store(tops + j, maximum(load(exponents + j) + row[depth + i], load(tops + j)))
    for i in range(depth):
        if row[depth + i] > -INFINITY:
            at = matrix + 2 * i * width
            for j in range(0, width, LANES):
                weight = power_of_two(load(at + (width + j)) + row[depth + i] - load(tops + j))
                store(out + j, fma(load(at + j) * row[i], weight, load(out + j)))
    for j in range(0, width, LANES):
        store_sum(out + j, width, load(out + j), load(tops + j))
