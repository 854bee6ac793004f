"""Records as rows of CSV, in which a spreadsheet finds no formula."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence

from streamhmm.formats.records import Record
from streamhmm.formats.terminal import printable

_COLUMNS = "type,key,index,time,state,confidence,surprise,alarm,previous,channels"
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each.
_FORMULA = re.compile(r"""(^|;)(?=[ "]*[-=+@\uff0b\uff0d\uff1d\uff20])""")


class CsvRecords:
    """With a column for the probability of each of `states`."""

    def __init__(self, states: Sequence[str]) -> None:
        self._states = states
        self.header = _lines([[*_COLUMNS.split(","), *(_text(f"P({name})") for name in states)]])

    def encode(self, records: Sequence[Record]) -> bytes:
        return _lines(map(self._row, records))

    def _row(self, record: Record) -> list[object]:
        return [
            record.type,
            _text(record.key),
            record.index,
            record.time and record.time.isoformat().replace("+00:00", "Z"),
            _text(record.state or ""),
            record.confidence,
            record.surprise if math.isfinite(record.surprise) else None,
            "true" if record.alarm else "false",
            _text(record.previous or ""),
            _text(", ".join(record.channels or ())),
            *map(record.probabilities.get, self._states),
        ]


def _text(text: str) -> str:
    return _FORMULA.sub(r"\1'", printable(text))


def _lines(rows: Iterable[Iterable[object]]) -> bytes:
    csv.writer(lines := io.StringIO(), lineterminator="\n").writerows(rows)
    return lines.getvalue().encode()
