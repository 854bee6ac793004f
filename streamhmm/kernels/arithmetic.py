"""exp and log on lanes, and the few row operations that the algorithms share.

A row is K floats padded to `width`, a multiple of LANES. A matrix is `width` such rows.
"""

import math
from collections.abc import Callable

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

Load = Callable[[Floats], Lanes]  # `load` or `load_span`, for a kernel that serves both
Four = tuple[Lanes, Lanes, Lanes, Lanes]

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
    """The small terms are summed in pairs, so that few steps wait for each other."""
    r2 = r * r
    r4 = r2 * r2
    high = fma(r4, c[0], fma(fma(r, c[1], c[2]), r2, fma(r, c[3], c[4])))
    low = fma(fma(r, c[5], c[6]), r2, fma(r, c[7], c[8]))
    return fma(fma(fma(high, r4, low), r, 1.0), r, 1.0)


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
def spread(value: float, like: Lanes) -> Lanes:
    """The value in as many lanes as `like` has."""
    return where(like > INFINITY, like, value)


@kernel
def fill(row: Floats, value: float, width: int) -> None:
    whole = width // SPAN * SPAN
    for j in range(0, whole, SPAN):
        store(row + j, spread(value, load_span(row + j)))
    for j in range(whole, width, LANES):
        store(row + j, splat(value))


@kernel
def copy(target: Floats, source: Floats, count: int) -> None:
    """Copy exactly `count` floats, which need not fill whole lanes."""
    j = 0
    while j + SPAN <= count:
        store(target + j, load_span(source + j))
        j += SPAN
    while j + LANES <= count:
        store(target + j, load(source + j))
        j += LANES
    while j < count:
        target[j] = source[j]
        j += 1


@kernel
def copy_row(target: Floats, source: Floats, states: int, width: int) -> None:
    """K floats. All but the last lanes are whole, which a constant width unrolls."""
    if states == width:
        copy(target, source, width)
    else:
        last = width - LANES
        copy(target, source, last)
        for j in range(last, states):
            target[j] = source[j]


@kernel
def copy_rows(
    target: Floats, step: int, source: Floats, stride: int, count: int, states: int, width: int
) -> None:
    """Rows of K floats, which lie `stride` apart in the source and `step` in the target."""
    if step == stride == states:
        copy(target, source, count * states)
    else:
        for t in range(count):
            copy_row(target + t * step, source + t * stride, states, width)


@kernel
def all_finite(values: Floats, count: int) -> bool:
    """0 x is zero for a finite x, and NaN for any other."""
    whole, sums, rest = count // SPAN * SPAN, splat(0.0), 0.0
    for j in range(0, whole, SPAN):
        a, b, c, d = _down_four_rows(load, values + j, LANES)
        sums += fma(a, 0.0, fma(b, 0.0, fma(c, 0.0, d * 0.0)))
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
    a, b, c, d = _down_four_rows(load, rows, width)
    for j in range(LANES, width, LANES):
        e, f, g, h = _down_four_rows(load, rows + j, width)
        a, b, c, d = a + e, b + f, c + g, d + h
    return sum_of_each(a, b, c, d)


@kernel
def four_row_maxima(rows: Floats, width: int) -> Lanes:
    a, b, c, d = _down_four_rows(load, rows, width)
    for j in range(LANES, width, LANES):
        e, f, g, h = _down_four_rows(load, rows + j, width)
        a, b, c, d = maximum(e, a), maximum(f, b), maximum(g, c), maximum(h, d)
    return max_of_each(a, b, c, d)


@kernel
def _down_four_rows(read: Load, at: Floats, width: int) -> Four:
    return read(at), read(at + width), read(at + 2 * width), read(at + 3 * width)


@kernel
def row_argmax(row: Floats, width: int) -> int:
    """The first index of the largest value, found without a branch to mispredict."""
    best, index = load(row), ramp(0)
    for j in range(LANES, width, LANES):
        index = where(load(row + j) > best, ramp(j), index)
        best = maximum(load(row + j), best)
    return -int(lane_max(where(best >= lane_max(best), -index, -INFINITY)))


@kernel
def four_row_argmaxes(rows: Floats, width: int) -> Lanes:
    best = four_row_maxima(rows, width)
    a = b = c = d = splat(-INFINITY)
    for j in range(width - LANES, -1, -LANES):
        e, f, g, h = _down_four_rows(load, rows + j, width)
        a, b = where(e >= lane(best, 0), -ramp(j), a), where(f >= lane(best, 1), -ramp(j), b)
        c, d = where(g >= lane(best, 2), -ramp(j), c), where(h >= lane(best, 3), -ramp(j), d)
    return -max_of_each(a, b, c, d)


@kernel
def scale(target: Floats, source: Floats, factor: float, width: int) -> None:
    whole = width // SPAN * SPAN
    for j in range(0, whole, SPAN):
        store(target + j, load_span(source + j) * factor)
    for j in range(whole, width, LANES):
        store(target + j, load(source + j) * factor)


@kernel
def invert(values: Floats, count: int) -> None:
    whole = count // SPAN * SPAN
    for j in range(0, whole, SPAN):
        store(values + j, 1.0 / (load_span(values + j) + TINY))
    for j in range(whole, count, LANES):
        store(values + j, 1.0 / (load(values + j) + TINY))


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
    return _weighted(row, _down_four_rows(load, matrix, LANES))


@kernel
def step_in_registers(row: Lanes, matrix: Floats, after: Lanes) -> Lanes:
    """(row matrix) * after, with that folded into the matrix so that less waits for the row."""
    a, b, c, d = _down_four_rows(load, matrix, LANES)
    return _weighted(row, (a * after, b * after, c * after, d * after))


@kernel
def _weighted(row: Lanes, part: Four) -> Lanes:
    low = lane(row, 0) * part[0] + lane(row, 1) * part[1]  # sooner done than a fused one
    return low + (lane(row, 2) * part[2] + lane(row, 3) * part[3])


@kernel
def normalise(row: Floats, width: int) -> None:
    scale(row, row, 1.0 / (row_sum(row, width) + TINY), width)


@kernel
def normalise_rows(rows: Floats, count: int, width: int, inverses: Floats) -> None:
    """Both have room for `count` rounded up to whole lanes. `inverses` gets 1 over each sum."""
    for t in range(0, count, LANES):
        store(inverses + t, 1.0 / (four_row_sums(rows + t * width, width) + TINY))
    for t in range(count):
        scale(rows + t * width, rows + t * width, inverses[t], width)


@kernel
def row_times_matrix(out: Floats, row: Floats, matrix: Floats, width: int) -> None:
    """out = row matrix. Terms join the sum four at a time, so that little waits for it."""
    j = 0
    while j + 2 * SPAN <= width:
        low = _four_terms(row, _down_four_rows(load_span, matrix + j, width), width)
        high = _four_terms(row, _down_four_rows(load_span, matrix + (j + SPAN), width), width)
        for i in range(4, width, 4):
            at = matrix + (i * width + j)
            low += _four_terms(row + i, _down_four_rows(load_span, at, width), width)
            high += _four_terms(row + i, _down_four_rows(load_span, at + SPAN, width), width)
        store(out + j, low)
        store(out + (j + SPAN), high)
        j += 2 * SPAN
    if j + SPAN <= width:
        _strip(load_span, out + j, row, matrix + j, width)
        j += SPAN
    while j < width:
        _strip(load, out + j, row, matrix + j, width)
        j += LANES


@kernel
def rows_times_matrix(out: Floats, rows: Floats, matrix: Floats, count: int, width: int) -> None:
    """The bits of `row_times_matrix` for each, with four rows sharing each load of the matrix."""
    fours, whole = count // 4 * 4 * width, width // SPAN * SPAN
    for at in range(0, fours, 4 * width):
        for j in range(0, whole, SPAN):
            _tile(load_span, out + (at + j), rows + at, matrix + j, width)
        for j in range(whole, width, LANES):
            _tile(load, out + (at + j), rows + at, matrix + j, width)
    for each in range(count // 4 * 4, count):
        row_times_matrix(out + each * width, rows + each * width, matrix, width)


@kernel
def _four_terms(row: Floats, part: Four, width: int) -> Lanes:
    two = fma(row[1], part[1], row[0] * part[0])
    if width == LANES:  # there is no other work to fill the wait
        return two + fma(row[3], part[3], row[2] * part[2])
    return fma(row[3], part[3], fma(row[2], part[2], two))


@kernel
def _strip(read: Load, out: Floats, row: Floats, matrix: Floats, width: int) -> None:
    total = _four_terms(row, _down_four_rows(read, matrix, width), width)
    for i in range(4, width, 4):
        total += _four_terms(row + i, _down_four_rows(read, matrix + i * width, width), width)
    store(out, total)


@kernel
def _tile(read: Load, out: Floats, rows: Floats, matrix: Floats, width: int) -> None:
    a, b, c, d = _terms_of_four_rows(rows, _down_four_rows(read, matrix, width), width)
    for i in range(4, width, 4):
        part = _down_four_rows(read, matrix + i * width, width)
        e, f, g, h = _terms_of_four_rows(rows + i, part, width)
        a, b, c, d = a + e, b + f, c + g, d + h
    store(out, a)
    store(out + width, b)
    store(out + 2 * width, c)
    store(out + 3 * width, d)


@kernel
def _terms_of_four_rows(rows: Floats, part: Four, width: int) -> Four:
    a, b = _four_terms(rows, part, width), _four_terms(rows + width, part, width)
    return (
        a,
        b,
        _four_terms(rows + 2 * width, part, width),
        _four_terms(rows + 3 * width, part, width),
    )
