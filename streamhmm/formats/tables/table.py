"""A file or a stream, from its bytes to batches of readings."""

from __future__ import annotations

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from streamhmm.formats.tables import order
from streamhmm.formats.tables.batch import Batch
from streamhmm.formats.tables.blocks import Blocks
from streamhmm.formats.tables.delimited import delimited_grid
from streamhmm.formats.tables.expected import Expected, wanted_units
from streamhmm.formats.tables.grid import Grid, Piece
from streamhmm.formats.tables.json_lines import is_json, json_grid
from streamhmm.formats.tables.long import widen
from streamhmm.formats.tables.marks import with_marks_applied
from streamhmm.formats.tables.names import REMARK, Naming, is_like, naming
from streamhmm.formats.tables.options import TableOptions
from streamhmm.formats.tables.parquet import parquet_grid
from streamhmm.formats.tables.points import POINT_COLUMNS, are_points, points_grid
from streamhmm.formats.tables.roles import Contest, InDoubt, Roles, assign_roles
from streamhmm.formats.tables.rows import RowReader
from streamhmm.formats.tables.serial import is_printed, printed_grid
from streamhmm.formats.tables.spool import Spool
from streamhmm.formats.tables.survey import Kind, Survey
from streamhmm.formats.tables.text import Text
from streamhmm.formats.tables.workbook import WORKBOOK_STARTS, sheet_as_text
from streamhmm.kernels.runtime.layout import IntArray
from streamhmm.presentation.terminal import printable

if TYPE_CHECKING:
    from streamhmm.model.hmm import HMM

_FIRST_LOOK, _LAST_LOOK = 16, 512  # rows of a stream
_LONGEST_BLANK = 32  # rows for which a stream waits to see what a column holds
_STORED = re.compile(rb"(?s)\x84\xa6format.streamhmm ([\w ]+)")


class Table:
    """The readings of a table, a workbook, a log or JSON; iterate over it for batches.

    A path is looked at whole, and its readings come in time order, unless `as_written`. A stream
    is made out from its first row of data, for which this waits, and after that each batch is
    what has arrived. With a model, the channels are the model's, in its order. A table with no
    header takes the `header` of the one that it continues, if that has as many columns.

    A table that cannot be read raises ValueError; a row that cannot is in its batch's `bad`.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | io.BufferedIOBase,
        options: TableOptions | None = None,
        model: HMM | None = None,
        *,
        name: str | None = None,
        as_written: bool = False,
        header: Sequence[str] = (),
    ) -> None:
        if isinstance(source, str | os.PathLike):
            source = Path(source)
        self.name = name or (str(source) if isinstance(source, Path) else "stdin")
        self.channels: tuple[str, ...] = ()
        self.units: tuple[str, ...] = ()  # of the channels; "" where none is known
        self.header: Sequence[str] = ()
        self._reader: RowReader | None = None
        self._facts: list[str] = []
        self._order: IntArray | None = None
        self._spool: Spool | None = None
        options = options or TableOptions()
        with self._named_errors():
            text, notes = _text(source, options.sheet)
            self._text, self._wanted_units = text, wanted_units(model, options)
            live = text is not None and text.live
            expected = Expected.of(model, options)
            options = replace(options, separator="\t") if notes is not None else options
            blocks = Blocks(expected.names, options, (model and model.interval) or 0.0)
            grid = _text_grid(text, blocks, expected) if text else parquet_grid(Path(str(source)))
            if grid and grid.names[:4] == POINT_COLUMNS:
                options = replace(options, time=options.time or "_time", key=options.key or "key")
            elif grid and not grid.sparse:
                grid.notes.extend(notes or ())
                if not grid.named and len(header) == len(grid.names):
                    grid = replace(grid, names=list(header), named=True)
                self.header = grid.names if grid.named else ()
                if text and live and not (expected.names or expected.words):
                    _await_every_column(text, grid)
            if grid:
                self._make_out(grid, options, expected, live, not (as_written or live))

    @property
    def reordered(self) -> bool:
        """Whether the rows had to be put in time order."""
        return self._order is not None

    def describe(self) -> str:
        """What was taken as time, key and channels, in a line."""
        return f"{printable(self.name)}: " + ("; ".join(self._facts) or "no readings")

    def __iter__(self) -> Iterator[Batch]:
        if self._reader is None:
            return
        if self._text:
            self._text.follow()
        batches = self._as_written(self._reader)
        if self._order is not None:
            batches = order.arrange(batches, self._order)
        if clock := self._reader.clock:
            batches = order.unfold(batches, clock)
        with self._named_errors():
            yield from (batch for batch in batches if len(batch) or batch.bad)

    def _as_written(self, reader: RowReader) -> Iterable[Batch]:
        if self._spool and self._spool.whole:
            return self._spool
        pieces = self._grid.pieces()
        return map(reader.read, self._watched(pieces, reader.roles) if self._watches else pieces)

    def _watched(self, pieces: Iterable[Piece], roles: Roles) -> Iterator[Piece]:
        """A stream's first row cannot show a key such as `id`. Stop if the next ones do.

        Rows may be sorted by it, so look again when a column changes for the first time.
        """
        survey, rows, due, until = Survey(self._grid.names), 0, 2, _LAST_LOOK
        steady: dict[int, list[str]] = {}
        for piece in pieces:
            if len(piece.lines) and len(survey.sample.pieces) < 4 * _LAST_LOOK:
                if not rows:
                    steady = {i: [*cells.coded.texts[:1]] for i, cells in enumerate(piece.columns)}
                for index in [i for i in steady if [*piece.columns[i].coded.texts] != steady[i]]:
                    del steady[index]
                    due, until = min(due, rows + _FIRST_LOOK), rows + _LAST_LOOK
                if rows < until:
                    survey.add(piece)
                    if (rows := rows + len(piece.lines)) >= min(due, until):
                        due = rows + 1 if rows < _FIRST_LOOK else 2 * rows
                        self._check_key(survey, roles, doubts=rows >= 4 * _FIRST_LOOK)
            yield piece
        self._check_key(survey, roles, doubts=rows >= _FIRST_LOOK)

    def _check_key(self, survey: Survey, roles: Roles, doubts: bool) -> None:
        names, key = self._grid.names, []
        used = {index for index in roles.key if survey.columns[index].filled}
        try:
            contest = Contest(self._grid, survey, self._options, roles.channels * self._asked)
            key = [index for index in contest.key() if survey.columns[index].filled]
            if not (key or used):
                contest.refuse_hidden_sensors(roles.channels)
        except ValueError as error:
            if doubts and isinstance(error, InDoubt) and error.flag == "--key":
                raise
        named = all(naming(names[index]) >= Naming.IDENTIFIER for index in key)
        if used < set(key) and (named or survey.sample.rows >= _FIRST_LOOK):
            name = ",".join(names[index] for index in key)
            cause = f"{name!r} turns out to tell several sensors apart"
            raise InDoubt(cause, "--key", [printable(name), "none"])

    def _make_out(
        self, grid: Grid, options: TableOptions, expected: Expected, live: bool, may_sort: bool
    ) -> None:
        """Read on as the first rows suggest, and read again only if the whole says otherwise."""
        asked = (*expected.names, options.labels, options.key)
        grid = with_marks_applied(grid, [grid.find(name) for name in asked if name])
        grid, options = widen(grid, options, expected.names, live)
        survey = Survey(grid.names)
        columns = survey.columns

        def reader_so_far() -> RowReader:
            roles = assign_roles(grid, survey, options, expected)
            stem = Path(self.name.removesuffix(".gz")).stem
            return RowReader(grid, columns, roles, options, stem, self._wanted_units)

        trial, started = None, False
        for piece in grid.pieces():
            survey.add(piece)
            try:
                if not started and (len(piece.lines) or piece.bad):
                    started = True
                    trial = _Pass(reader_so_far())
                if trial:
                    trial.add(piece)
            except ValueError:  # which later rows may settle
                trial = None
        if not live and not columns[0].rows:
            raise ValueError("there are no rows of readings")
        reader = reader_so_far()
        if trial is None or trial.reader.choices != reader.choices:
            trial = _Pass(reader)
            for piece in grid.pieces():  # this finds ambiguous dates before any row is handed on
                trial.add(piece)
        self._grid, self._reader, self._spool = grid, trial.reader, None if live else trial.spool
        self.channels = tuple(grid.names[index] for index in reader.roles.channels)
        self.units = tuple(reader.units)
        self._options, self._asked = options, bool(expected.names or expected.words)
        keys = [columns[index] for index in reader.roles.key]
        sure = any(each.filled and naming(each.name) >= Naming.DEVICE_ID for each in keys)
        self._watches = live and options.key is None and not sure
        clock = trial.reader.clock
        if clock and may_sort and not trial.in_order:
            self._order = order.time_order(self._as_written(trial.reader), clock)
        self._facts = reader.roles.describe(columns, clock.describe() if clock else "")
        self._facts += [*grid.notes, *["the rows are put in time order"] * self.reordered]

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{printable(self.name)}: {error}") from None


class _Pass:
    """What one reader makes of a table's pieces."""

    def __init__(self, reader: RowReader) -> None:
        self.reader, self.spool, self.in_order = reader, Spool(), True
        self._last = order.LastTimes()

    def add(self, piece: Piece) -> None:
        batch = self.reader.read(piece)
        if self.in_order and self.reader.clock:
            self.in_order = self._last.go_on(batch, self.reader.clock)
        self.spool.add(batch)


def _text(
    source: Path | io.BufferedIOBase, sheet: str | None
) -> tuple[Text | None, list[str] | None]:
    """The source's lines, or None for Parquet; and if it is a workbook, notes on that."""
    if not isinstance(source, Path):
        return Text(partial(nullcontext, source), live=True), None
    if not source.is_file():  # a named pipe can be read only once
        return Text(partial(open, source, "rb"), live=True), None
    with source.open("rb") as file:
        start = file.read(64)
    if stored := _STORED.match(start):
        kind = stored[1].decode()
        raise ValueError(
            f"this is a {kind} file, and no table" + ": give it with --model" * (kind == "model")
        )
    if start.startswith(b"SQLite format"):
        raise ValueError("this is a database, and no table: give a state file with --state")
    if start.startswith(WORKBOOK_STARTS):
        content, notes = sheet_as_text(source, sheet)
        return Text(partial(io.BytesIO, content), live=False), notes
    if start.startswith(b"PAR1"):
        return None, None
    opener = gzip.open if start.startswith(b"\x1f\x8b") else open
    return Text(partial(opener, source, "rb"), live=False), None


def _await_every_column(text: Text, grid: Grid) -> None:
    """A blank cell does not show whether its column is a channel."""
    while True:
        survey = Survey(grid.names)
        for piece in grid.pieces():
            survey.add(piece)
        blank = any(c.kind == Kind.MISSING and not is_like(c.name, REMARK) for c in survey.columns)
        if not (blank and survey.columns[0].rows < _LONGEST_BLANK and text.extend_head()):
            return


def _text_grid(text: Text, blocks: Blocks, expected: Expected) -> Grid | None:
    """The text's grid, as soon as a row of data has come. None for a stream that had none."""
    while text.extend_head():
        options = blocks.options
        if not options.separator and are_points(text.head, expected.names):
            return points_grid(text, options.key, expected.names)
        printed = not options.separator and is_printed(text.head)
        if printed and (grid := printed_grid(text, expected.names)):
            return grid
        if is_json(text.head):
            grid = json_grid(text, blocks)
        else:
            waits = printed and text.live
            grid = None if waits else delimited_grid(text, options.separator, expected)
        if grid:
            return grid
    lines = [line for line in text.head if line.strip()]
    if text.live and len(lines) <= 1 and not is_json(lines):
        return None
    raise ValueError(
        f"there are no rows of readings: the table starts with {lines[0]!r:.80}"
        if lines
        else "the file is empty"
    )
