"""Each sensor's clock, silence and held values, as a row of a table that the kernels work on."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from math import inf, nan
from typing import Any

import numpy as np
from msgspec import Struct

from streamhmm.engine.readings import Readings
from streamhmm.kernels.intake.desk import (
    BACK,
    DUE,
    FIELDS,
    FORGOTTEN,
    NOW,
    RUNS_A_REPORT,
    STARTS,
    UNDECIDED,
    Desk,
)
from streamhmm.kernels.intake.reports import pass_time, take_reports
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.service.intake.patience import Patience

_READINGS_AT_ONCE = 1 << 14
_CROWD = 64  # silences in one call
_BLANK = np.array(list(STARTS.values()))
_FLOATS, _INTEGERS = ("times", "arrivals"), ("owners", "flags", "later")
_RUN_FLOATS, _RUN_INTEGERS = ("run_starts", "run_firsts"), ("run_owners", "run_rows", "run_lengths")

Parked = tuple[float, float, int, list[float]]  # a report's time, arrival, flags and values


class Silent(Struct):
    """A sensor has gone stale or, if `for_good`, is to be forgotten."""

    key: str
    time: float
    for_good: bool = False


class Ledger:
    """A sensor's number is its row. What a call yields must be used up before the next call."""

    def __init__(
        self,
        channels: int,
        patience: Patience,
        every: float | None,
        step: float | None = None,
        forget_after: float | None = None,
    ) -> None:
        self.keys: list[str] = []  # by number; a free number keeps its last key
        self.numbers: dict[str, int] = {}
        self.fields: list[list[str]] | None = None  # by number, if each has channels of its own
        self.parked: dict[int, list[Parked]] = {}  # reports that wait to be borne out
        self.clock = np.array([nan, -inf, inf])
        self.rows, self.held = np.empty((0, FIELDS)), np.empty((0, channels))
        self._free: list[int] = []
        self._every, self._counts = every or 0.0, np.zeros(3, np.int64)
        self._desk = Desk(
            every=self._every,
            step=every or step or 0.0,
            forget_after=forget_after or inf,
            clock=self.clock,
            counts=self._counts,
            **patience._asdict(),
        )
        self._columns: dict[str, Any] = {}
        self.resize(64, channels)
        self._addresses = take_reports.address, pass_time.address  # compiled now, not when needed

    def add(self, key: str) -> int:
        if self._free:
            self.keys[number := self._free.pop()] = key
        else:
            number = len(self.keys)
            self.keys.append(key)
            if number == len(self.rows):
                self.resize(2 * number, self.held.shape[1])
        if self.fields is not None:
            self.fields[number : number + 1] = [[]]
        self.numbers[key] = number
        return number

    def remove(self, key: str) -> None:
        self._free.append(number := self.numbers.pop(key))
        self.parked.pop(number, None)
        self.clear([number])

    def clear(self, numbers: Sequence[int] | IntArray) -> None:
        self.rows[numbers], self.held[numbers] = _BLANK, nan

    def resize(self, sensors: int, channels: int) -> None:
        rows, held = np.tile(_BLANK, (sensors, 1)), np.full((sensors, channels), nan)
        count, width = self.held.shape
        rows[:count], held[:count, :width] = self.rows, self.held
        self.rows, self.held = rows, held
        self._desk.set(sensors=rows, held=held, channels=channels)
        if channels != width or not self._columns:
            self._make_room(256)

    def take(
        self, owners: Any, values: Any, times: Any, arrivals: Any, flags: Any, patient: bool = True
    ) -> Iterator[Readings | Silent]:
        """Reports as columns; the last three may be one number for them all."""
        earlier = self._unpark(np.unique(owners).tolist()) if self.parked else []
        start, size = len(earlier), len(earlier) + len(owners)
        columns = self._filled(earlier, size)
        columns["owners"][start:size], columns["values"][start:size] = owners, values
        columns["times"][start:size], columns["arrivals"][start:size] = times, arrivals
        columns["flags"][start:size] = flags
        return self._take(size, patient)

    def settle(self, numbers: Sequence[int]) -> Iterator[Readings | Silent]:
        """No more reports will come to bear out those that these sensors have parked."""
        if earlier := self._unpark(numbers):
            self._filled(earlier, len(earlier))
            yield from self._take(len(earlier), patient=False)

    def pass_time(self, numbers: Any, time: float, how: int) -> Iterator[Readings | Silent]:
        self._filled([], len(numbers))["owners"][: len(numbers)] = numbers
        self.clock[NOW], self._counts[:] = time, 0
        pass_time(self._desk, len(numbers), how)
        return self._runs()

    def last_runs(self) -> tuple[IntArray, IntArray]:
        """Of the last call's runs of readings: their reports' rows in the last `take`; lengths."""
        count = self._counts[0]
        return self._columns["run_rows"][:count], self._columns["run_lengths"][:count].clip(0)

    def wake_by(self, time: float) -> None:
        self.clock[DUE] = min(self.clock[DUE], time)

    @property
    def back(self) -> float:
        return float(self.clock[BACK])

    def _take(self, size: int, patient: bool) -> Iterator[Readings | Silent]:
        self._counts[:] = 0
        take_reports(self._desk, size, patient)
        if self._counts[2]:
            columns = self._columns
            rows = np.flatnonzero(columns["flags"][:size] & UNDECIDED)
            columns["flags"][rows] -= UNDECIDED
            names = "owners", "times", "arrivals", "flags", "values"
            for number, *report in zip(*(columns[n][rows].tolist() for n in names), strict=True):
                self.parked.setdefault(number, []).append(tuple(report))
        return self._runs()

    def _unpark(self, numbers: Sequence[int]) -> list[tuple[int, Parked]]:
        waiting = filter(self.parked.__contains__, numbers)
        return [(number, report) for number in waiting for report in self.parked.pop(number)]

    def _filled(self, earlier: list[tuple[int, Parked]], size: int) -> dict[str, Any]:
        if size > len(self._columns["owners"]):
            self._make_room(size + size // 4)
        columns = self._columns
        if count := len(earlier):
            columns["owners"][:count] = [number for number, _ in earlier]
            for at, name in enumerate(("times", "arrivals", "flags")):
                columns[name][:count] = [report[at] for _, report in earlier]
            width, rows = self.held.shape[1], (report[3] for _, report in earlier)
            cells = chain.from_iterable(row + [nan] * (width - len(row)) for row in rows)
            columns["values"][:count] = np.fromiter(cells, float).reshape(count, width)
        return columns

    def _make_room(self, size: int) -> None:
        runs, width = RUNS_A_REPORT * size, self.held.shape[1]
        self._columns = {
            **{name: np.empty(size) for name in _FLOATS},
            **{name: np.empty(size, np.int64) for name in _INTEGERS},
            **{name: np.empty(runs) for name in _RUN_FLOATS},
            **{name: np.empty(runs, np.int64) for name in _RUN_INTEGERS},
            "values": np.empty((size, width)),
            "run_values": np.empty((runs, width)),
        }
        self._desk.set(**self._columns)

    def _runs(self) -> Iterator[Readings | Silent]:
        count, irregular, _ = self._counts.tolist()
        columns = self._columns
        owners, values, starts = (
            columns[f"run_{n}"][:count] for n in ("owners", "values", "starts")
        )
        if not irregular:
            if count:
                yield Readings(self.keys, owners.copy(), values.copy(), starts.copy(), self.fields)
            return
        lengths, firsts = columns["run_lengths"][:count], columns["run_firsts"]
        if np.count_nonzero(lengths < 1) > _CROWD:
            order = _in_waves(owners, lengths < 1)
            owners, values, starts, lengths, firsts = (
                each[order] for each in (owners, values, starts, lengths, firsts)
            )
        ends = np.cumsum(lengths.clip(0))
        for before, mark in pairwise([-1, *np.flatnonzero(lengths < 1).tolist(), count]):
            if mark > before + 1:
                first, end = ends[before + 1] - lengths[before + 1], ends[mark - 1]
                for start in range(first, end, _READINGS_AT_ONCE):  # a run may be very long
                    at = np.arange(start, min(start + _READINGS_AT_ONCE, end))
                    run = np.searchsorted(ends, at, "right")
                    steps: Array = firsts[run] + (at - ends[run] + lengths[run])
                    times = starts[run] + steps * self._every
                    yield Readings(self.keys, owners[run], values[run], times, self.fields)
            if mark < count:
                for_good = bool(lengths[mark] == FORGOTTEN)
                yield Silent(self.keys[owners[mark]], float(starts[mark]), for_good)


def _in_waves(owners: IntArray, silences: Any) -> IntArray:
    """An order that keeps each sensor's own, and in which few silences cut a batch of readings."""
    by_owner = np.argsort(owners, kind="stable")
    grouped, marks = owners[by_owner], silences[by_owner]
    before = np.cumsum(marks) - marks
    waves = np.empty_like(before)
    waves[by_owner] = 2 * (before - before[grouped.searchsorted(grouped)]) + marks
    return np.argsort(waves, kind="stable")
