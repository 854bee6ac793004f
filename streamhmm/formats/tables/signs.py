"""What the rows show of a column: whether it behaves as a clock does, or as a key."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamhmm.kernels.runtime.layout import Array, IntArray

FEW_ROWS = 8  # show nothing
_FEW_SENSORS = 12


class KeySigns(NamedTuple):
    parts_times: bool = False  # it tells apart the rows that share a time
    mingles: bool = False  # it changes from row to row, where a state would last
    takes_turns: bool = False  # and each value comes round again at an even pace
    parts_values: bool = False  # and some channel is far steadier under each value than over all
    sorts: bool = False  # the rows are sorted by it, as by a machine's number


def combined(*codes: IntArray) -> IntArray:
    """One code from 0 for each combination."""
    joint = codes[0]
    for more in codes[1:]:
        joint = np.unique(joint * (more.max(initial=0) + 1) + more, return_inverse=True)[1]
    return joint


def neighbours(groups: IntArray) -> tuple[IntArray, IntArray]:
    """Pairs of rows that follow each other in one group."""
    order = np.argsort(groups, kind="stable")
    same = groups[order[1:]] == groups[order[:-1]]
    return order[:-1][same], order[1:][same]


def runs_one_way(times: Array, groups: IntArray | None = None) -> bool:
    before, after = neighbours(np.zeros(len(times), np.int64) if groups is None else groups)
    steps = times[after] - times[before]
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(min(rises, falls) <= 0.1 * max(rises, falls))


def is_even(times: Array) -> bool:
    """Whether they would mostly be one step apart, if sorted. Whole numbers are so by nature."""
    distinct = np.unique(times[np.isfinite(times)])
    if len(steps := np.diff(distinct)) < 2:
        return True
    even = np.isclose(steps, np.median(steps), rtol=0.05).mean() > 0.6
    counts = np.unique(times, return_counts=True)[1]
    return bool(even and (counts == np.median(counts).round()).mean() > 0.8)


def differ_in_size(values: Array, codes: IntArray) -> bool:
    """Whether all of one group's values are over ten times all of another's, among a few groups."""
    if codes.max(initial=0) > _FEW_SENSORS:
        return False
    groups = [np.abs(values[(codes == code) & np.isfinite(values)]) for code in np.unique(codes)]
    groups = [group for group in groups if len(group) >= FEW_ROWS]
    return any(0 < 10 * one.max() < other.min() for one in groups for other in groups)


def keep_pace(times: Array, others: Array) -> bool:
    """Whether the others are a clock too, in whatever unit and from whatever start."""
    known = np.isfinite(times) & np.isfinite(others)
    times, others, lag = times[known], others[known], max(1, int(known.sum()) // 10)
    passed = times[lag:] - times[:-lag]
    if not len(paces := (others[lag:] - others[:-lag])[passed != 0] / passed[passed != 0]):
        return False
    usual = np.median(paces)
    return bool(usual > 0 and (np.abs(paces - usual) <= 0.02 * usual).mean() >= 0.75)


class KeyTrial:
    """Rows in time order, in which each candidate for the key is tried."""

    def __init__(self, times: Array | None, given: IntArray, channels: dict[int, Array]) -> None:
        """`given` parts the rows already, as the names of the channels do in a long table."""
        self._order = np.lexsort((given,) if times is None else (times, given))
        self._given = given[self._order]
        self._channels = {index: values[self._order] for index, values in channels.items()}
        self._moments, self.sharing = self._given, 1.0  # sharing: the rows at one time
        if times is not None and len(times):
            codes = np.unique(times[self._order], return_inverse=True, equal_nan=False)[1]
            self._moments = combined(self._given, codes)
            self.sharing = len(times) / (self._moments.max() + 1)

    def signs(self, codes: IntArray, own: Iterable[int]) -> KeySigns:
        """`own` are the candidate's columns, which cannot speak for it as channels."""
        codes, size = codes[self._order], len(codes)
        shares = np.bincount(codes) / max(size, 1)
        if not 2 <= len(shares) <= size / 2:
            return KeySigns()
        parts = self.sharing > 1.3 and combined(self._moments, codes).max() + 1 > 0.98 * size
        first, second = neighbours(self._given)
        before, after = neighbours(combined(self._given, codes))
        if min(size - 1, len(before) + 1) < FEW_ROWS:
            return KeySigns(parts)
        changes = codes[first] != codes[second]
        if changes.sum() < 0.3 * (1 - shares @ shares) * size:
            return KeySigns(parts)
        returns = (after - before)[after - before > 1]
        turns = len(returns) > 0.3 * len(before) and returns.std() < 0.3 * returns.mean()
        apart = any(
            2 * _usual_step(values, before, after) < _usual_step(values, first, second)
            for index, values in self._channels.items()
            if index not in own
        )
        return KeySigns(parts, True, bool(turns), apart)

    def hides_sensors(self) -> bool:
        """Whether most channels differ far more within one time than from it to the next.

        A fast logger's do not, under a coarse clock, unless they are a smooth wave.
        """
        counts, moments = np.bincount(self._moments), self._moments
        if self.sharing <= 1.3 or len(counts) < 2 * FEW_ROWS:
            return False
        rows, votes = np.arange(len(moments)), 0
        within, places = neighbours(moments), neighbours(rows - np.searchsorted(moments, moments))
        for values in self._channels.values():
            step, across = _usual_step(values, *within), _usual_step(values, *places)
            if self.sharing <= _FEW_SENSORS:  # which may come in any order
                sums = np.bincount(moments, values) / counts * np.sqrt(self.sharing)
                across = min(across, _usual_step(sums, *neighbours(np.zeros_like(counts))))
            smooth = _usual_step(values, rows[:-2], rows[2:]) > 1.7 * step
            votes += (step > 0) * (1 if 2 * across < step and not smooth else -1)
        return votes > 0


def _usual_step(values: Array, before: IntArray, after: IntArray) -> float:
    steps = np.abs(values[after] - values[before])
    return float(steps[known].mean()) if (known := np.isfinite(steps)).any() else np.nan
