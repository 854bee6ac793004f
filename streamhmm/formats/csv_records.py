"""Records as rows of CSV, in which a spreadsheet finds no formula."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from functools import lru_cache

import numpy as np

from streamhmm.engine.recorder.fields import further_fields
from streamhmm.engine.recorder.record import JSON, Record
from streamhmm.engine.recorder.records import Records
from streamhmm.formats.weaving import Cells, LineFormat, mark, numbers, times, woven
from streamhmm.kernels.records import table as at
from streamhmm.presentation.terminal import printable

COMMON = "type,key,index,time,state,confidence,surprise,alarm,previous,channels"

_FIELDS = frozenset([*Record.__struct_fields__, "confidence"])
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each.
_FORMULA = re.compile(r"""(^|;)(?=[ "]*[-=+@\uff0b\uff0d\uff1d\uff20])""")


def columns_for(types: Collection[str], states: Sequence[str], routed: bool) -> list[str]:
    """Those that not every file has come last, so that the others keep their places."""
    shares = dict.fromkeys(map(_share, states))
    return [*COMMON.split(","), *shares, *["route"] * routed, *further_fields(types)]


class CsvRecords:
    """A column that a record has no value for is left blank."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = columns
        self.header = _line(map(_quoted, columns))
        self._format = LineFormat(self._lines, self._template, self._cells)

    @classmethod
    def under(cls, header: bytes) -> CsvRecords:
        return cls(next(csv.reader([header.decode(errors="replace")])))

    def encode(self, records: Sequence[Record]) -> bytes:
        return woven(records, self._format)

    def _lines(self, records: Sequence[Record]) -> bytes:
        return b"".join(_line(self._row(record).values()) for record in records)

    def _row(self, record: Record) -> dict[str, str]:
        shares = {_share(state): share for state, share in record.probabilities.items()}
        return {
            name: _cell(getattr(record, name) if name in _FIELDS else shares.get(name))
            for name in self.columns
        }

    def _template(self, record: Record) -> bytes:
        row, shares = self._row(record), map(_share, record.probabilities)
        for name in "key", "index", "time", "confidence", "surprise", *shares:
            if name == "key" or row.get(name):
                row[name] = mark(name)
        return _line(row.values())

    def _cells(self, records: Records) -> dict[str, Cells]:
        shares, surprise = records.table[:, at.PROBABILITIES :], records.table[:, at.SURPRISE]
        named = zip(map(_share, records.names.states), shares.T, strict=True)
        likeliest = np.take_along_axis(shares, records.whole(at.STATE)[:, None], axis=1)
        return {
            "key": Cells(["\n".join(map(_text, records.keys())).encode(), b"\n"], b"\n"),
            "index": numbers(records.whole(at.INDEX)),
            "time": Cells([b"".join(times(records).parts).replace(b'"', b"")], b","),
            "confidence": numbers(likeliest),
            "surprise": numbers(surprise[np.isfinite(surprise)]),
            **{name: numbers(column) for name, column in named if name in self.columns},
        }


def csv_lines(rows: Iterable[Iterable[object]]) -> bytes:
    """Of any cells that a record could have."""
    return b"".join(_line(map(_cell, row)) for row in rows)


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if isinstance(value, str | tuple):
        return _text(value if isinstance(value, str) else ", ".join(value))
    as_json = JSON.encode(value).decode()
    if isinstance(value, datetime):
        return as_json.strip('"')
    return _text(as_json) if isinstance(value, dict) else as_json


@lru_cache(maxsize=1 << 12)
def _share(state: str) -> str:
    return _harmless(f"P({state})")


@lru_cache(maxsize=1 << 17)
def _text(text: str) -> str:
    return _quoted(_harmless(text))


def _harmless(text: str) -> str:
    return _FORMULA.sub(r"\1'", printable(text))


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""')) if "," in text or '"' in text else text


def _line(cells: Iterable[str]) -> bytes:
    return f"{','.join(cells)}\n".encode()
