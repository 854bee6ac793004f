"""Readings as users give them, turned into the floats that kernels take."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.emissions.base import Emission, Symbols
from streamhmm.emissions.categorical import unknown_symbol
from streamhmm.kernels.runtime.layout import Array

NUMERIC = "fiub"  # numpy's kinds of float, integer and truth value

Refuse = Callable[[int, str], object]  # is told of a row that is no reading, and why


class Encoder:
    """Missing becomes NaN, and a symbol its position. What is no reading raises ValueError."""

    def __init__(self, emission: Emission, channels: Sequence[str] | None) -> None:
        self._emission, self._channels = emission, channels
        self._count = emission.channel_count
        self._names = [f"channel {name!r}" for name in channels or range(self._count)]
        self._symbols = emission.channel_symbols
        self.has_symbols = any(self._symbols)
        self._positions = [symbols and _positions(symbols) for symbols in self._symbols]

    def one(self, reading: Any) -> Array:
        """(D,) from a number, a sequence, or a mapping by channel name."""
        cells = self._cells(reading)
        values = np.array([self._encode(cell, channel) for channel, cell in enumerate(cells)])
        for _, reason in self._refusals(values[None]):
            raise ValueError(reason)
        return values

    def many(self, readings: Any) -> Array:
        """(T, D), contiguous; the array that was given, where that will do."""

        def refuse(row: int, reason: str) -> None:
            raise ValueError(f"reading {row}: {reason}") from None

        return self._encode_all(readings, refuse)

    def checked(self, readings: Any) -> tuple[Array, dict[int, str]]:
        """As `many`, with each refused row all NaN and its reason given, in the rows' order.

        Only a fault of the whole table, such as a column too few, raises ValueError.
        """
        refused: dict[int, str] = {}
        values = self._encode_all(readings, refused.setdefault)
        if refused:
            values, refused = values.copy(), dict(sorted(refused.items()))
            values[list(refused)] = math.nan
        return values, refused

    def _encode_all(self, readings: Any, refuse: Refuse) -> Array:
        if isinstance(readings, str) and any(self._symbols):
            readings = list(readings)
        if (columns := named_columns(readings)) is not None:
            values = self._from_columns(self._pick(columns), refuse)
        elif plain := self._plain_columns(readings):
            values = self._from_columns(plain, refuse)
        else:
            table = self._table(readings, refuse)
            if table.dtype.kind in NUMERIC and not any(self._symbols):
                values = np.ascontiguousarray(table, dtype=np.float64)
            else:
                values = self._from_columns(list(table.T), refuse)
        for row, reason in self._refusals(values):
            refuse(row, reason)
        return values

    def _refusals(self, values: Array) -> Iterator[tuple[int, str]]:
        for wrong, reason in self._emission.refusals(values):
            if wrong.any():
                for row in np.flatnonzero(wrong.any(axis=1)).tolist():
                    at = wrong[row].argmax()
                    yield row, f"{values[row, at]:.15g} in {self._names[at]} is {reason}"

    def decode(self, values: Array) -> NDArray[Any]:
        """The reverse: symbols in place of their positions."""
        if self._emission.family == "categorical" and not any(self._symbols):
            return values.astype(np.int64)
        if not any(self._symbols):
            return values
        table = values.astype(object)
        for channel, symbols in enumerate(self._symbols):
            if symbols:
                table[:, channel] = np.array(symbols, object)[values[:, channel].astype(int)]
        return table

    def _cells(self, reading: Any) -> Sequence[Any]:
        if isinstance(reading, np.void) and (fields := reading.dtype.names):
            reading = {name: reading[name] for name in fields} if self._channels else reading.item()
        elif self._channels and any(self._match(list(getattr(reading, "_fields", ())))):
            reading = reading._asdict()
        elif not isinstance(reading, Mapping) and (columns := named_columns(reading)) is not None:
            picked = self._pick(columns)
            if len(picked[0]) != 1:
                raise ValueError(f"a table of {len(picked[0])} rows is not one reading")
            return [column[0] for column in picked]
        if hasattr(reading, "keys") and (
            isinstance(reading, Mapping) or any(isinstance(name, str) for name in reading.keys())  # noqa: SIM118
        ):
            found = self._match(list(reading.keys()))
            if all(name is None for name in found):
                raise ValueError(f"the reading has none of the channels {_listed(self._channels)}")
            return [None if name is None else reading[name] for name in found]
        cells = as_array(reading)
        if cells.ndim > 1 or cells.size != self._count:
            raise ValueError(f"a reading has shape {cells.shape}, but {self._expected()}")
        return list(cells.reshape(-1).tolist() if cells.dtype.kind in NUMERIC else cells.flat)

    def _expected(self) -> str:
        names = f": {_listed(self._channels)}" if self._channels else ""
        return f"the model has {self._count} channel{'s' * (self._count > 1)}{names}"

    def _match(self, given: list[Any]) -> list[Any]:
        """For each channel its name among those given, exactly or else ignoring case, or None."""
        if self._channels is None:
            raise ValueError("the model's channels have no names: give the values in their order")
        exact = set(given)
        if exact.issuperset(self._channels):
            return list(self._channels)
        loose = {str(name).casefold(): name for name in given if name not in self._channels}
        return [name if name in exact else loose.get(name.casefold()) for name in self._channels]

    def _pick(self, columns: Mapping[Any, Any]) -> list[NDArray[Any]]:
        names = list(columns)
        if self._channels and any(isinstance(name, str) for name in names):
            found = self._match(names)
            if absent := [c for c, name in zip(self._channels, found, strict=True) if name is None]:
                raise ValueError(f"there is no column {_listed(absent)} among {_listed(names)}")
            names = found
        elif len(names) != self._count:
            raise ValueError(f"there are {len(names)} columns, but {self._expected()}")
        picked = [as_array(columns[name]) for name in names]
        if any(column.ndim != 1 or len(column) != len(picked[0]) for column in picked):
            shapes = ", ".join(str(column.shape) for column in picked)
            raise ValueError(f"the columns must be of one length, but have the shapes {shapes}")
        return picked

    def _plain_columns(self, readings: Any) -> list[NDArray[Any]]:
        """Those of a list of dicts that each have a plain number in every channel; else none."""
        if self.has_symbols or not self._channels:
            return []
        if type(readings) is not list or set(map(type, readings)) != {dict}:
            return []
        columns = [[row.get(name) for row in readings] for name in self._channels]
        plain = all({float, int}.issuperset(map(type, column)) for column in columns)
        return [np.array(column) for column in columns] if plain else []

    def _table(self, readings: Any, refuse: Refuse) -> NDArray[Any]:
        table = as_array(readings)
        if table.ndim == 1 and table.dtype == object and not all(map(_is_cell, table)):
            rows, table = table, np.empty((len(table), self._count), object)
            for number, row in enumerate(rows):
                try:
                    table[number] = np.fromiter(self._cells(row), object)
                except ValueError as error:
                    refuse(number, str(error))
        if table.ndim == 1 and (self._count == 1 or not len(table)):
            table = table.reshape(-1, self._count)
        if table.ndim != 2 or table.shape[1] != self._count:
            wanted = f"(readings, {self._count})"
            raise ValueError(f"X has shape {table.shape}, not {wanted}: {self._expected()}")
        return table

    def _from_columns(self, columns: list[NDArray[Any]], refuse: Refuse) -> Array:
        values = np.empty((len(columns[0]), self._count))
        for channel, column in enumerate(columns):
            if column.dtype.kind in NUMERIC and not self._symbols[channel]:
                values[:, channel] = column
                continue
            encoded: list[float] = []
            for cell in column if column.dtype.kind in "mM" else column.tolist():
                try:
                    encoded.append(self._encode(cell, channel))
                except ValueError as error:
                    refuse(len(encoded), str(error))
                    encoded.append(math.nan)
            values[:, channel] = encoded
        return values

    def _encode(self, cell: Any, channel: int) -> float:
        positions, symbols = self._positions[channel], self._symbols[channel]
        try:
            if positions:
                return math.nan if is_missing(cell) else positions[cell]
            return to_number(cell)
        except (KeyError, TypeError, ValueError):
            reason = unknown_symbol(symbols) if symbols else "not a number"
            if isinstance(cell, date | np.datetime64):
                reason = "a time: give it in `times`, and leave its column out of the channels"
            raise ValueError(f"{repr(cell)[:60]} in {self._names[channel]} is {reason}") from None


def _positions(symbols: Symbols) -> dict[object, float]:
    """A whole number and its text are one symbol, as files and messages do not tell them apart."""
    spelt: dict[object, float] = {}
    for position, symbol in enumerate(symbols):
        if isinstance(symbol, int):
            spelt[str(symbol)] = position
        elif (
            isinstance(symbol, str)
            and symbol.isdecimal()
            and len(symbol) < 16
            and str(int(symbol)) == symbol
        ):
            spelt[int(symbol)] = position
    return spelt | {symbol: float(position) for position, symbol in enumerate(symbols)}


def is_missing(cell: Any) -> bool:
    if isinstance(cell, float | np.floating):
        return not math.isfinite(cell)
    return cell is None or cell is np.ma.masked or type(cell).__name__ in ("NAType", "NaTType")


def to_number(cell: Any) -> float:
    if type(cell) is float:
        return cell
    if isinstance(cell, complex | np.complexfloating | np.datetime64 | np.timedelta64 | np.ndarray):
        raise TypeError
    try:
        return math.nan if is_missing(cell) and not isinstance(cell, np.floating) else float(cell)
    except OverflowError:  # an integer beyond any float is still a reading
        return sys.float_info.max if cell > 0 else -sys.float_info.max


def _is_cell(value: Any) -> bool:
    return isinstance(value, str) or not isinstance(value, Iterable | np.void)


def _has_names_or_mask(kind: type) -> bool:
    named = hasattr(kind, "keys") or hasattr(kind, "_fields")
    return named or issubclass(kind, np.ma.MaskedArray | np.void)


def _listed(names: Iterable[Any] | None) -> str:
    listed = [repr(name)[:60] for name in names or ()]
    return ", ".join(listed[:20]) + ", ..." * (len(listed) > 20)


def _narwhals(data: Any, **options: bool) -> Any:
    """A frame or series of any library, else None."""
    if type(data).__module__.partition(".")[0] in ("builtins", "numpy"):
        return None
    import narwhals

    wrapped = narwhals.from_native(data, pass_through=True, **options)
    if isinstance(wrapped, narwhals.LazyFrame):
        return wrapped.collect()
    return wrapped if isinstance(wrapped, narwhals.DataFrame | narwhals.Series) else None


def named_columns(data: Any) -> Mapping[Any, Any] | None:
    """The columns of a frame, a mapping or a structured array, else None."""
    if isinstance(data, Mapping):
        return data
    if isinstance(data, np.ndarray):
        return {name: data[name] for name in data.dtype.names} if data.dtype.names else None
    frame = _narwhals(data)
    return None if frame is None else frame.to_dict()


def as_array(data: Any) -> NDArray[Any]:
    """An array with masked cells missing, in which numbers never turn into text."""
    if isinstance(data, np.ndarray):
        if type(data) is np.ndarray or not np.ma.isMaskedArray(data):
            return np.asarray(data)
        kind = np.float64 if data.dtype.kind in NUMERIC else object
        return np.where(np.ma.getmaskarray(data), math.nan, np.ma.getdata(data).astype(kind))
    if (
        not isinstance(data, int | float)
        and (series := _narwhals(data, allow_series=True)) is not None
    ):
        if getattr(getattr(series, "dtype", None), "time_zone", None):
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return np.asarray(series.to_numpy())
    if isinstance(data, Iterable) and iter(data) is data:
        data = list(data)
    if isinstance(data, list | tuple) and any(map(_has_names_or_mask, set(map(type, data)))):
        return np.fromiter(data, object)  # stacking such rows would drop their names or masks
    try:
        array = np.asarray(data)
    except ValueError:  # ragged
        return np.fromiter(data, object)
    return np.asarray(data, object) if array.dtype.kind in "US" else array
