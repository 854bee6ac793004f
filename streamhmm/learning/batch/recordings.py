"""What users give `fit`, laid end to end as one array of readings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.kernels.runtime.layout import Array
from streamhmm.model import arguments
from streamhmm.model.inference import Series
from streamhmm.model.readings import NUMERIC, Encoder, as_array, is_missing, named_columns
from streamhmm.model.times import all_epoch_seconds, index_levels, steps_of, times_of


class Encoded(NamedTuple):
    readings: Series
    interval: float | None
    labels: Array | None  # each reading's state, or NaN
    states: Sequence[str] | None


class Recordings:
    """One sequence or several, each with its labels and times if there are any."""

    def __init__(self, X: Any, labels: Any, times: Any, several: bool = False) -> None:
        if isinstance(labels, str) and labels in (named_columns(X) or ()):
            raise ValueError(
                f"labels is a name: give frame[{labels!r}], and leave that column out of X"
            )
        if isinstance(X, list | tuple) and len(X) > 0 and not several:
            several = all(map(_is_sequence, X)) or _is_nested(labels) or _is_nested(times)
        self._given, self._several = X if several else [X], several
        self._sequences = list(map(_as_table, self._given))
        self._labels = self._for_each("labels", labels, several)
        self._times = self._for_each("times", times, several)
        indexed = list(map(times_of, self._given, self._times or [None] * len(self._given)))
        self.are_indexed = self._times is None and any(each is not None for each in indexed)
        self._times = indexed if self.are_indexed else self._times

    @property
    def are_bare(self) -> bool:
        """Whether they are arrays with no times, in which there is nothing to find."""
        return not self._times and not any(isinstance(each, Mapping) for each in self._sequences)

    def with_keys(self, key: Any) -> Iterator[tuple[Any, Any, Any, Any]]:
        """Each sequence with its labels, times and key. A key may be a level of an index."""
        count = len(self._sequences)
        shared = key is None or isinstance(key, str | bool)
        keys = [key] * count if shared else self._for_each("key", key, self._several) or []
        labels = self._labels or [None] * count
        for given, (table, times), own_labels, own in zip(
            self._given, self, labels, keys, strict=True
        ):
            levels = index_levels(given, of_times=False) if index_levels(given, True) else []
            if own is None and levels:
                own = np.array(list(zip(*levels, strict=True)), object)
            elif isinstance(own, str):
                own = next((x for x in index_levels(given, False) if x.name == own), own)
            yield table, own_labels, times, own

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        """Each sequence, and its times or None."""
        return zip(self._sequences, self._times or [None] * len(self._sequences), strict=True)

    def _for_each(self, name: str, given: Any, several: bool) -> list[Any] | None:
        count = len(self._sequences)
        if given is not None and several and not (_is_nested(given) and len(given) == count):
            raise ValueError(f"X is {count} sequences, so {name} must be a list of {count} as well")
        return None if given is None else list(given) if several else [given]

    def columns(self, channels: Any) -> tuple[Sequence[str] | None, list[NDArray[Any]]]:
        """The channels' names if they have any, and each one's cells from all the sequences."""
        first = self._sequences[0]
        if channels is None and isinstance(first, Mapping) and _has_names(first):
            channels = list(first)
        if channels is not None:
            channels = [channels] if isinstance(channels, str) else list(channels)
        tables: list[list[NDArray[Any]]] = []
        for number, sequence in enumerate(self._sequences):
            with self._naming(number):
                tables.append(_columns(sequence, channels))
                if len(tables[-1]) != (count := len(channels or tables[0])) or not count:
                    raise ValueError(
                        f"X has {len(tables[-1])} channels, not {count or 'one or more'}"
                    )
        names = channels and arguments.names("channels", channels, len(channels))
        return names, [_joined(cells) for cells in zip(*tables, strict=True)]

    def encoded(
        self, encoder: Encoder, interval: float | None, states: Sequence[str] | None
    ) -> Encoded:
        """An interval or states that are not given come from the times and the labels."""
        parts = []
        for number, sequence in enumerate(self._sequences):
            with self._naming(number):
                parts.append(encoder.many(sequence))
        sizes = [len(part) for part in parts]
        if not sum(sizes):
            raise ValueError("X has no readings to fit")
        steps, interval = self._steps(sizes, interval)
        return Encoded(Series(np.concatenate(parts), steps), interval, *self.known(sizes, states))

    def _steps(self, sizes: list[int], interval: float | None) -> tuple[Array, float | None]:
        """The steps to each reading, and the interval: the given one, else the median spacing."""
        seconds = []
        for number, size in enumerate(sizes):
            with self._naming(number):
                times = self._times[number] if self._times else None
                seconds.append(all_epoch_seconds(np.zeros(size) if times is None else times, size))
        spacings = np.concatenate([np.diff(each) for each in seconds])
        if interval is None and (spacings > 0).any():
            interval = _usual(spacings[spacings > 0])
        return np.concatenate([steps_of(each, interval or 1.0) for each in seconds]), interval

    def known(
        self, sizes: list[int], states: Sequence[str] | None
    ) -> tuple[Array | None, Sequence[str] | None]:
        """Each reading's state or NaN, and the states: the given ones, else the sorted labels."""
        if self._labels is None:
            return None, states
        cells: list[Any] = []
        for number, (given, size) in enumerate(zip(self._labels, sizes, strict=True)):
            column = as_array(
                [None] * size if given is None else list(given) if isinstance(given, str) else given
            )
            with self._naming(number):
                if column.shape not in ((size,), (size, 1)):
                    raise ValueError(f"labels has shape {column.shape}, but X has {size} readings")
            cells += column.ravel().tolist()
        texts = {cell: _text(cell) for cell in set(cells) if not is_missing(cell) and cell != ""}
        if not texts:
            raise ValueError("every label is missing: label some readings, or give no labels")
        if states is None:
            numbered = all(isinstance(cell, Real) for cell in texts)
            ordered = sorted(texts) if numbered else sorted(texts, key=_text)
            states = list(dict.fromkeys(texts[cell] for cell in ordered))
        if unknown := set(texts.values()).difference(states):
            raise ValueError(f"the label {min(unknown)!r} is none of the states {list(states)}")
        position = {name: at for at, name in enumerate(states)}
        return np.array(
            [position[texts[c]] if c in texts else np.nan for c in cells], float
        ), states

    @contextmanager
    def _naming(self, number: int) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            place = f"sequence {number}: " if len(self._sequences) > 1 else ""
            raise ValueError(f"{place}{error}") from None


def _usual(spacings: Array) -> float:
    """The median, but not of the moments between the few readings of a radio's burst."""
    within = spacings < min(0.5, np.quantile(spacings, 0.85) / 50)
    return float(np.median(spacings[~within] if within.mean() > 0.3 else spacings))


def _is_sequence(item: Any) -> bool:
    if isinstance(item, Mapping):
        return any(np.ndim(column) for column in item.values())
    return len(getattr(item, "shape", ())) > 0


def _is_nested(given: Any) -> bool:
    return isinstance(given, list | tuple) and any(
        isinstance(item, list | tuple | range) or _is_sequence(item) for item in given[:100]
    )


def _has_names(columns: Mapping[Any, Any]) -> bool:
    return any(isinstance(name, str) for name in columns)


def _as_table(sequence: Any) -> Mapping[Any, Any] | NDArray[Any]:
    if (columns := named_columns(sequence)) is not None:
        return columns
    if isinstance(name := getattr(sequence, "name", None), str) and name:  # a frame's column
        return {name: sequence}
    table = as_array(list(sequence) if isinstance(sequence, str) else sequence)
    if table.ndim == 1 and len(table) and all(isinstance(row, Mapping) for row in table):
        names = dict.fromkeys(name for row in table for name in row)
        return {name: [row.get(name) for row in table] for name in names}
    return table


def _columns(table: Mapping[Any, Any] | NDArray[Any], names: Any) -> list[NDArray[Any]]:
    if isinstance(table, Mapping):
        loose = {str(name).casefold(): name for name in table}
        wanted = names if names and _has_names(table) else list(table)
        found = [name if name in table else loose.get(str(name).casefold()) for name in wanted]
        if None in found:
            raise ValueError(f"there is no column {wanted[found.index(None)]!r} in {list(table)}")
        return [as_array(table[name]).ravel() for name in found]
    if table.ndim not in (1, 2) or (table.ndim == 1 and _is_nested(table[:1].tolist())):
        raise ValueError(
            "X must be (readings,) or (readings, channels), with rows of one length: "
            "give several sequences as a list of arrays"
        )
    return [table] if table.ndim == 1 else list(table.T)


def _joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    numeric = all(part.dtype.kind in NUMERIC for part in parts)
    return np.concatenate([part.astype(np.float64 if numeric else object) for part in parts])


def _text(label: Any) -> str:
    """Missing labels make floats of whole numbers, but 1.0 is still state "1"."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)
