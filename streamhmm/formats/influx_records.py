"""Records as points in InfluxDB's line protocol."""

from __future__ import annotations

import math
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import numpy as np

from streamhmm.engine.recorder.fields import further_fields
from streamhmm.engine.recorder.record import JSON, RECORD_TYPES, Record
from streamhmm.engine.recorder.records import TABLE_TYPES, Records
from streamhmm.formats.weaving import Cells, LineFormat, mark, numbers, woven
from streamhmm.kernels.records import table as at
from streamhmm.presentation.terminal import printable

_COMMON = ("state", "confidence", "surprise", "alarm", "previous", "channels")
_FIELDS = {kind: (*_COMMON, *further_fields([kind])) for kind in RECORD_TYPES}
_BY_CHANNEL = {"means": "mean_", "integrals": "integral_"}
_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)
_SAME_TIME = 1_000_000  # nanoseconds
# The protocol has no escape for a backslash in a name, and there it would escape what follows.
_LOOSE_BACKSLASH = re.compile(r'\\(?=[ ,="]|$)')


class InfluxRecords:
    """InfluxDB keeps one point for a series and a time, so each repeat is a nanosecond later."""

    def __init__(self) -> None:
        self._latest: defaultdict[tuple[str | None, str], dict[str, int]] = defaultdict(dict)
        self._format = LineFormat(self._lines, _template, self._cells)
        self._now = 0  # the time of records that have none

    def encode(self, records: Sequence[Record]) -> bytes:
        self._now = time.time_ns() // 1000
        return woven(records, self._format)

    def forget(self, route: str | None, key: str) -> None:
        for kind in RECORD_TYPES:
            self._latest[route, kind].pop(key, None)

    def _lines(self, records: Sequence[Record]) -> bytes:
        lines = []
        for record in records:
            micros = _micros(record.time) if record.time else self._now
            [stamp] = self._stamps(record.route, [(record.type, record.key, micros)])
            lines.append(_line(record, _tag("key", record.key), _fields(record), stamp))
        return b"".join(lines)

    def _stamps(self, route: str | None, points: Iterable[tuple[str, str, int]]) -> Iterator[str]:
        for kind, key, micros in points:
            latest, stamp = self._latest[route, kind], micros * 1000
            if 0 <= (last := latest.get(key, stamp - 1)) - stamp < _SAME_TIME:
                stamp = last + 1
            latest[key] = stamp
            yield str(stamp)

    def _cells(self, records: Records) -> dict[str, Cells]:
        shares, surprise = records.table[:, at.PROBABILITIES :], records.table[:, at.SURPRISE]
        keys, moments = records.keys(), records.micros()
        micros = np.where(np.isnat(moments), self._now, moments.view(np.int64)).tolist()
        kinds = map(TABLE_TYPES.__getitem__, records.whole(at.TYPE).tolist())
        stamps = self._stamps(records.route, zip(kinds, keys, micros, strict=True))
        return {
            "key": Cells(["\n".join([_tag("key", key) for key in keys]).encode(), b"\n"], b"\n"),
            "index": numbers(records.whole(at.INDEX)),
            "confidence": numbers(np.take_along_axis(shares, records.whole(at.STATE)[:, None], 1)),
            "surprise": numbers(surprise[np.isfinite(surprise)]),
            "share": numbers(shares),
            "time": Cells([",".join(stamps).encode(), b","], b","),
        }


def _template(record: Record) -> bytes:
    fields = _fields(record)
    fields |= {name: mark(name) for name in ("confidence", "surprise") if name in fields}
    fields |= {name: mark("share") for name in fields if name.startswith("p_")}
    return _line(record, mark("key"), fields | {"index": f"{mark('index')}i"}, mark("time"))


def _line(record: Record, key: str, fields: dict[str, str], stamp: str) -> bytes:
    pairs = ",".join([f"{_name(name)}={value}" for name, value in fields.items()])
    return f"streamhmm_{record.type}{key}{_tag('route', record.route)} {pairs} {stamp}\n".encode()


def _fields(record: Record) -> dict[str, str]:
    """Without those that are not known: the protocol has no null."""
    values: dict[str, object] = {"index": record.index}
    for name in _FIELDS[record.type]:
        if prefix := _BY_CHANNEL.get(name):
            values |= {prefix + each: x for each, x in (getattr(record, name) or {}).items()}
        else:
            values[name] = getattr(record, name)
    values |= {f"p_{state}": share for state, share in record.probabilities.items()}
    return {name: text for name, value in values.items() if (text := _value(value))}


def _value(value: object) -> str | None:
    match value:
        case float():
            return JSON.encode(float(value)).decode() if math.isfinite(value) else None
        case bool():
            return "true" if value else "false"
        case int():
            return f"{value}i"
        case datetime():
            return f"{_micros(value) // 1000}i"  # milliseconds, as Grafana takes times
        case tuple():
            return _value(", ".join(value))
        case str() if value:
            return '"{}"'.format(printable(value).replace("\\", "\\\\").replace('"', '\\"'))
    return None


@lru_cache(maxsize=1 << 17)
def _tag(name: str, value: str | None) -> str:
    return f",{name}={_name(value)}" if value else ""


@lru_cache(maxsize=1 << 12)
def _name(text: str) -> str:
    return re.sub(r"[ ,=]", r"\\\g<0>", _LOOSE_BACKSLASH.sub(r"\\x5c", printable(text)))


def _micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND
