"""Reads the digits of plain decimals, and of the minutes and seconds in a time."""

from __future__ import annotations

from streamhmm.kernels.runtime.language import NAN, Bytes, Floats, Ints, kernel, routine

PLUS, COMMA, MINUS, POINT, ZERO, COLON = b"+,-.0:"
# How a cell is written. In the last two, as in 1,234, the mark could also group thousands.
OTHER, WHOLE, POINTED, COMMAED, POINTED_OR_GROUPED, COMMAED_OR_GROUPED = range(6)
MOST_PLACES = 22  # 10^22 is the last power of ten that a float holds exactly


@routine
def read_decimals(
    text: Bytes, starts: Ints, ends: Ints, count: int, powers: Floats, values: Floats, forms: Bytes
) -> None:
    """Cells such as -12.5 or 3,25, to the very floats that `float` gives. Others are NaN."""
    for row in range(count):
        at, end = starts[row], ends[row]
        sign = text[at]
        first = at + int(sign == MINUS) + int(sign == PLUS)
        whole, at = _digits(text, first, end, 0)
        mark, before, places, form = text[at], at - first, 0, WHOLE
        if at < end and _is_mark(mark):
            whole, at = _digits(text, at + 1, end, whole)
            places = at - first - before - 1
            form = POINTED if mark == POINT else COMMAED
            if places == 3 and 1 <= before <= 3 and text[first] != ZERO:
                form += POINTED_OR_GROUPED - POINTED
        value = NAN
        if at == end and before + places > 0 and places <= MOST_PLACES:
            value = _quotient(whole, powers[places])
        values[row] = value * (1 - 2 * int(sign == MINUS))
        forms[row] = form if value >= 0 else OTHER


@routine
def read_minutes(
    text: Bytes, starts: Ints, ends: Ints, count: int, cuts: Ints, resumes: Ints, micros: Ints
) -> None:
    """The microseconds past the hour in each cell's first :MM[:SS[.fff]], or -1.

    That part stands from `cuts` to `resumes`.
    """
    for row in range(count):
        at, end = starts[row], ends[row]
        while at < end and text[at] != COLON:
            at += 1
        cuts[row] = resumes[row] = end
        micros[row] = -1
        cut, minutes, seconds, fraction = at, _sixtieths(text, at, end), 0, 0
        if minutes < 0:
            continue
        at += 3
        if at < end and text[at] == COLON:
            seconds = _sixtieths(text, at, end)
            at += 3
            if at + 1 < end and _is_mark(text[at]) and _is_digit(text[at + 1]):
                at, worth = at + 1, 100_000
                while at < end and _is_digit(text[at]):
                    fraction += (text[at] - ZERO) * worth
                    at, worth = at + 1, worth // 10
        if seconds >= 0 and not (at < end and (ZERO <= text[at] <= COLON or _is_mark(text[at]))):
            cuts[row], resumes[row] = cut, at
            micros[row] = (60 * minutes + seconds) * 1_000_000 + fraction


@kernel
def _digits(text: Bytes, at: int, end: int, whole: int) -> tuple[int, int]:
    """Add digits to a whole number for as long as it fits, and say where they stop."""
    while at < end and _is_digit(text[at]) and whole < 900_000_000_000_000_000:
        whole = 10 * whole + text[at] - ZERO
        at += 1
    return whole, at


@kernel
def _quotient(whole: int, power: float) -> float:
    """The float nearest to whole / power, or NaN if two are all but equally near.

    Up to 2^53 both are exact, so one division rounds rightly. Past that, the division's remainder
    is found exactly (Dekker's product, from halves of 26 bits) and corrects the quotient.
    """
    high = float(whole)
    quotient = high / power
    if whole <= 1 << 53 or power == 1:
        return quotient
    product, a, b = quotient * power, _upper_half(quotient), _upper_half(power)
    c, d = quotient - a, power - b
    remainder = high - product - (a * b - product + a * d + c * b + c * d)
    correction = (remainder + float(whole - int(high))) / power
    nearest = quotient + correction * (1 + 1e-9)
    return nearest if nearest == quotient + correction * (1 - 1e-9) else NAN


@kernel
def _upper_half(value: float) -> float:
    scaled = value * (2.0**27 + 1)
    return scaled - (scaled - value)


@kernel
def _sixtieths(text: Bytes, colon: int, end: int) -> int:
    """The 00 to 59 after a colon, or -1."""
    if colon + 3 > end or not (ZERO <= text[colon + 1] < ZERO + 6 and _is_digit(text[colon + 2])):
        return -1
    return 10 * (text[colon + 1] - ZERO) + text[colon + 2] - ZERO


@kernel
def _is_digit(byte: int) -> bool:
    return ZERO <= byte < ZERO + 10


@kernel
def _is_mark(byte: int) -> bool:
    return (byte == POINT) | (byte == COMMA)
