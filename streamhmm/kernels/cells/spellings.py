"""Numbers the distinct texts among a column's cells, so that Python reads each only once."""

from __future__ import annotations

from streamhmm.kernels.grouping import GOLDEN
from streamhmm.kernels.runtime.language import Bytes, Ints, Struct, kernel, routine


class Spellings(Struct):
    """A cell's spelling is its bytes from `starts` to `cuts`, and from `resumes` to `ends`."""

    text: Bytes
    starts: Ints
    cuts: Ints
    resumes: Ints
    ends: Ints


@routine
def number_spellings(
    cells: Spellings, count: int, table: Ints, bits: int, firsts: Ints, codes: Ints
) -> None:
    """Each cell's code, by first appearance, and each code's first cell.

    Open addressing, in a table of 2^bits zeros that is over twice as long as the column.
    """
    found = 0
    for row in range(count):
        if row and _same(cells, row, row - 1):
            codes[row] = codes[row - 1]
            continue
        mixed = _mix(cells.text, cells.starts[row], cells.cuts[row], 0)
        mixed = _mix(cells.text, cells.resumes[row], cells.ends[row], mixed)
        at = (mixed * GOLDEN >> 64 - bits) & (1 << bits) - 1
        while table[at] and not _same(cells, row, firsts[table[at] - 1]):
            at = (at + 1) & (1 << bits) - 1
        if not table[at]:
            firsts[found] = row
            found += 1
            table[at] = found
        codes[row] = table[at] - 1


@kernel
def _mix(text: Bytes, start: int, end: int, mixed: int) -> int:
    for at in range(start, end):
        mixed = 257 * mixed + text[at]
    return mixed


@kernel
def _same(cells: Spellings, a: int, b: int) -> bool:
    before = _equal(cells.text, cells.starts, cells.cuts, a, b)
    return before and _equal(cells.text, cells.resumes, cells.ends, a, b)


@kernel
def _equal(text: Bytes, starts: Ints, ends: Ints, a: int, b: int) -> bool:
    left, own, other = ends[a] - starts[a], starts[a], starts[b]
    if left != ends[b] - other:
        return False
    while left and text[own + left - 1] == text[other + left - 1]:
        left -= 1
    return left == 0
