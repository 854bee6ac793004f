"""exp and log on lanes, and the few row operations that the algorithms share.

A row is K floats padded to `width`, a multiple of LANES. A matrix is `width` such rows.
"""

import math

from streamhmm.kernels.language import (
    INFINITY,
    LANES,
    Floats,
    Lanes,
    exponent,
    fma,
    kernel,
    lane_max,
    lane_sum,
    load,
    mantissa,
    maximum,
    minimum,
    power_of_two,
    ramp,
    rint,
    splat,
    store,
    where,
)

LN2 = math.log(2)
LOG2_E = 1 / LN2
SQRT2 = math.sqrt(2)
# ln 2 in two parts, the first short enough that a whole multiple of it is exact.
LN2_HIGH = float.fromhex("0x1.62e42feep-1")
LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
TINY = 1e-300  # stands in for a divisor of zero where the dividend is zero too
TWO_TO_64 = 2.0**64  # lifts any subnormal number into the normal range


@kernel
def exp_near_zero(r: Lanes) -> Lanes:
    """Taylor's series for |r| <= ln 2 / 2, to 2e-16; in pairs, to shorten the dependency chain."""
    r2 = r * r
    r4 = r2 * r2
    low = fma(fma(r, 1 / 6, 1 / 2), r2, r + 1.0)
    middle = fma(fma(r, 1 / 5040, 1 / 720), r2, fma(r, 1 / 120, 1 / 24))
    high = fma(fma(r, 1 / 39916800, 1 / 3628800), r2, fma(r, 1 / 362880, 1 / 40320))
    return fma(fma(fma(r4, 1 / 479001600, high), r4, middle), r4, low)


@kernel
def split_exp(x: Lanes) -> tuple[Lanes, Lanes]:
    """(m, n) with exp(x) = m 2^n and m near 1, for any x below infinity."""
    n = rint(x * LOG2_E)
    rest = fma(n, -LN2_LOW, fma(n, -LN2_HIGH, x))
    # Beyond 2^52 the rest is rounding noise, and at minus infinity it is NaN.
    return exp_near_zero(minimum(maximum(rest, -0.5), 0.5)), n


@kernel
def exp(x: Lanes) -> Lanes:
    """exp(x) for x up to 709. It is zero below -600, which keeps slow subnormals out."""
    n = rint(x * LOG2_E)
    rest = fma(n, -LN2_LOW, fma(n, -LN2_HIGH, x))
    return where(x > -600.0, exp_near_zero(rest) * power_of_two(n), 0.0)


@kernel
def split(x: Lanes) -> tuple[Lanes, Lanes]:
    """(m, n) with x = m 2^n and m in [1, 2); n is minus infinity for zero."""
    small = x < 1.0
    lifted = where(small, x * TWO_TO_64, x)
    n = exponent(lifted) - where(small, 64.0, 0.0)
    return mantissa(lifted), where(x > 0.0, n, -INFINITY)


@kernel
def log(x: Lanes) -> Lanes:
    """log(x) for finite x >= 0, as 2 atanh((m - 1) / (m + 1)) of a mantissa m near 1."""
    m, n = split(x)
    high = m > SQRT2
    m = where(high, m * 0.5, m)
    s = (m - 1.0) / (m + 1.0)
    s2 = s * s
    s4 = s2 * s2
    odd = fma(fma(fma(fma(s4, 2 / 19, 2 / 15), s4, 2 / 11), s4, 2 / 7), s4, 2 / 3)
    even = fma(fma(fma(fma(s4, 2 / 17, 2 / 13), s4, 2 / 9), s4, 2 / 5), s4, 2.0)
    return fma(where(high, n + 1.0, n), LN2, s * fma(odd, s2, even))


@kernel
def fill(row: Floats, value: float, width: int) -> None:
    for j in range(0, width, LANES):
        store(row + j, splat(value))


@kernel
def copy(target: Floats, source: Floats, count: int) -> None:
    """Copy exactly `count` floats, which need not fill whole lanes."""
    j = 0
    while j + LANES <= count:
        store(target + j, load(source + j))
        j += LANES
    while j < count:
        target[j] = source[j]
        j += 1


@kernel
def all_finite(values: Floats, count: int) -> bool:
    """x - x is zero for a finite x, and NaN for any other."""
    j, lanes, rest = 0, splat(0.0), 0.0
    while j + LANES <= count:
        lanes += load(values + j) - load(values + j)
        j += LANES
    while j < count:
        rest += values[j] - values[j]
        j += 1
    return lane_sum(lanes) + rest == 0.0


@kernel
def row_sum(row: Floats, width: int) -> float:
    total = load(row)
    for j in range(LANES, width, LANES):
        total += load(row + j)
    return lane_sum(total)


@kernel
def row_max(row: Floats, width: int) -> float:
    best = load(row)
    for j in range(LANES, width, LANES):
        best = maximum(load(row + j), best)
    return lane_max(best)


@kernel
def row_argmax(row: Floats, width: int) -> int:
    """The first index of the largest value, found without a branch to mispredict."""
    best, index = load(row), ramp(0)
    for j in range(LANES, width, LANES):
        index = where(load(row + j) > best, ramp(j), index)
        best = maximum(load(row + j), best)
    return -int(lane_max(where(best >= lane_max(best), -index, -INFINITY)))


@kernel
def scale(target: Floats, source: Floats, factor: float, width: int) -> None:
    for j in range(0, width, LANES):
        store(target + j, load(source + j) * factor)


@kernel
def normalise(row: Floats, width: int) -> None:
    scale(row, row, 1.0 / (row_sum(row, width) + TINY), width)


@kernel
def row_times_matrix(out: Floats, row: Floats, matrix: Floats, width: int) -> None:
    """out = row matrix, with several sums in flight to hide the latency of each."""
    j = 0
    while j + 4 * LANES <= width:
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
        for i in range(0, width, 2):
            x, at = splat(row[i]), matrix + (i * width + j)
            a0, a1 = fma(x, load(at), a0), fma(x, load(at + LANES), a1)
            a2, a3 = fma(x, load(at + 2 * LANES), a2), fma(x, load(at + 3 * LANES), a3)
            x, at = splat(row[i + 1]), at + width
            b0, b1 = fma(x, load(at), b0), fma(x, load(at + LANES), b1)
            b2, b3 = fma(x, load(at + 2 * LANES), b2), fma(x, load(at + 3 * LANES), b3)
        store(out + j, a0 + b0)
        store(out + (j + LANES), a1 + b1)
        store(out + (j + 2 * LANES), a2 + b2)
        store(out + (j + 3 * LANES), a3 + b3)
        j += 4 * LANES
    while j < width:
        at = matrix + j
        a0 = fma(row[1], load(at + width), row[0] * load(at))
        a1 = fma(row[3], load(at + 3 * width), row[2] * load(at + 2 * width))
        for i in range(4, width, 4):
            at = matrix + (i * width + j)
            a0 += fma(row[i + 1], load(at + width), row[i] * load(at))
            a1 += fma(row[i + 3], load(at + 3 * width), row[i + 2] * load(at + 2 * width))
        store(out + j, a0 + a1)
        j += LANES
