"""Records as JSON lines, a column at a time."""

from typing import Any

from msgspec import Raw, structs

from streamhmm.engine.recorder.record import JSON, Record
from streamhmm.engine.recorder.records import Records
from streamhmm.formats.weaving import Cells, LineFormat, mark, numbers, times
from streamhmm.kernels.records import table as at

_MARKS: dict[str, Any] = {name: Raw(mark(name).encode()) for name in Record.__struct_fields__}


def _template(record: Record) -> bytes:
    marked = {name: _MARKS[name] for name in ("key", "index", "surprise")}
    marked["time"] = record.time and _MARKS["time"]
    marked["probabilities"] = dict.fromkeys(record.probabilities, _MARKS["probabilities"])
    return JSON.encode_lines([structs.replace(record, **marked)])


def _columns(records: Records) -> dict[str, Cells]:
    return {
        "key": Cells([JSON.encode_lines(records.keys())], b"\n"),
        "index": numbers(records.whole(at.INDEX)),
        "time": times(records),
        "probabilities": numbers(records.table[:, at.PROBABILITIES :]),
        "surprise": numbers(records.table[:, at.SURPRISE]),
    }


JSON_LINES = LineFormat(JSON.encode_lines, _template, _columns)
