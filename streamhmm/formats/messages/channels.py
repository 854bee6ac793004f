"""The channels' values among a message's fields, and the words that devices write for them.

A reading's values are a list in the model's order or, with no model, a dict by channel name.
None is a channel that the message does not mention, and NaN one that it says is missing.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from math import inf, isfinite, nan
from typing import Any

from streamhmm.formats.messages.fields import LONGEST_NAME, Measured, flattened
from streamhmm.formats.tables.numbers import SWITCHES, is_missing, read_number, split_unit
from streamhmm.model.readings import to_number
from streamhmm.model.units import convert

Value = float | str | None
Values = list[Value] | dict[str, Value]
_ABSENT = object()


class NoValueError(ValueError):
    """A message has a channel, but what it says there is no value."""


class NoChannelError(ValueError):
    """A message mentions no channel."""


class KnownChannels:
    """A model's channels: their names, if it has any, and each one's text symbols and unit."""

    def __init__(
        self, names: Sequence[str], words: Sequence[Collection[str]], units: Sequence[str] = ()
    ) -> None:
        self.names, self.words, self.has_units = names, words, any(units)
        self._units = units or [""] * len(words)
        self._folded = [name.casefold() for name in names]
        self._wanted = lru_cache(1 << 12)(self._is_wanted)

    def wants(self, field: str) -> bool:
        """Whether the field is a channel, or holds one."""
        return self._wanted(field) if len(field) <= LONGEST_NAME else self._is_wanted(field)

    def is_symbol(self, text: str) -> bool:
        return any(text in words for words in self.words)

    def are_named_in(self, fields: Mapping[Any, Any]) -> bool:
        return any(find(fields, name, _ABSENT) is not _ABSENT for name in self.names)

    def absent(self) -> Values:
        return [None] * len(self.words)

    def _is_wanted(self, field: str) -> bool:
        start = field.casefold() + "."
        return not self.names or any(f"{name}.".startswith(start) for name in self._folded)

    def in_fields(self, fields: Mapping[Any, Any], others: Collection[str] = ()) -> Values:
        """`others` are the fields that cannot be a channel."""
        if not self.names:
            names = [name for name in fields if name not in others]
            if len(names) != 1:
                raise (ValueError if names else NoChannelError)(
                    f"the model's channels have no names to find among {names!r:.200}: "
                    "give the model `channels`, or use --channels"
                )
            return self.in_row([fields[names[0]]])
        try:
            cells = [fields[name] for name in self.names]
        except KeyError:
            cells = [find(fields, name, _ABSENT, self.names) for name in self.names]
            if all(cell is _ABSENT for cell in cells):
                raise NoChannelError(
                    f"none of the channels {list(self.names)} is among {list(fields)!r:.200}"
                ) from None
        return self._values(cells)

    def in_row(self, cells: Sequence[Any]) -> Values:
        count = len(self.words)
        if len(cells) == count:
            return self._values(list(cells))
        if not cells or (len(cells) == 1 and not has_value([_value(cells[0])])):
            return [nan] * count
        raise ValueError(f"the message has {len(cells)} values, but the model has {count} channels")

    def _values(self, cells: list[Any]) -> Values:
        for channel, cell in enumerate(cells):
            if type(cell) is not float or not isfinite(cell):
                cells[channel] = self._value(cell, channel)
        return cells

    def _value(self, cell: Any, channel: int) -> Value:
        if type(cell) is int and abs(cell) < 1e300:
            return float(cell)
        if isinstance(cell, float) and cell == -inf:  # missing, unless it is a log-likelihood
            return -inf
        words = self.words[channel]
        word = str(cell).lower() if isinstance(cell, bool) else cell
        if isinstance(word, str) and word in words:
            return word
        name, unit = repr(self.names[channel]) if self.names else channel, self._units[channel]
        if unit and (type(cell) is Measured or (type(cell) is str and split_unit(cell)[1])):
            try:
                if type(cell) is Measured:
                    return _value(convert(_value(cell), cell.unit, unit))
                return _value(read_number(cell, ".", unit))
            except ValueError as error:
                raise NoValueError(f"in channel {name}, {error}") from None
        try:
            return None if cell is _ABSENT else _value(cell)
        except ValueError:
            wanted = f"one of the symbols {sorted(words)!r:.200}" if words else "a number"
            raise NoValueError(f"{cell!r:.60} in channel {name} is not {wanted}") from None


class AnyChannels:
    """With no model, every field that holds a number is a channel."""

    names: Sequence[str] = ()
    has_units = False

    def wants(self, field: str) -> bool:
        return True

    def is_symbol(self, text: str) -> bool:
        return False

    def are_named_in(self, fields: Mapping[Any, Any]) -> bool:
        return False

    def absent(self) -> Values:
        return {}

    def in_fields(self, fields: Mapping[Any, Any], others: Collection[str] = ()) -> Values:
        values: dict[str, Value] = {}
        for name, cell in flattened(fields):
            with suppress(ValueError):
                if name not in others and not is_empty_list(cell):
                    values[name] = _value(cell)
        if not values:
            raise NoChannelError(f"there is no number in {fields!r:.200}")
        return values

    def in_row(self, cells: Sequence[Any]) -> Values:
        cells = cells or [None]
        return self.in_fields({"value": cells[0]} if len(cells) == 1 else dict(enumerate(cells, 1)))


def find(fields: Any, name: str, default: Any = None, taken: Collection[str] = ()) -> Any:
    """The field of this name, exactly or else ignoring case and those `taken`.

    A dot leads into an object, or into a list by position from 1: ENERGY.Power.2.
    """
    if isinstance(fields, list):
        fields = {str(position): item for position, item in enumerate(fields, 1)}
    if not isinstance(fields, Mapping):
        return default
    if name in fields:
        return fields[name]
    for exact in (True, False):
        for field, inner in fields.items():
            head, rest = name[: (size := len(str(field)))], name[size:]
            if head == field if exact else head.casefold() == str(field).casefold():
                if not rest and field not in taken:
                    return inner
                if rest[:1] == "." and (found := find(inner, rest[1:], _ABSENT)) is not _ABSENT:
                    return found
    return default


def has_value(values: Values) -> bool:
    for value in values.values() if isinstance(values, dict) else values:
        if value is not None and value == value != -inf:
            return True
    return False


def mentioned(values: Values) -> set[Any]:
    """The names or positions of the channels that are not absent."""
    pairs = values.items() if isinstance(values, dict) else enumerate(values)
    return {channel for channel, value in pairs if value is not None}


def merged(old: Values, new: Values) -> Values:
    """The new values, and the old ones of the channels that they do not mention."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: value for name, value in new.items() if value is not None}
    return [before if now is None else now for before, now in zip(old, new, strict=True)]


def is_empty_list(cell: Any) -> bool:
    return type(cell) is list and not cell


def _value(cell: Any) -> float:
    if type(cell) is Measured:
        cell = cell.number
    if is_empty_list(cell):
        return nan
    if isinstance(cell, str):
        if is_missing(cell):
            return nan
        cell = SWITCHES.get(cell.strip().lower(), cell)
    try:
        number = to_number(cell)
    except TypeError:
        raise ValueError from None
    return number if isfinite(number) else nan
