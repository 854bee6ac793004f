"""Pieces of cells, as readings."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import zip_longest
from operator import or_

import numpy as np
from numpy.typing import NDArray

from streamhmm.formats.tables.batch import BadRow, Batch
from streamhmm.formats.tables.cells import CellColumn, Spans
from streamhmm.formats.tables.clock import AmbiguousDate, TimeReader
from streamhmm.formats.tables.grid import Grid, Piece, listed, tidy
from streamhmm.formats.tables.numbers import MISSING, may_be_grouped, read_number, split_unit
from streamhmm.formats.tables.options import TableOptions
from streamhmm.formats.tables.roles import Roles
from streamhmm.formats.tables.survey import Column, Kind
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.model.units import BARE, convert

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
        wanted_units: Sequence[str],
    ) -> None:
        self._grid, self.roles = grid, roles
        self._units: dict[int, str] = {}  # in which each channel's cells are read
        self.units: list[str] = []  # and to which they are then converted
        for index, wanted in zip_longest(roles.channels, wanted_units[: len(roles.channels)]):
            own = columns[index].unit
            own = own if own not in ("", BARE) else grid.unit(index) or own or wanted or ""
            self._units[index], own = own, "" if own == BARE or index in roles.symbols else own
            self.units.append(wanted or own)
            try:
                convert(1.0, own, self.units[-1])
            except ValueError as error:
                raise ValueError(f"column {grid.names[index]!r}: {error}") from None
        self._unseen = {index for index in roles.channels if not columns[index].filled}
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
        if self.clock:
            self.clock.check_epoch(times[0])
        self._event_columns = [
            index
            for index, column in enumerate(columns)
            if column.kind == Kind.TEXT
            and 2 * column.filled < column.rows
            and index not in (*roles.key, roles.labels, *roles.channels)
        ]

    @property
    def choices(self) -> tuple[object, ...]:
        """All that decides which readings a piece gives."""
        numbers = [(self._decimals[index], self._units[index]) for index in self.roles.channels]
        return (
            self.roles,
            numbers,
            self.units,
            self._event_columns,
            self.clock and self.clock.choices,
        )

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
                numbers, own = self._numbers(columns[index], index, faults), self._units[index]
                if own not in (BARE, self.units[position]):
                    numbers = convert(numbers, own, self.units[position])
                table[:, position] = numbers
        keep = self._with_readings(columns, faults)
        if faults:
            keep[list(faults)] = False
        bad = sorted([*piece.bad, *(BadRow(int(piece.lines[n]), why) for n, why in faults.items())])
        labels = None if roles.labels is None else _words(columns[roles.labels], MISSING)
        batch = Batch(piece.lines, *self._keys(piece), times, table, labels, bad)
        return batch if keep.all() else batch.take(keep, bad)

    def _keys(self, piece: Piece) -> tuple[list[str], IntArray]:
        if not self.roles.key:
            return [self._default_key][: len(piece.lines)], np.zeros(len(piece.lines), np.int64)
        cells, *others = (piece.columns[index] for index in self.roles.key)
        if others:
            rows = zip(cells.texts(), *(each.texts() for each in others), strict=True)
            cells = CellColumn(list(map("/".join, rows)))
        texts, codes = cells.coded
        if all(texts) and _TIDY.fullmatch("".join(texts)):
            return list(texts), codes
        distinct, owners = CellColumn([tidy(text) or self._default_key for text in texts]).coded
        return list(distinct), owners[codes]

    def _times(self, columns: Sequence[CellColumn], faults: dict[int, str]) -> Array:
        if self.clock is None:
            return np.full(len(columns[0]), np.nan)
        columns = [columns[index] for index in self.roles.time]
        if not isinstance(columns[-1], Spans):
            return self._times_with_care(self.clock, columns, range(len(columns[0])), faults)
        times = self.clock.read_plain(columns)
        if len(rows := np.flatnonzero(np.isnan(times))):
            columns = [cells.take(rows) for cells in columns]
            times[rows] = self._times_with_care(self.clock, columns, rows.tolist(), faults)
        return times

    def _times_with_care(
        self,
        clock: TimeReader,
        columns: Sequence[CellColumn],
        rows: Sequence[int],
        faults: dict[int, str],
    ) -> Array:
        try:
            return self._each(clock.read, clock.cells(columns), rows, self.roles.time[0], faults)
        except AmbiguousDate as error:
            raise ValueError(error) from None

    def _numbers(self, cells: CellColumn, index: int, faults: dict[int, str]) -> Array:
        if not isinstance(cells, Spans):
            return self._numbers_with_care(cells.texts(), index, range(len(cells)), faults)
        numbers, forms = cells.decimals
        left = (cells.filled & np.isnan(numbers)) | may_be_grouped(forms, self._decimals[index])
        if len(rows := np.flatnonzero(left)):
            numbers, texts = numbers.copy(), cells.take(rows).texts()
            numbers[rows] = self._numbers_with_care(texts, index, rows.tolist(), faults)
        return numbers

    def _numbers_with_care(
        self, texts: Sequence[str], index: int, rows: Sequence[int], faults: dict[int, str]
    ) -> Array:
        joined, decimal = "".join(texts), self._decimals[index]
        with suppress(ValueError):
            if "_" not in joined and not (decimal == "," and "." in joined):  # float takes 1_0
                return np.array([float(text.replace(decimal or ".", ".")) for text in texts])
        if index in self._unseen and not self._units[index]:  # a stream's channel that comes late
            self._units[index] = next(filter(None, (split_unit(text)[1] for text in texts)), "")
            self._unseen -= {index} if self._units[index] else set()
        read = partial(read_number, decimal=decimal, unit=self._units[index])
        return self._each(read, texts, rows, index, faults)

    def _each(
        self,
        read: Callable[[str], float],
        texts: Sequence[str],
        rows: Sequence[int],
        index: int,
        faults: dict[int, str],
    ) -> Array:
        """Read each distinct text once, and note the rows of those that cannot be."""
        numbers, reasons = dict.fromkeys(texts, math.nan), {}
        for text in numbers:
            try:
                numbers[text] = read(text)
            except (ValueError, OverflowError) as error:
                reasons[text] = f"column {self._grid.names[index]!r}: {error}"
        for row, text in zip(rows, texts, strict=True) if reasons else ():
            if text in reasons:
                faults.setdefault(row, reasons[text])
        return np.array([numbers[text] for text in texts])

    def _with_readings(
        self, columns: Sequence[CellColumn], faults: dict[int, str]
    ) -> NDArray[np.bool_]:
        """Empty channels are a missing reading, unless the row is about something else."""
        keep = np.array(reduce(or_, (columns[index].filled for index in self.roles.channels)))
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
