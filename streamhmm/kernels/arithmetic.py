"""exp and log on lanes, and the few row operations that the algorithms share.

A row is K floats padded to `width`, a multiple of LANES. A matrix is `width` such rows.
"""

import math

from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    ROUNDER,
    SPAN,
    Floats,
    Lanes,
    exponent,
    fma,
    kernel,
    lane,
    lane_max,
    lane_sum,
    load,
    load_span,
    mantissa,
    max_of_each,
    maximum,
    minimum,
    ramp,
    rint,
    splat,
    store,
    sum_of_each,
    times_power_of_two,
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


# exp(r) to 1e-15 for |r| <= ln 2 / 2: a Chebyshev fit, from the tenth power down to the second.
EXP_SERIES = (
    2.761380686153829e-07,
    2.762511557828763e-06,
    2.4801536388690766e-05,
    0.00019841208732536384,
    0.0013888888905881542,
    0.008333333353729397,
    0.04166666666665136,
    0.1666666666664829,
    0.5,
)


@kernel
def _exp_near_zero(r: Lanes, c: Floats | tuple[float, ...]) -> Lanes:
    p = fma(fma(fma(fma(r, c[0], c[1]), r, c[2]), r, c[3]), r, c[4])
    p = fma(fma(fma(fma(p, r, c[5]), r, c[6]), r, c[7]), r, c[8])
    return fma(fma(p, r, 1.0), r, 1.0)


@kernel
def split_exp(x: Lanes) -> tuple[Lanes, Lanes]:
    """(m, n) with exp(x) = m 2^n and m near 1, for any x below infinity."""
    n = rint(x * LOG2_E)
    rest = fma(n, -LN2_LOW, fma(n, -LN2_HIGH, x))
    # Beyond 2^52 the rest is rounding noise, and at minus infinity it is NaN.
    return _exp_near_zero(minimum(maximum(rest, -0.5), 0.5), EXP_SERIES), n


@kernel
def exp(x: Lanes) -> Lanes:
    """exp(x) for x up to 709. It is zero below -600, which keeps slow subnormals out."""
    return exp_with(x, EXP_SERIES)


@kernel
def exp_with(x: Lanes, series: Floats | tuple[float, ...]) -> Lanes:
    """`exp`, given EXP_SERIES. Read from memory, it leaves the registers to a span's four lanes."""
    rounded = fma(x, LOG2_E, ROUNDER)
    rest = fma(rounded - ROUNDER, -LN2, x)  # as exact as x itself
    return where(x > -600.0, times_power_of_two(_exp_near_zero(rest, series), rounded), 0.0)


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
def copy_row(target: Floats, source: Floats, states: int, width: int) -> None:
    """K floats. All but the last lanes are whole, which a constant width unrolls."""
    last = width - LANES
    for j in range(0, last, LANES):
        store(target + j, load(source + j))
    if states == width:
        store(target + last, load(source + last))
    else:
        for j in range(last, states):
            target[j] = source[j]


@kernel
def all_finite(values: Floats, count: int) -> bool:
    """0 x is zero for a finite x, and NaN for any other."""
    whole, sums, rest = count // (2 * LANES) * 2 * LANES, splat(0.0), 0.0
    for j in range(0, whole, 2 * LANES):
        sums += fma(load(values + j), 0.0, load(values + (j + LANES)) * 0.0)
    for j in range(whole, count):
        rest += values[j] * 0.0
    return lane_sum(sums) + rest == 0.0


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
def four_row_sums(rows: Floats, width: int) -> Lanes:
    a, b, c, d = _down_four_rows(rows, width)
    for j in range(LANES, width, LANES):
        e, f, g, h = _down_four_rows(rows + j, width)
        a, b, c, d = a + e, b + f, c + g, d + h
    return sum_of_each(a, b, c, d)


@kernel
def four_row_maxima(rows: Floats, width: int) -> Lanes:
    a, b, c, d = _down_four_rows(rows, width)
    for j in range(LANES, width, LANES):
        e, f, g, h = _down_four_rows(rows + j, width)
        a, b, c, d = maximum(e, a), maximum(f, b), maximum(g, c), maximum(h, d)
    return max_of_each(a, b, c, d)


@kernel
def _down_four_rows(at: Floats, width: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    return load(at), load(at + width), load(at + 2 * width), load(at + 3 * width)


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
def multiply_rows(target: Floats, left: Floats, right: Floats, width: int) -> None:
    whole = width // SPAN * SPAN
    for j in range(0, whole, SPAN):
        store(target + j, load_span(left + j) * load_span(right + j))
    for j in range(whole, width, LANES):
        store(target + j, load(left + j) * load(right + j))


@kernel
def lanes_times_matrix(row: Lanes, matrix: Floats) -> Lanes:
    """`row_times_matrix` for a row that fits a register, and so need not wait for memory."""
    low = fma(lane(row, 1), load(matrix + LANES), lane(row, 0) * load(matrix))
    high = fma(lane(row, 3), load(matrix + 3 * LANES), lane(row, 2) * load(matrix + 2 * LANES))
    return low + high


@kernel
def normalise(row: Floats, width: int) -> None:
    scale(row, row, 1.0 / (row_sum(row, width) + TINY), width)


@kernel
def row_times_matrix(out: Floats, row: Floats, matrix: Floats, width: int) -> None:
    """out = row matrix, with several sums in flight to hide the latency of each."""
    j = 0
    while j + SPAN <= width:
        at = matrix + j
        even, odd = row[0] * load_span(at), row[1] * load_span(at + width)
        for i in range(2, width, 2):
            even = fma(row[i], load_span(at + i * width), even)
            odd = fma(row[i + 1], load_span(at + (i + 1) * width), odd)
        store(out + j, even + odd)
        j += SPAN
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
