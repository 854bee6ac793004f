"""A JSON line that is a block of samples, as a row for each. Its numbers are still text."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC
from typing import Any, NamedTuple

from streamhmm.formats.tables.grid import fold
from streamhmm.formats.tables.names import TIME, Naming, is_like, naming
from streamhmm.formats.tables.options import TableOptions
from streamhmm.formats.times import parse_time

_NUMBER = re.compile(r"-?(\d+(\.\d*)?([eE][-+]?\d+)?|Infinity)|NaN")


class Blocks(NamedTuple):
    """What a line is read by."""

    wanted: Sequence[str]  # the channels, if they are known
    options: TableOptions
    step: float  # between samples that have no rate

    def rows(self, fields: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Any other line is one row. ValueError says what is wrong with a block."""
        if columns := _columns(fields):
            rows = zip(*columns.values(), strict=True)
            keys = {
                name: cell for name, cell in fields.items() if naming(name) >= Naming.IDENTIFIER
            }
            yield from (keys | dict(zip(columns, row, strict=True)) for row in rows)
            return
        if not (arrays := self._arrays(fields)):
            yield fields
            return
        if len(lengths := set(map(len, arrays.values()))) > 1:
            raise ValueError(f"a block's channels must have one length, not {sorted(lengths)}")
        named = {fold(name): name for name in fields if name not in arrays}
        rate, time = fields.get(named.get("rate", "")), named.get(fold(self.options.time or "time"))
        if rate is not None and not (_is_number(rate) and 1e-6 <= float(rate) <= 1e9):
            raise ValueError(f"the rate {rate!r:.60} is not a number of samples a second")
        shared = {name: fields[name] for name in named.values() if not self._counts(name, fields)}
        start = (
            parse_time(fields[time], self.options.timezone or UTC)
            if time and fields[time]
            else None
        )
        for number, samples in enumerate(zip(*arrays.values(), strict=True)):
            if time and start is not None:
                shared[time] = repr(start + (number / float(rate) if rate else number * self.step))
            yield shared | dict(zip(arrays, samples, strict=True))

    def _arrays(self, fields: dict[str, Any]) -> dict[str, Any]:
        """The channels, if all of them are arrays."""
        if list not in map(type, fields.values()):
            return {}
        wanted = set(map(fold, self.wanted))
        lists = {fold(name) for name, cell in fields.items() if type(cell) is list}
        if any(name.rpartition(".")[0] in lists for name in wanted):
            return {}
        if not (found := {name: cell for name, cell in fields.items() if fold(name) in wanted}):
            rated = any(fold(name) == "rate" and _is_number(fields[name]) for name in fields)
            found = {
                name: cell
                for name, cell in fields.items()
                if (type(cell) is list and any(each is None or _is_number(each) for each in cell))
                or (not rated and self._counts(name, fields))
            }
        return found if all(type(cell) is list and cell for cell in found.values()) else {}

    def _counts(self, name: str, fields: dict[str, Any]) -> bool:
        """Whether the field is a single number that could be a channel."""
        own = self.options.time or "time", self.options.key or "key", self.options.labels or "label"
        return _is_number(fields[name]) and fold(name) not in map(fold, own)


def _columns(fields: dict[str, Any]) -> dict[str, Any]:
    """A list of times, and the lists that are as long."""
    lists = {name: cell for name, cell in fields.items() if type(cell) is list}
    times = (cell for name, cell in lists.items() if is_like(name.rpartition(".")[2], TIME))
    size = len(next(times, ()))
    columns = {name: cell for name, cell in lists.items() if len(cell) == size}
    return columns if size and len(columns) > 1 else {}


def _is_number(cell: Any) -> bool:
    return type(cell) is str and bool(_NUMBER.fullmatch(cell))
