"""One sensor's readings and commands that wait their turn."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamhmm.kernels.runtime.layout import Array


class Run(NamedTuple):
    """Readings in a row that have the same fields."""

    fields: tuple[str, ...]
    table: Array  # each reading's time, and then its fields

    def under(self, channels: Sequence[str]) -> Array:
        """The table with these channels as its fields, NaN where it has none."""
        if self.fields == channels:
            return self.table
        table = np.full((len(self.table), 1 + len(channels)), np.nan)
        table[:, 0] = self.table[:, 0]
        for column, name in enumerate(channels, 1):
            if name in self.fields:
                table[:, column] = self.table[:, 1 + self.fields.index(name)]
        return table


class Waitlist:
    """A command is its name. Its length counts each reading and each command."""

    def __init__(self, saved: Sequence[Any] = ()) -> None:
        self._items: deque[Run | str] = deque()
        self._size = 0
        for item in saved:
            self.add(item if isinstance(item, str) else Run(tuple(item[0]), item[1]))

    def __len__(self) -> int:
        return self._size

    def saved(self) -> list[Run | str]:
        return list(self._items)

    def runs(self) -> Iterator[Run]:
        return (item for item in self._items if not isinstance(item, str))

    def add(self, item: Run | str) -> None:
        self._items.append(item)
        self._size += 1 if isinstance(item, str) else len(item.table)

    def take_command(self) -> str | None:
        """The next item, if it is a command."""
        if not isinstance(command := self._items[0], str):
            return None
        self._items.popleft()
        self._size -= 1
        return command

    def take_readings(self, most: int, channels: Sequence[str]) -> Array:
        """The table of those before the next command, of which there must be one."""
        tables = []
        while most and self._items and not isinstance(run := self._items[0], str):
            self._items.popleft()
            if len(run.table) > most:
                self._items.appendleft(Run(run.fields, run.table[most:]))
            tables.append(Run(run.fields, run.table[:most]).under(channels))
            most -= len(tables[-1])
            self._size -= len(tables[-1])
        return np.concatenate(tables)
