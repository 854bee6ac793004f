"""Many records as lines of text, with no object made for each.

Records that differ only in their key and their numbers share a template, which is one of them
written in the ordinary way with marks in those places. So a format is written down once.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from streamhmm.engine.recorder.record import Record
from streamhmm.engine.recorder.records import Records
from streamhmm.kernels.grouping import group
from streamhmm.kernels.records import table as at
from streamhmm.kernels.records.weave import weave
from streamhmm.kernels.runtime.language import BYTES_AT_ONCE
from streamhmm.kernels.runtime.layout import IntArray

FEW = 64  # rows, below which objects are quicker
SLICE = 1 << 16  # cells woven at a time, which stay in the cache
MARK = "\0"  # on both sides of a column's name in a template; no format leaves one in its text

_NUMPY = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z
_LATEST = 253_402_000_000  # orjson cannot write the last days of the year 9999


class Cells(NamedTuple):
    """A column as text. Each cell is followed by the separator, which none of them holds."""

    parts: Sequence[bytes | memoryview]
    separator: bytes


class LineFormat(NamedTuple):
    lines: Callable[[Sequence[Record]], bytes]  # the ordinary way
    template: Callable[[Record], bytes]  # a record's line, with marks
    columns: Callable[[Records], dict[str, Cells]]  # the cells for the marks, by their names


def mark(name: str) -> str:
    return f"{MARK}{name}{MARK}"


def numbers(array: NDArray[Any]) -> Cells:
    """As JSON has them, row by row: null unless finite, and times in quotes."""
    text = orjson.dumps(np.ascontiguousarray(array).reshape(-1), option=_NUMPY)
    text = text.replace(b"+", b"") if b"+" in text else text  # msgspec writes 1e16
    return Cells([memoryview(text)[1:-1], b","], b",")


def times(records: Records) -> Cells:
    """Of those that have one."""
    micros = records.micros()
    return numbers(micros[~np.isnat(micros)])


def woven(records: Sequence[Record], form: LineFormat) -> bytes:
    """The same bytes as `form.lines` gives."""
    if not isinstance(records, Records) or len(records.table) < FEW or records.values is not None:
        return form.lines(list(records))
    if (records.table[:, at.TIME] > _LATEST).any():
        return form.lines(list(records))
    lines = io.BytesIO()
    lines.writelines(_parts(records, form))  # `join` would hold every slice's buffer at once
    return lines.getvalue()


def _parts(records: Records, form: LineFormat) -> Iterator[bytes | memoryview]:
    rare, rows = iter(zip(records.places, records.rare, strict=True)), records.table
    place, record = next(rare, (-1, None))
    step = max(FEW, SLICE // (rows.shape[1] - at.PROBABILITIES + 4))
    for first in range(0, len(rows), step):
        text, ends = _weave(Records(rows[first : first + step], records.names), form)
        done = 0
        while record and place < first + len(ends):
            yield text[done : (done := int(ends[place - first - 1]) if place > first else 0)]
            yield form.lines([record])
            place, record = next(rare, (-1, None))
        yield text[done : ends[-1]]
    if record:
        yield form.lines([record, *(later for _, later in rare)])


def _weave(records: Records, form: LineFormat) -> tuple[memoryview, IntArray]:
    """The lines of a table with no rare records, and where each ends."""
    columns, size = form.columns(records), len(records.table)
    _, starts, order = group(_likeness(records))
    parts: list[bytes | memoryview] = []
    pieces, firsts, offset, longest = list[int](), [], 0, 0
    numbered = {name.encode(): number for number, name in enumerate(columns)} | {b"": -1}
    for row in order[starts[:-1]].tolist():
        parts.append(template := form.template(records[row]))
        firsts.append(len(pieces) // 3)
        longest, split = max(longest, len(template)), template.split(MARK.encode())
        for fixed, name in zip(split[::2], [*split[1::2], b""], strict=True):
            pieces += offset, len(fixed), numbered[name]
            offset += len(fixed) + (len(name) + 2 if name else 0)
    templates, cursors, fixed_size = np.empty(size, np.int64), [], offset
    templates[order] = np.repeat(firsts, np.diff(starts))
    for cells in columns.values():
        cursors.append(offset)
        parts += cells.parts
        offset += sum(map(len, cells.parts))
    text = np.frombuffer(b"".join([*parts, bytes(BYTES_AT_ONCE)]), np.uint8)
    separators = np.array([ord(cells.separator) for cells in columns.values()])
    out = np.empty(size * longest + offset - fixed_size + BYTES_AT_ONCE, np.uint8)
    ends = np.empty(size, np.int64)
    weave(size, templates, np.array(pieces), text, np.array(cursors), separators, out, ends)
    return out.data, ends


def _likeness(records: Records) -> IntArray:
    """Equal for rows that can share a template."""
    table, states = records.table, len(records.names.previous)
    code = (table[:, at.PREVIOUS] * states + table[:, at.STATE]) * 4 + table[:, at.TYPE]
    for flag in table[:, at.ALARM], np.isnan(table[:, at.TIME]), np.isfinite(table[:, at.SURPRISE]):
        code = 2 * code + flag
    return code.astype(np.int64)
