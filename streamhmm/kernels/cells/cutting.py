"""Finds where the cells of delimited lines start and end, as the `csv` module would."""

from __future__ import annotations

from streamhmm.kernels.runtime.language import (
    BYTES_AT_ONCE,
    Bytes,
    Ints,
    find_byte,
    kernel,
    routine,
)

NEWLINE, SPACE, QUOTE = b'\n "'
LONGEST_PLAIN_LINE = 100_000  # the csv module has a limit of its own just above this


@routine
def cut_lines(
    text: Bytes,
    count: int,
    separator: int,
    width: int,
    least: int,
    starts: Ints,
    ends: Ints,
    lines: Ints,
    rows: Ints,
) -> None:
    """Cut `count` lines, which each end in a newline, into `starts` and `ends` (width, count).

    Blank lines are passed over, and `lines` tells where each row stood. `rows[0]` is their number,
    or stays zero if any line is not plain: it has fewer than `least` cells, a filled one past
    `width`, or a quoted one that holds a quote or a newline.
    """
    at, row = 0, 0
    for line in range(count):
        following = _find(text, at, NEWLINE, 1 << 62) + 1
        stop = following - 1
        while stop > at and text[stop - 1] == SPACE:
            stop -= 1
        if stop - at > LONGEST_PLAIN_LINE:
            return
        if stop > at:
            column = 0
            while at <= stop:
                while at < stop and text[at] == SPACE:
                    at += 1
                if text[at] == QUOTE:
                    start = at + 1
                    end = _find(text, start, QUOTE, stop)
                    if end == stop or (end + 1 < stop and text[end + 1] != separator):
                        return
                    at = end + 2
                else:
                    start, end = at, _find(text, at, separator, stop)
                    at = end + 1
                if column < width:
                    starts[column * count + row], ends[column * count + row] = start, end
                elif end > start:
                    return
                column += 1
            if column < least:
                return
            for absent in range(column, width):
                starts[absent * count + row] = ends[absent * count + row] = stop
            lines[row] = line
            row += 1
        at = following
    rows[0] = row


@kernel
def _find(text: Bytes, at: int, value: int, stop: int) -> int:
    """The first position of a byte from `at`, or `stop`. The text has room to read past its end."""
    step = BYTES_AT_ONCE
    while step == BYTES_AT_ONCE and at < stop:
        step = find_byte(text + at, value)
        at += step
    return min(at, stop)
