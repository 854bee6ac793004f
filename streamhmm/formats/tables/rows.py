"""Rows of cells, as readings."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.formats.tables.batch import BadRow, Batch
from streamhmm.formats.tables.clock import AmbiguousDate, Clock
from streamhmm.formats.tables.grid import Block, Grid, listed, tidy
from streamhmm.formats.tables.numbers import MISSING, read_number
from streamhmm.formats.tables.options import TableOptions
from streamhmm.formats.tables.roles import Roles
from streamhmm.formats.tables.survey import Column, Kind


class RowReader:
    """Turns blocks into batches."""

    def __init__(
        self,
        grid: Grid,
        columns: list[Column],
        roles: Roles,
        options: TableOptions,
        default_key: str,
    ) -> None:
        self._grid, self._columns, self._roles = grid, columns, roles
        self._default_key = default_key
        # A column that does not show its decimal mark has that of the others.
        marks = sum((column.marks for column in columns if column.kind == Kind.NUMBER), Counter())
        self._decimals = [
            options.decimal or grid.decimal or _commonest(column.marks or marks)
            for column in columns
        ]
        for index in set(roles.channels).difference(roles.symbols):
            if doubtful := columns[index].doubtful:
                read_number(doubtful, self._decimals[index])  # refuses the table, not each row
        times = [columns[index] for index in roles.time]
        self.clock = Clock(times, options, self._decimals[roles.time[0]]) if times else None
        self._event_columns = [
            index
            for index, column in enumerate(columns)
            if column.kind == Kind.TEXT
            and 2 * column.filled < column.rows
            and index not in (roles.key, roles.labels, *roles.channels)
        ]

    def read(self, block: Block, *, values: bool = True) -> Batch:
        """The block's readings; without `values`, only their keys and times."""
        cells = list(zip(*block.rows, strict=True)) or [()] * len(self._columns)
        roles, count = self._roles, len(block.rows)
        faults: dict[int, str] = {}
        keys = [key or self._default_key for key in _texts(cells, roles.key, count, {""})]
        times = self._times(cells, block.lines, faults)
        channels = roles.channels if values else []
        table = np.empty((count, len(channels)), dtype=object if roles.symbols else float)
        for position, index in enumerate(channels):
            if index in roles.symbols:
                missing = MISSING.difference(map(str.lower, roles.symbols[index]))
                table[:, position] = _texts(cells, index, count, missing)
            else:
                table[:, position] = self._numbers(cells, index, faults)
        keep = self._with_readings(block.rows, faults)
        keep[list(faults)] = False
        bad = [*block.bad, *(BadRow(block.lines[row], why) for row, why in faults.items())]
        lines = np.array(block.lines, dtype=np.int64)
        labels = np.array(_texts(cells, roles.labels, count), dtype=object)
        batch = Batch(lines, np.array(keys, dtype=object), np.array(times), table, labels)
        return batch.take(keep, sorted(bad))

    def _times(
        self, cells: Sequence[Sequence[str]], lines: Sequence[int], faults: dict[int, str]
    ) -> list[float]:
        if self.clock is None:
            return [math.nan] * len(lines)
        joined = list(map(" ".join, zip(*(cells[i] for i in self._roles.time), strict=True)))
        with suppress(ValueError, OverflowError):
            return self.clock.read_all(joined)
        try:
            return self._each(self.clock.read, joined, self._roles.time[0], faults)
        except AmbiguousDate as error:
            raise ValueError(error) from None

    def _numbers(self, cells: Sequence[Sequence[str]], index: int, faults: dict[int, str]) -> Any:
        own, decimal = cells[index], self._decimals[index]
        joined = "".join(own)
        with suppress(ValueError):
            if decimal != "," and "_" not in joined:  # float() would take 1_0 for 10
                return np.array([cell or "nan" for cell in own], dtype=float)
            if "." not in joined and "_" not in joined:
                return np.array([cell.replace(",", ".") or "nan" for cell in own], dtype=float)
        read = partial(read_number, decimal=decimal, unit=self._columns[index].unit)
        return self._each(lru_cache(read), own, index, faults)

    def _each(
        self, read: Callable[[str], float], cells: Sequence[str], index: int, faults: dict[int, str]
    ) -> list[float]:
        numbers = [math.nan] * len(cells)
        for row, cell in enumerate(cells):
            try:
                numbers[row] = read(cell)
            except (ValueError, OverflowError) as error:
                faults.setdefault(row, f"column {self._grid.names[index]!r}: {error}")
        return numbers

    def _with_readings(
        self, rows: Sequence[Sequence[str]], faults: dict[int, str]
    ) -> NDArray[np.bool_]:
        """Empty channels are a missing reading, unless the row is about something else."""
        keep = np.ones(len(rows), dtype=bool)
        channels = self._roles.channels
        for position, row in enumerate(rows):
            if row[channels[0]] or any(row[index] for index in channels):
                continue
            if self._grid.sparse:
                names = listed(self._grid.names[index] for index in channels)
                faults[position] = f"the row has none of the channels ({names})"
            elif any(row[index] for index in self._event_columns):
                keep[position] = False  # a logger's event, such as "host connected"
        return keep


def _texts(
    cells: Sequence[Sequence[str]],
    index: int | None,
    count: int,
    missing: Collection[str] = MISSING,
) -> list[str | None]:
    if index is None:
        return [None] * count
    texts = {cell: tidy(cell) for cell in set(cells[index])}
    known = {cell: text for cell, text in texts.items() if text.lower() not in missing}
    return list(map(known.get, cells[index]))


def _commonest(counts: Counter[str]) -> str | None:
    return max(counts, key=counts.__getitem__, default=None)
