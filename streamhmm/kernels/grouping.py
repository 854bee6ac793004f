"""Sorts a batch's positions by key, in linear time, so that each sensor's row is visited once."""

from __future__ import annotations

import numpy as np

from streamhmm.kernels.runtime.language import Ints, routine
from streamhmm.kernels.runtime.layout import IntArray

GOLDEN = -0x61C8864680B583EB  # 2^64 over the golden ratio, as a signed word


def group(keys: IntArray) -> tuple[IntArray, IntArray, IntArray]:
    """The distinct keys by first appearance, where each one's positions start, and those."""
    size = len(keys)
    distinct, groups, order = np.empty((3, size), np.int64)
    starts, count = np.zeros(size + 2, np.int64), np.zeros(1, np.int64)
    bits = min(16, (2 * size).bit_length())  # a table that fits the cache, if the keys do
    while size and not count[0]:
        number_keys(keys, size, np.zeros(1 << bits, np.int64), bits, distinct, groups, count)
        bits += 3
    sort_positions(groups, size, count[0], starts, order)
    return distinct[: count[0]], starts[: count[0] + 1], order


@routine
def number_keys(
    keys: Ints, size: int, table: Ints, bits: int, distinct: Ints, groups: Ints, count: Ints
) -> None:
    """Open addressing. Leaves the count at zero if the table gets over half full."""
    mask, found = (1 << bits) - 1, 0
    for t in range(size):
        at = (keys[t] * GOLDEN >> 64 - bits) & mask
        while table[at] and distinct[table[at] - 1] != keys[t]:
            at = (at + 1) & mask
        if not table[at]:
            if 2 * found > mask:
                return
            distinct[found] = keys[t]
            found += 1
            table[at] = found
        groups[t] = table[at] - 1
    count[0] = found


@routine
def sort_positions(groups: Ints, size: int, count: int, starts: Ints, order: Ints) -> None:
    for t in range(size):
        starts[groups[t] + 2] += 1
    for each in range(count):
        starts[each + 2] += starts[each + 1]
    for t in range(size):
        order[starts[groups[t] + 1]] = t
        starts[groups[t] + 1] += 1
