"""What Python gives `fit`, made into sensors' readings as a file's rows are."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.formats.tables import Batch, TableOptions
from streamhmm.formats.tables.cells import CellColumn
from streamhmm.formats.tables.clock import AmbiguousDate
from streamhmm.formats.tables.grid import Grid, Piece
from streamhmm.formats.tables.roles import Contest, InDoubt, check_one_sensor
from streamhmm.formats.tables.survey import Survey
from streamhmm.formats.times import parse_duration
from streamhmm.learning.batch.recordings import Recordings
from streamhmm.model.readings import NUMERIC, as_array, is_missing
from streamhmm.model.times import all_epoch_seconds
from streamhmm.service.intake.on_change import step_of_changes
from streamhmm.service.intake.recording import for_fitting, has_echoes
from streamhmm.service.limits import EVERY

_FIRST_ROWS, _LATER_ROWS = 3000, 1000  # that are looked at to find the time and the key
_MOST_COLUMNS = 64


class Arranged(NamedTuple):
    X: list[Any]
    labels: list[Any] | None
    times: list[Any] | None
    channels: Sequence[str] | None
    held: dict[str, Any]  # what the model must remember


def arranged(recordings: Recordings, key: Any, every: Any, channels: Any) -> Arranged | None:
    """None if the recordings will do as they are."""
    if every:
        every = parse_duration(every, *EVERY)
    parts = recordings.with_keys(key)
    tables, labels, times, changed = [], [], [], recordings.are_indexed
    for table, own_labels, given_times, own_key in parts:
        table, seconds, owners = _split(table, given_times, own_key, channels)
        changed |= owners is not None or (seconds is not None and given_times is None)
        tables.append((table, owners))
        labels.append(own_labels)
        times.append(seconds)
    if not changed and all(each is None for each in times):
        if every:
            raise ValueError("every needs times: give times=, or a frame with a DatetimeIndex")
        return None
    bare = Recordings([table for table, _ in tables], None, None, several=True)
    names, columns = bare.columns(channels)
    sequences, values, end = [], _stacked(columns), 0
    for (table, owners), own_labels, seconds in zip(tables, labels, times, strict=True):
        start, end = end, end + _length(table)
        batch = _batch(values[start:end], seconds, owners, own_labels)
        if owners is None and key is None and seconds is not None and values.dtype.kind in NUMERIC:
            first = batch.take(np.argsort(seconds, kind="stable")[:_FIRST_ROWS])
            with _doubts_as_keywords():
                check_one_sensor(first.times, dict(enumerate(first.values.T.astype(float))))
        for rows in batch.rows_by_key().values():
            sorts = (changed or every) and np.isfinite(own := batch.times[rows]).all()
            sequences.append(batch.take(rows[np.argsort(own, kind="stable")] if sorts else rows))
    every = step_of_changes(sequences) if every is None else every or None
    held: dict[str, Any] = {}
    if every or any(map(has_echoes, sequences)):
        sequences, held = for_fitting(sequences, every)
    elif not changed:
        return None
    labelled, timed = (any(each is not None for each in given) for given in (labels, times))
    return Arranged(
        [sequence.values for sequence in sequences],
        [sequence.labels for sequence in sequences] if labelled else None,
        [sequence.times for sequence in sequences] if timed else None,
        names,
        held,
    )


def _split(table: Any, times: Any, key: Any, channels: Any) -> tuple[Any, Any, Any]:
    """The table without its time and key, its epoch seconds, and its sensors' numbers; or None."""
    size = _length(table)
    seconds = None if times is None else all_epoch_seconds(times, size)
    keys = None if key is None or key is False or isinstance(key, str) else [as_array(key)]
    if isinstance(table, Mapping) and all(isinstance(name, str) for name in table):
        columns = {name: as_array(column) for name, column in table.items()}
        named = ([key] if key in columns else key.split(",")) if isinstance(key, str) else []
        if len(columns.keys() & named) < len(named):
            raise ValueError(f"key is {key!r:.60}, but the columns are {list(columns)!r:.200}")
        keys = [columns.pop(name) for name in named] or keys
        if size and all(column.shape == (size,) for column in columns.values()):
            seconds, found = _time_and_key(columns, seconds, key is None, channels)
            keys, table = keys or found, columns
    elif isinstance(key, str):
        raise ValueError(f"key is the name {key!r:.60}, but X has no names: give the keys' array")
    if not keys:
        return table, seconds, None
    if keys[0].shape[:1] != (size,):
        raise ValueError(f"key has shape {keys[0].shape}, but there are {size} readings")
    rows = zip(*(map(str, each.tolist()) for each in keys), strict=True)
    return table, seconds, CellColumn(list(map("/".join, rows))).coded.codes


def _time_and_key(
    columns: dict[str, NDArray[Any]], seconds: Any, seeks_key: bool, channels: Any
) -> tuple[Any, list[NDArray[Any]]]:
    """Those that are found are taken out of the columns."""
    asked = {
        name.casefold() for name in ([channels] if isinstance(channels, str) else channels or ())
    }
    names = sorted(columns, key=lambda name: columns[name].dtype.kind == "f")[:_MOST_COLUMNS]
    if len(columns) < 2 or asked.issuperset(map(str.casefold, names)):
        return seconds, []
    size = len(columns[names[0]])
    later = np.linspace(_FIRST_ROWS, size, _LATER_ROWS // 50, endpoint=False).astype(int)
    rows = np.unique(
        np.r_[:_FIRST_ROWS, (later[:, None] + np.arange(50)).ravel()].clip(0, size - 1)
    )
    survey = Survey(names)
    survey.add(Piece(rows, [_cells(columns[name][rows]) for name in names]))
    options = TableOptions(time=None if seconds is None else "none")
    taken = [place for place, name in enumerate(names) if name.casefold() in asked]
    contest = Contest(Grid(names, lambda: iter(())), survey, options, taken)
    try:
        time = contest.time
    except ValueError:  # what is no sure time is a channel, or is left out by `channels`
        contest = Contest(Grid(names, lambda: iter(())), survey, TableOptions(time="none"), taken)
        time = []
    with _doubts_as_keywords():
        key = contest.key(times=None if seconds is None else seconds[rows]) if seeks_key else []
    if parts := [columns.pop(names[place]) for place in time]:
        seconds = None
        if len(parts) == 1 and parts[0].dtype.kind not in NUMERIC:
            with suppress(ValueError):
                seconds = all_epoch_seconds(parts[0], size)
        if seconds is None:
            try:
                seconds = contest.clock(time).read_all(list(map(_cells, parts)))
            except AmbiguousDate:
                raise ValueError("day and month cannot be told apart: give datetimes") from None
    return seconds, [columns.pop(names[place]) for place in key]


@contextmanager
def _doubts_as_keywords() -> Iterator[None]:
    try:
        yield
    except InDoubt as doubt:
        choices = (f"key={each!r}".replace("'none'", "False") for each in doubt.choices)
        raise ValueError(f"{doubt.cause}: give {' or '.join(choices)}") from None


def _cells(column: NDArray[Any]) -> CellColumn:
    if column.dtype.kind == "M":
        return CellColumn.of([*np.where(np.isnat(column), "", column.astype(str)).tolist()])
    return CellColumn.of(["" if is_missing(cell) else str(cell) for cell in column.tolist()])


def _length(table: Any) -> int:
    column = next(iter(table.values()), ()) if isinstance(table, Mapping) else table
    return len(np.atleast_1d(column) if isinstance(column, np.ndarray) else as_array(column))


def _stacked(columns: list[NDArray[Any]]) -> NDArray[Any]:
    values = np.column_stack(columns)
    if values.dtype == object:
        values[np.frompyfunc(is_missing, 1, 1)(values).astype(bool)] = nan
    return values


def _batch(values: NDArray[Any], seconds: Any, owners: Any, labels: Any) -> Batch:
    size = len(values)
    if labels is not None:
        labels = as_array(list(labels) if isinstance(labels, str) else labels).astype(object)
        if labels.shape not in ((size,), (size, 1)):
            raise ValueError(f"labels has shape {labels.shape}, but X has {size} readings")
        labels = labels.ravel()
    owners = np.zeros(size, np.int64) if owners is None else owners
    sensors = list(map(str, range(owners.max(initial=-1) + 1)))
    seconds = np.full(size, nan) if seconds is None else seconds
    return Batch(np.arange(size), sensors, owners, seconds, values, labels)
