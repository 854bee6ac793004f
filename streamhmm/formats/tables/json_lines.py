"""JSON lines, as a grid."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC
from operator import attrgetter
from typing import Any

import msgspec

from streamhmm.formats.messages.fields import flattened, from_metrics, mended
from streamhmm.formats.tables.batch import BadRow
from streamhmm.formats.tables.blocks import Blocks
from streamhmm.formats.tables.cells import MANY_CELLS, CellColumn, count_lines, cut_plain
from streamhmm.formats.tables.grid import Grid, Piece, fold
from streamhmm.formats.tables.text import Lines, Text

_MOST_FIELDS = 10_000
_LONGEST_LIST = 16  # whose items are columns unasked
_START = re.compile(r"[\s\0]*(\{|\[\s*([-\d{\"]|null|$))")
# Numbers stay as they were written, like the cells of any other table.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
_ENCODER, _ABSENT = msgspec.json.Encoder(), msgspec.Raw(b" ")


def is_json(head: Sequence[str]) -> bool:
    starts = [bool(_START.match(line)) for line in head[:100] if line.strip()]
    return any(starts) and (starts[0] or 2 * sum(starts) >= len(starts))


def json_grid(text: Text, blocks: Blocks) -> Grid | None:
    """A column for every field of the text, or None while no line is a reading."""
    plain = _PlainLines(next(filter(str.strip, text.head), ""))
    spellings = dict.fromkeys(plain.names)
    for lines in text:
        if not plain.objects(lines):
            for _, fields in _rows(lines, blocks, []):
                spellings.update(dict.fromkeys(fields))
        if len(spellings) > _MOST_FIELDS:
            raise ValueError(f"the readings have more than {_MOST_FIELDS:,} different fields")
    if not spellings:
        return None
    names = list(spellings)
    named = not all(map(str.isdecimal, names))
    if text.live and named:  # a field may come only later
        seen = set(map(fold, names))
        names += [name for name in (*blocks.wanted, "time", "key") if fold(name) not in seen]
    exact = {name: index for index, name in enumerate(names)}
    folded = {fold(name): index for index, name in enumerate(names)}

    def pieces() -> Iterator[Piece]:
        for lines in text:
            if piece := plain.piece(lines):
                others = [CellColumn.of([""] * len(piece.lines))] * (len(names) - len(plain.names))
                yield piece._replace(columns=[*piece.columns, *others])
                continue
            numbers, rows, bad = [], [], list(lines.bad)
            for line, fields in _rows(lines, blocks, bad):
                row = [""] * (len(names) + 1)  # the last takes the fields that have no column
                for name, cell in fields.items():
                    row[exact[name] if name in exact else folded.get(fold(name), -1)] = cell
                numbers.append(line)
                rows.append(row[:-1])
            yield Piece.of_rows(numbers, rows, len(names), bad)

    return Grid(names, pieces, named=named, decimal=".", sparse=True)


class _PlainLines:
    """Many lines at once, if each is an object with none but the first line's fields."""

    def __init__(self, first_line: str) -> None:
        self.names: list[str] = []
        self._paths: list[str] = []
        self._objects = 0  # in a line
        with suppress(ValueError, RecursionError):
            if isinstance(example := _decode(first_line), dict) and len(example) <= _MOST_FIELDS:
                self._decode = msgspec.json.Decoder(self._shape(example, "")).decode
                self.names = list(dict(flattened(example)))

    def objects(self, lines: Lines) -> list[Any]:
        """None at all unless every line is plain: no field is a list, or has an escape."""
        content = lines.content
        if not 1 < len(self.names) == len(self._paths) or b"[" in content or b"\\" in content:
            return []
        count = count_lines(content)
        if count < MANY_CELLS or content.count(b"{") != self._objects * count or b'""' in content:
            return []
        try:
            return list(map(self._decode, content.split(b"\n")[:-1]))
        except (msgspec.MsgspecError, RecursionError):
            return []

    def piece(self, lines: Lines) -> Piece | None:
        """The fields, as they were written, are set out as delimited lines."""
        if not (objects := self.objects(lines)):
            return None
        lists = _ENCODER.encode_lines(map(attrgetter(*self._paths), objects))
        cut = cut_plain(lists.translate(None, b"[]"), ",", len(self.names), len(self.names))
        return cut and Piece(cut[0] + lines.first, cut[1], lines.bad)

    def _shape(self, example: dict[str, Any], path: str) -> Any:
        self._objects += 1
        fields: list[Any] = []
        for number, value in enumerate(example.values()):
            if isinstance(value, dict):
                fields.append((f"f{number}", self._shape(value, f"{path}f{number}.")))
            else:
                fields.append((f"f{number}", msgspec.Raw, _ABSENT))
                self._paths.append(f"{path}f{number}")
        names = {f"f{number}": name for number, name in enumerate(example)}
        strict: dict[str, Any] = {"forbid_unknown_fields": True, "kw_only": True, "gc": False}
        return msgspec.defstruct("Fields", fields, rename=names, **strict)


def _rows(lines: Lines, blocks: Blocks, bad: list[BadRow]) -> Iterator[tuple[int, dict[str, str]]]:
    for line, text in enumerate(lines.texts, lines.first):
        if not text.strip("\0 \t"):
            continue
        try:
            for reading in _readings(_parsed(text), blocks):
                for row in blocks.rows(dict(flattened(_by_name(reading, blocks.wanted)))):
                    yield line, _cells(row, blocks.wanted)
        except json.JSONDecodeError as error:
            bad.append(BadRow(line, f"not JSON: {error.msg}, at character {error.colno}"))
        except ValueError as error:
            bad.append(BadRow(line, str(error)))
        except RecursionError:
            bad.append(BadRow(line, "the JSON is nested too deeply"))


def _parsed(text: str) -> Any:
    try:
        return _decode(text)
    except json.JSONDecodeError:
        return _decode(mended(text))


def _readings(value: Any, blocks: Blocks) -> list[Any]:
    options = blocks.options
    wanted = [*blocks.wanted, *filter(None, [options.key, options.labels])]
    many = isinstance(value, list) and any(isinstance(item, dict) for item in value)
    metrics = from_metrics(value, wanted, options.time or "time", options.timezone or UTC)
    # A list in which names come again is a whole table, whose items have more to say.
    if metrics and not (many and len(metrics) > 1):
        return metrics
    return value if many else [value]


def _by_name(reading: Any, wanted: Sequence[str]) -> dict[str, Any]:
    """Bare values take the wanted names if there are as many, else their positions."""
    if isinstance(reading, dict):
        return reading
    values = reading if isinstance(reading, list) else [reading]
    names = wanted if len(wanted) == len(values) else map(str, range(1, len(values) + 1))
    return dict(zip(names, values, strict=True))


def _cells(row: dict[str, Any], wanted: Sequence[str]) -> dict[str, str]:
    """A short list's items have columns of their own, as do those that are wanted."""
    cells: dict[str, str] = {}
    for name, value in row.items():
        if type(value) is list and value:
            short, asked = len(value) <= _LONGEST_LIST, set(map(fold, wanted))
            items = flattened({name: value}, lists=True)
            cells |= {own: _cell(item) for own, item in items if short or fold(own) in asked}
        if type(value) is not list or not value or fold(name) in map(fold, wanted):
            cells[name] = _cell(value)
    return cells


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value or "null"
    return "null" if value == [] else json.dumps(value)
