"""The named fields of a parsed JSON value, for messages and for tables."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, tzinfo
from itertools import groupby
from operator import itemgetter
from typing import Any

from streamhmm.formats.times import parse_time

LONGEST_NAME = 256
MOST_COPIES = 500_000  # the readings in a list of metrics, times the fields that they share
_NESTED = frozenset([dict, list])
# A string, to be passed over, or what C's printf and Arduino's print write for no number.
_NO_NUMBER = re.compile(
    r'("(?:[^"\\]|\\.)*+"?)|(-inf(?:inity)?\b)'
    r"|[-+]?(?:nan\(\w{0,9}\)|(?:nan|inf|infinity|ovf|1\.#[a-z]{3,4}0*)\b)",
    re.IGNORECASE | re.DOTALL,
)
# Of a metric, as Sparkplug's JSON, SenML and OPC gateways spell them.
_NAMES = "name", "Name", "n", "tag", "Tag", "tagName", "TagName", "id"
_VALUES = "value", "Value", "v", "vb", "vs"
_TIMES = "timestamp", "Timestamp", "time", "Time", "ts", "t"
_UNITS = "unit", "Unit", "u"
_QUALITIES = "quality", "Quality", "q", "status", "Status", "StatusCode"
BAD_QUALITY = re.compile(
    r"bad|invalid|uncertain|questionable|error|fail|stale|not ?connected|schlecht", re.IGNORECASE
)


class Measured(str):
    """A metric's number with its unit, as text: `0.5 kW`."""

    number: float | str
    unit: str

    @classmethod
    def of(cls, number: float | str, unit: str) -> "Measured":
        made = cls(f"{number} {unit}")
        made.number, made.unit = number, unit
        return made


def mended(text: str) -> str:
    """JSON as firmware writes it, for `json.loads`: no NUL at its end, and NaN for nan or inf."""
    return _NO_NUMBER.sub(
        lambda found: found[1] or ("-Infinity" if found[2] else "NaN"), text.strip("\0 \t\r\n")
    )


def flattened(
    fields: Mapping[Any, Any], prefix: str = "", *, lists: bool = False
) -> Iterator[tuple[str, Any]]:
    """With dots between the names. With `lists`, items too, by position: ENERGY.Power.1."""
    for field, cell in fields.items():
        name = f"{prefix}{field}"
        if len(name) > LONGEST_NAME or not name.isprintable():
            continue
        if lists and cell and type(cell) is list:
            cell = dict(enumerate(cell, 1))
        if isinstance(cell, Mapping):
            yield from flattened(cell, f"{name}.", lists=lists)
        else:
            yield name, cell


def from_metrics(
    value: Any, wanted: Collection[str] = (), time: str | None = "time", zone: tzinfo = UTC
) -> list[dict[str, Any]] | None:
    """The readings in a list of {"name", "value"} metrics, or in an object with one. Else None.

    A list is no such thing if the `wanted` channels or key name its items' own fields. A reading
    has its metrics' time, or the object's `timestamp`, in the field `time`.
    """
    if not may_have_metrics(value):
        return None
    outer: dict[Any, Any] = dict(flattened(value)) if type(value) is dict else {None: value}
    asked = {part for name in wanted for part in name.casefold().split(".")}
    for field, metrics in outer.items():
        folder, _, own = str(field).rpartition(".")
        if type(metrics) is not list or not metrics or own.casefold() in asked:
            continue
        if (timed := _timed(metrics, asked if field is None else (), zone)) is None:
            continue
        beside = f"{folder}." if folder else ""
        shared = {name: cell for name, cell in outer.items() if name not in (field, f"{beside}seq")}
        sent = shared.pop(f"{beside}timestamp", shared.pop("timestamp", None))
        check_copies(len(rows := in_rows(timed)), len(shared))
        readings = [shared | row for _, row in rows]
        for reading, (taken, _) in zip(readings, rows, strict=True):
            if time and (taken or (sent is not None and time not in reading)):
                reading[time] = taken or sent
        return readings
    return None


def may_have_metrics(value: Any, levels: int = 2) -> bool:
    """A quick look for a list: the value itself, one of its fields, or one of theirs."""
    if type(value) is not dict:
        return type(value) is list
    if _NESTED.isdisjoint(map(type, cells := value.values())):
        return False
    return any(type(x) is list or (levels > 1 and may_have_metrics(x, levels - 1)) for x in cells)


def check_copies(readings: int, fields: int) -> None:
    if readings * fields > MOST_COPIES:
        raise ValueError(
            f"{readings:,} readings share {fields:,} fields, which is over the limit of "
            f"{MOST_COPIES:,} in all: send them in smaller parts"
        )


def in_rows(metrics: Sequence[tuple[float, str, Any]]) -> list[tuple[float, dict[str, Any]]]:
    """(time, name, value) as readings, each with its latest time.

    A gateway stamps the values of one scan a little apart, so only a repeated name starts another.
    """
    row = {name: cell for _, name, cell in metrics}
    if len(row) == len(metrics):
        return [(max(map(itemgetter(0), metrics)), row)] if row else []
    rows: list[tuple[float, dict[str, Any]]] = []
    for time, run in groupby(sorted(metrics, key=itemgetter(0)), itemgetter(0)):
        together = list(run)
        if not rows or any(name in rows[-1][1] for _, name, _ in together):
            rows.append((time, {}))
        for _, name, cell in together:
            if name in rows[-1][1]:
                rows.append((time, {}))
            rows[-1][1][name] = cell
            rows[-1] = time, rows[-1][1]
    return rows


def _timed(
    metrics: list[Any], asked: Collection[str], zone: tzinfo
) -> list[tuple[float, str, Any]] | None:
    """The time is 0 where there is none."""
    found, valued, base = [], False, None
    for metric in metrics:
        if type(metric) is not dict or "key" in metric or _has_one_of(metric, asked):
            return None
        name, value = _first(metric, _NAMES), _first(metric, _VALUES)
        if name is None or type(metric[name]) is not str:
            return None
        cell: Any = metric.get(value)
        valued |= value is not None
        quality = metric.get(mark := _first(metric, _QUALITIES))
        if BAD_QUALITY.match(str(quality)) or (quality is False and str(mark)[0] in "qQ"):
            cell = None
        elif type(unit := metric.get(_first(metric, _UNITS))) is str and _is_number(cell):
            cell = Measured.of(cell, unit) if unit else cell
        taken = 0.0
        with suppress(ValueError, TypeError, OverflowError):
            if (base := metric.get("bt", base)) is not None:  # SenML's, from which `t` counts
                taken = parse_time(float(base) + float(metric.get("t", 0)))
            elif own := _first(metric, _TIMES):
                taken = parse_time(metric[own], zone)
        found.append((taken, metric[name], cell))
    return found if valued else None


def _is_number(cell: Any) -> bool:
    """A table keeps its numbers as text, and so do some gateways."""
    return type(cell) in (int, float) or (type(cell) is str and cell[-1:].isdigit())


def _has_one_of(metric: dict[Any, Any], names: Collection[str]) -> bool:
    return bool(names) and any(str(field).casefold() in names for field in metric)


def _first(metric: dict[Any, Any], spellings: Sequence[str]) -> str | None:
    return next(filter(metric.__contains__, spellings), None)
