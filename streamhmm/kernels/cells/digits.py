"""Sets out plain decimals for a JSON parser, and cuts the minutes and seconds out of times."""

from __future__ import annotations

from streamhmm.kernels.runtime.language import (
    BYTES_AT_ONCE,
    Bytes,
    Ints,
    copy_bytes,
    find_byte,
    kernel,
    routine,
)

COMMA, MINUS, POINT, ZERO, COLON = b",-.0:"
# How a cell is written. In the last two, as in 1,234, the mark could also group thousands.
OTHER, WHOLE, POINTED, COMMAED, POINTED_OR_GROUPED, COMMAED_OR_GROUPED = range(6)


@routine
def list_decimals(
    text: Bytes,
    starts: Ints,
    ends: Ints,
    count: int,
    strict: int,
    listed: Bytes,
    forms: Bytes,
    size: Ints,
) -> None:
    """Copy the cells such as -12.5 or 3,25 to `listed`, each with a point and a comma after it.

    Unless `strict`, a cell is judged by its ends, and the parser may refuse what lies between.
    """
    at = 0
    for row in range(count):
        sign = int(text[starts[row]] == MINUS)
        cell, length = text + (starts[row] + sign), ends[row] - starts[row] - sign
        forms[row] = OTHER
        if not (0 < length < BYTES_AT_ONCE and _is_digit(cell[0]) and _is_digit(cell[length - 1])):
            continue
        mark = min(find_byte(cell, POINT), find_byte(cell, COMMA), length)
        # JSON has no 007, and its -0 is a whole number, which loses the sign.
        if cell[0] == ZERO and (mark > 1 or (sign and length == 1)):
            continue
        if find_byte(cell, COLON) < length or (strict and not _all_digits(cell, length, mark)):
            continue
        copy_bytes(listed + at, text + starts[row])
        listed[at + sign + mark] = POINT
        at += sign + length + 1
        listed[at - 1] = COMMA
        form = WHOLE if mark == length else POINTED if cell[mark] == POINT else COMMAED
        if length - mark == 4 and mark <= 3 and cell[0] != ZERO and _is_digit(cell[mark + 2]):
            form += POINTED_OR_GROUPED - POINTED
        forms[row] = form
    size[0] = at


@routine
def read_minutes(
    text: Bytes, starts: Ints, ends: Ints, count: int, cuts: Ints, resumes: Ints, micros: Ints
) -> None:
    """The microseconds past the hour in each cell's first :MM[:SS[.fff]], or -1.

    That part stands from `cuts` to `resumes`.
    """
    for row in range(count):
        at, end = starts[row], ends[row]
        at += find_byte(text + at, COLON)
        at = at if at < end and text[at] == COLON else end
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
def _all_digits(cell: Bytes, length: int, mark: int) -> bool:
    at = 0
    while at < length and (at == mark or _is_digit(cell[at])):
        at += 1
    return at == length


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
