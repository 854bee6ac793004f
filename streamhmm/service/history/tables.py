"""The history's lists as CSV, and as tables for people."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, tzinfo
from typing import Any

from streamhmm.engine.recorder.record import in_words
from streamhmm.presentation.terminal import printable
from streamhmm.service.history.sensors import KeptSensor

_COLUMNS = {
    "episodes": "key state start end seconds readings means",
    "cycles": "key running start end seconds remaining integrals",
    "alarms": "key time alarm state kind channels message",
    "notices": "key time state kind channels message",
    "totals": "key state start end seconds starts",
}
_BY_CHANNEL = {"means": "mean", "integrals": "integral"}
_FOR_PEOPLE = {"key": "sensor", "seconds": "length", "running": "job"}
_WORDS = {"running": ("finished", "started"), "alarm": ("ended", "started")}

Parts = Iterable[Sequence[Any]]  # of records, or of totals


def as_csv(of: str, parts: Parts, sensors: Sequence[KeptSensor], zone: tzinfo) -> Iterator[bytes]:
    """Each channel has a column of its own."""
    from streamhmm.formats.csv_records import csv_lines

    columns = _columns(of, sensors)
    spread = columns.pop() if columns[-1] in _BY_CHANNEL else ""
    channels = [*dict.fromkeys(c for sensor in sensors for c in sensor.all_channels if spread)]
    yield csv_lines([[*columns, *(f"{_BY_CHANNEL[spread]}({name})" for name in channels)]])
    for part in parts:
        yield csv_lines(
            [_local(getattr(item, name), zone) for name in columns]
            + [*map((getattr(item, spread, None) or {}).get, channels)]
            for item in part
        )


def for_people(of: str, parts: Parts, sensors: Sequence[KeptSensor], zone: tzinfo) -> Iterator[str]:
    columns = _columns(of, sensors)
    header = [f"{x} ({zone})" if x in ("start", "time") else _FOR_PEOPLE.get(x, x) for x in columns]
    for part in parts:
        rows = [
            header,
            *([printable(_said(item, name, zone)) for name in columns] for item in part),
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        yield from ("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


def _columns(of: str, sensors: Sequence[KeptSensor]) -> list[str]:
    columns = ["route"] * any(sensor.route for sensor in sensors) + _COLUMNS[of].split()
    return columns + ["name"] * (of == "totals" and any(sensor.names for sensor in sensors))


def _local(value: object, zone: tzinfo) -> object:
    return value.astimezone(zone) if isinstance(value, datetime) else value


def _said(item: Any, name: str, zone: tzinfo) -> str:
    value = getattr(item, name)
    if value is None:
        return "no data" if name == "state" else ""
    if name in ("seconds", "remaining"):
        return in_words(value)
    if name in _WORDS:
        return "changed" if value and item.previous else _WORDS[name][bool(value)]
    if isinstance(value, datetime):
        return f"{value.astimezone(zone):%Y-%m-%d %H:%M:%S}"
    if isinstance(value, dict):
        return ", ".join(f"{channel} {x:.4g}" for channel, x in value.items() if x == x)
    return ", ".join(value) if isinstance(value, tuple) else str(value)
