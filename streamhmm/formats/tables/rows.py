"""Pieces of cells, as readings."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamhmm.formats.tables.batch import BadRow, Batch
from streamhmm.formats.tables.cells import CellColumn
from streamhmm.formats.tables.clock import AmbiguousDate, TimeReader
from streamhmm.formats.tables.grid import Grid, Piece, listed, tidy
from streamhmm.formats.tables.numbers import MISSING, may_be_grouped, read_number
from streamhmm.formats.tables.options import TableOptions
from streamhmm.formats.tables.roles import Roles
from streamhmm.formats.tables.survey import Column, Kind
from streamhmm.kernels.runtime.layout import Array, IntArray

_TIDY = re.compile("[!-~]*")


class RowReader:
    """Turns pieces into batches."""

    def __init__(
        self,
        grid: Grid,
        columns: list[Column],
        roles: Roles,
        options: TableOptions,
        default_key: str,
    ) -> None:
        self._grid, self.roles = grid, roles
        self._units = [column.unit for column in columns]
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
        self.clock = TimeReader(times, options, self._decimals[roles.time[0]]) if times else None
        self._event_columns = [
            index
            for index, column in enumerate(columns)
            if column.kind == Kind.TEXT
            and 2 * column.filled < column.rows
            and index not in (roles.key, roles.labels, *roles.channels)
        ]

    @property
    def choices(self) -> tuple[object, ...]:
        """All that decides which readings a piece gives."""
        numbers = [(self._decimals[index], self._units[index]) for index in self.roles.channels]
        return self.roles, numbers, self._event_columns, self.clock and self.clock.choices

    def read(self, piece: Piece) -> Batch:
        columns, roles, count = piece.columns, self.roles, len(piece.lines)
        faults: dict[int, str] = {}
        times = self._times(columns, faults)
        table = np.empty((count, len(roles.channels)), dtype=object if roles.symbols else float)
        for position, index in enumerate(roles.channels):
            if index in roles.symbols:
                missing = MISSING.difference(map(str.lower, roles.symbols[index]))
                table[:, position] = _words(columns[index], missing)
            else:
                table[:, position] = self._numbers(columns[index], index, faults)
        keep = self._with_readings(columns, faults)
        keep[list(faults)] = False
        bad = sorted([*piece.bad, *(BadRow(int(piece.lines[n]), why) for n, why in faults.items())])
        labels = None if roles.labels is None else _words(columns[roles.labels], MISSING)
        batch = Batch(piece.lines, *self._keys(piece), times, table, labels, bad)
        return batch if keep.all() else batch.take(keep, bad)

    def _keys(self, piece: Piece) -> tuple[list[str], IntArray]:
        if self.roles.key is None:
            return [self._default_key][: len(piece.lines)], np.zeros(len(piece.lines), np.int64)
        texts, codes = piece.columns[self.roles.key].coded
        if all(texts) and _TIDY.fullmatch("".join(texts)):
            return list(texts), codes
        distinct, owners = CellColumn([tidy(text) or self._default_key for text in texts]).coded
        return list(distinct), owners[codes]

    def _times(self, columns: Sequence[CellColumn], faults: dict[int, str]) -> Array:
        if self.clock is None:
            return np.full(len(columns[0]), np.nan)
        columns = [columns[index] for index in self.roles.time]
        times = self.clock.read_plain(columns)
        if len(rows := np.flatnonzero(np.isnan(times))):
            parts = zip(*(cells.take(rows).texts() for cells in columns), strict=True)
            joined = CellColumn(list(map(" ".join, parts)))
            try:
                times[rows] = self._each(self.clock.read, joined, rows, self.roles.time[0], faults)
            except AmbiguousDate as error:
                raise ValueError(error) from None
        return times

    def _numbers(self, cells: CellColumn, index: int, faults: dict[int, str]) -> Array:
        (numbers, forms), decimal = cells.decimals, self._decimals[index]
        left = (cells.filled & np.isnan(numbers)) | may_be_grouped(forms, decimal)
        if not len(rows := np.flatnonzero(left)):
            return numbers
        numbers, cells = numbers.copy(), cells.take(rows)
        texts = cells.texts()
        joined = "".join(texts)
        with suppress(ValueError):  # numbers such as +1 and .5, which JSON does not know
            if "_" not in joined and not (decimal == "," and "." in joined):  # float takes 1_0
                numbers[rows] = [float(text.replace(decimal or ".", ".")) for text in texts]
                return numbers
        read = partial(read_number, decimal=decimal, unit=self._units[index])
        numbers[rows] = self._each(read, cells, rows, index, faults)
        return numbers

    def _each(
        self,
        read: Callable[[str], float],
        cells: CellColumn,
        rows: IntArray,
        index: int,
        faults: dict[int, str],
    ) -> Array:
        """Read each distinct text once, and note the rows of those that cannot be."""
        texts, codes = cells.coded
        numbers, reasons = [math.nan] * len(texts), {}
        for code, text in enumerate(texts):
            try:
                numbers[code] = read(text)
            except (ValueError, OverflowError) as error:
                reasons[code] = f"column {self._grid.names[index]!r}: {error}"
        for row, code in zip(rows.tolist(), codes.tolist(), strict=True) if reasons else ():
            if code in reasons:
                faults.setdefault(row, reasons[code])
        return np.array(numbers)[codes]

    def _with_readings(
        self, columns: Sequence[CellColumn], faults: dict[int, str]
    ) -> NDArray[np.bool_]:
        """Empty channels are a missing reading, unless the row is about something else."""
        keep: NDArray[np.bool_] = np.any([columns[i].filled for i in self.roles.channels], axis=0)
        if keep.all():
            return keep
        if self._grid.sparse:
            names = listed(self._grid.names[index] for index in self.roles.channels)
            for row in np.flatnonzero(~keep).tolist():
                faults[row] = f"the row has none of the channels ({names})"
        # A logger's event, such as "host connected".
        keep |= ~np.any([columns[index].filled for index in self._event_columns], axis=0)
        return keep


def _words(cells: CellColumn, missing: Collection[str]) -> NDArray[np.object_]:
    texts, codes = cells.coded
    words = [None if word.lower() in missing else word for word in map(tidy, texts)]
    return np.array(words, object)[codes]


def _commonest(counts: Counter[str]) -> str | None:
    return max(counts, key=counts.__getitem__, default=None)
