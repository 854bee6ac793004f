"""JSON lines, as a grid."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from streamhmm.formats.tables.batch import BadRow
from streamhmm.formats.tables.grid import Block, Grid, fold
from streamhmm.formats.tables.text import Lines, Text

_MOST_FIELDS = 10_000
_START = re.compile(r"\s*(\{|\[\s*([-\d{\"]|null|$))")
# Numbers stay as they were written, like the cells of any other table.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


def is_json(head: Sequence[str]) -> bool:
    starts = [bool(_START.match(line)) for line in head[:100] if line.strip()]
    return any(starts) and (starts[0] or 2 * sum(starts) >= len(starts))


def json_grid(text: Text, wanted: Sequence[str]) -> Grid | None:
    """A column for every field of the text, or None while no line is a reading."""
    if text.head[0].strip() in ("[", "{"):
        raise ValueError("this JSON is spread over many lines: write one reading on each line")
    spellings: dict[str, None] = {}
    for lines in text:
        for _, fields in _readings(lines, wanted, []):
            spellings.update(dict.fromkeys(fields))
        if len(spellings) > _MOST_FIELDS:
            raise ValueError(f"the readings have more than {_MOST_FIELDS:,} different fields")
    if not spellings:
        return None
    names = list(spellings)
    named = not all(map(str.isdecimal, names))
    if text.live and named:  # a field may come only later
        seen = set(map(fold, names))
        names += [name for name in (*wanted, "time", "key") if fold(name) not in seen]
    exact = {name: index for index, name in enumerate(names)}
    folded = {fold(name): index for index, name in enumerate(names)}

    def blocks() -> Iterator[Block]:
        for lines in text:
            numbers, rows, bad = [], [], list(lines.bad)
            for line, fields in _readings(lines, wanted, bad):
                row = [""] * (len(names) + 1)  # the last takes the fields that have no column
                for name, cell in fields.items():
                    row[exact[name] if name in exact else folded.get(fold(name), -1)] = cell
                numbers.append(line)
                rows.append(row[:-1])
            yield Block(numbers, rows, bad)

    return Grid(names, blocks, named=named, decimal=".", sparse=True)


def _readings(
    lines: Lines, wanted: Sequence[str], bad: list[BadRow]
) -> Iterator[tuple[int, dict[str, str]]]:
    for line, text in enumerate(lines.texts, lines.first):
        if not text.strip():
            continue
        try:
            value = _decode(text)
            many = isinstance(value, list) and any(isinstance(item, dict) for item in value)
            for reading in value if many else [value]:
                yield line, dict(_cells(_by_name(reading, wanted)))
        except json.JSONDecodeError as error:
            bad.append(BadRow(line, f"not JSON: {error.msg}, at character {error.colno}"))
        except RecursionError:
            bad.append(BadRow(line, "the JSON is nested too deeply"))


def _by_name(reading: Any, wanted: Sequence[str]) -> dict[str, Any]:
    """Bare values take the wanted names if there are as many, else their positions."""
    if isinstance(reading, dict):
        return reading
    values = reading if isinstance(reading, list) else [reading]
    names = wanted if len(wanted) == len(values) else map(str, range(1, len(values) + 1))
    return dict(zip(names, values, strict=True))


def _cells(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{name}.")
        else:
            yield prefix + name, (value or "null") if isinstance(value, str) else json.dumps(value)
