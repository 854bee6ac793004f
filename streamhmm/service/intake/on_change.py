"""Whether a recording was written only on change, so that its silences are time in a state."""

import logging
from collections.abc import Sequence
from math import comb
from typing import Any

import numpy as np

from streamhmm.formats.tables import Batch
from streamhmm.kernels.runtime.layout import Array

log = logging.getLogger(__name__)

_STEPS = [0.01, 0.1, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 86_400]
_ENOUGH_READINGS = 200_000
_FEWEST_ROWS = 12
_CHANCE = 0.002
_LEVELS = 8  # in a channel's range
_SIDES: Any = "left", "right"


def step_of_changes(sequences: Sequence[Batch]) -> float | None:
    """A round step on which to hold the values, or None if they were written at a pace."""
    if not all(np.isfinite(each.times).all() for each in sequences):
        return None
    timed = [each for each in sequences if len(each) > 1]
    if sum(map(len, timed)) < _FEWEST_ROWS:
        return None
    all_gaps = np.concatenate([np.diff(each.times) for each in timed])
    if not (all_gaps > 0).any() or (all_gaps < 0).mean() > 0.1:
        return None
    # The longest recordings speak for the others.
    votes, stays = [], False
    for each in sorted(timed, key=len)[-8:]:
        columns = [_changes(each.times, column) for column in each.values.T[:16]]
        switches = [_only_switches(*column) for column in columns if len(column[0]) >= _FEWEST_ROWS]
        rests = (_falls_silent(*column) for column in columns if len(column[0]) >= _FEWEST_ROWS)
        stays = stays or any(switches)
        votes.append(any(switches) or any(rests))
    if 2 * sum(votes) < len(votes):
        return None
    # Where each row is a whole stay, the short ones need several steps.
    fine = float(np.quantile(gaps := all_gaps[all_gaps > 0], 0.1)) / (1 + 3 * stays)
    within = [step for step in _STEPS if step <= 1.1 * fine] or _STEPS[:1]
    span = np.minimum(gaps, np.sort(gaps)[-2:][0]).sum()
    step = max(within[-1], next((s for s in _STEPS if span / s <= _ENOUGH_READINGS), 86_400))
    log.warning(
        "the rows were written on change, so each value is held, and a reading taken every %g s: "
        "--every gives another step, or off (in Python, every=)",
        step,
    )
    return float(step)


def _changes(times: Array, column: Any) -> tuple[Array, Array, Array]:
    """Of the rows with a value: how long it stood, the value, and the next. Words are numbered."""
    if column.dtype == object:
        cells, known = column.tolist(), dict[Any, float]()
        column = np.array(
            [known.setdefault(c, len(known)) if isinstance(c, str) else c for c in cells], float
        )
    times, column = times[given := np.isfinite(column)], column[given]
    passed = np.diff(times) > 0
    return np.diff(times)[passed], column[:-1][passed], column[1:][passed]


def _is_even(gaps: Array) -> bool:
    usual = np.median(gaps)
    return bool((np.abs(gaps - usual) <= 0.25 * usual).mean() >= 0.7)


def _only_switches(gaps: Array, values: Array, following: Array) -> bool:
    """Whether rows come unevenly, and stay at one level far less often than chance would."""
    if _is_even(gaps) or not (size := np.ptp(np.r_[values, following])) < np.inf or not size:
        return False
    low = min(values.min(), following.min())
    levels, later = (
        ((each - low) / size * (_LEVELS - 0.5)).astype(int) for each in (values, following)
    )
    by_chance = np.square(np.bincount(levels)).sum() / len(levels)
    return bool(by_chance >= 5 and np.count_nonzero(levels == later) <= by_chance / 4)


def _falls_silent(gaps: Array, values: Array, following: Array) -> bool:
    """Whether much of the time is in silences, and these are no outages."""
    long, moves = gaps > 3 * np.quantile(gaps, 0.1), following - values
    if gaps[long].sum() < 0.2 * gaps.sum() or (moves[~long] == 0).mean() > 0.25:
        return False
    if _has_deadband(moves[~long]) or _has_heartbeat(values, long):
        return True
    # An outage starts at any value. Silences start at a few, among which rows are rare.
    ordered, starts = np.sort(values), np.sort(values[np.argsort(-gaps)[: min(long.sum(), 12)]])
    below, through = (ordered.searchsorted(starts, side) / len(values) for side in _SIDES)
    widest = 0.03 if _is_even(gaps) else 0.5  # work shifts end at roughly like values
    for count in range(max(2, len(starts) // 2), len(starts) + 1):
        share = (through[count - 1 :] - below[: len(starts) - count + 1]).min()
        if share <= widest and count * comb(len(starts), count) * share ** (count - 1) < _CHANCE:
            return True
    return False


def _has_heartbeat(values: Array, long: Any) -> bool:
    """Whether a silence follows nearly every row at some level, and next to none at the others."""
    low, high = np.quantile(values[long], [0.05, 0.95])
    resting = (low <= values) & (values <= high)
    if min(long.sum(), np.count_nonzero(~resting)) < _FEWEST_ROWS:
        return False
    return bool(long[resting].mean() >= 0.7 and long[~resting].mean() <= 0.1)


def _has_deadband(moves: Array) -> bool:
    """Whether the values go up and down, but next to never by less than some amount."""
    sizes = np.sort(np.abs(moves))
    if min((moves > 0).mean(), (moves < 0).mean()) < 0.2 or not (least := sizes[len(sizes) // 200]):
        return False
    below, just_above = (
        np.count_nonzero(sizes < 0.99 * least),
        np.count_nonzero(sizes <= 2.01 * least),
    )
    return bool(just_above >= 16 + 8 * below)
