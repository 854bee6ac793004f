"""InfluxDB's line protocol: `measurement,tag=value field=1.5,other=2i 1772622000000000000`."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

_TEXT = r"(?:[^\\, =]|\\.)++"
_SERIES = r"(?:[^\\, ]|\\.)++" + rf"(?:,{_TEXT}=(?:[^\\, ]|\\.)++)*+"
_STRING = r'"(?:[^"\\]|\\.)*+"'
_NUMBER = r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
_VALUE = rf"(?:-?[0-9]{{1,20}}[iu]|{_NUMBER}|{_STRING}|(?i:true|false|t|f|[-+]?nan|[-+]?inf))"
_POINT = re.compile(
    rf"({_SERIES}) +({_TEXT}={_VALUE}(?:,{_TEXT}={_VALUE})*+)(?: +(-?[0-9]{{1,19}}))?", re.ASCII
)
_START = re.compile(rf'(?![#{{\["]){_SERIES} +{_TEXT}=')
_FIELD = re.compile(rf"({_TEXT})=({_STRING}|[^,]++)")
_PART, _TAG = re.compile(r"(?:[^\\,]|\\.)++"), re.compile(rf"({_TEXT})=(.*)")
_ESCAPE, _STRING_ESCAPE = re.compile(r"\\([, =])"), re.compile(r'\\(["\\])')
_WORDS = {"t": True, "true": True, "f": False, "false": False}
_CACHED_LENGTH = 512


class Point(NamedTuple):
    series: str  # the measurement, and its tags in the order of their names
    tags: dict[str, str]  # and `measurement`; shared between points
    fields: dict[str, Any]  # floats, booleans and text
    time: int | None  # since 1970, in a unit that its size tells

    def reading(
        self, key: str | None = "key", time: str | None = "time", wanted: Collection[str] = ()
    ) -> dict[str, Any]:
        """As an object with those two fields. A tag is a field only if it is `wanted`."""
        reading = dict(self.fields)
        for name in wanted:
            if name in self.tags:
                reading[name] = self.tags[name]
        if key and not (key in wanted and key in reading):
            reading[key] = self.series
        if time and self.time is not None:
            reading.setdefault(time, self.time)
        return reading


def starts_like_a_point(line: str) -> bool:
    return bool(_START.match(line))


def is_point(line: str) -> bool:
    return starts_like_a_point(line) and bool(_POINT.fullmatch(line.rstrip()))


def parse_point(line: str) -> Point | None:
    """None for a comment or a blank line. ValueError says what is wrong with any other."""
    if not (line := line.strip("\0 \t\r\n")) or line[0] == "#":
        return None
    if not (found := _POINT.fullmatch(line)):
        raise ValueError(
            f"{line!r:.80} is not line protocol: write MEASUREMENT,TAG=TEXT FIELD=VALUE TIME, "
            'with a value such as 1.5, 2i, true or "text"'
        )
    head, body, time = found.groups()
    fields: dict[str, Any] = {}
    if "\\" in body or '"' in body:
        for name, text in _FIELD.findall(body):
            fields[_ESCAPE.sub(r"\1", name)] = _value(text)
    else:
        for pair in body.split(","):
            name, _, text = pair.partition("=")
            fields[name] = float(text) if text[-1] <= "9" else _value(text)
    series, tags = (_known_series if len(head) <= _CACHED_LENGTH else _series)(head)
    return Point(series, tags, fields, int(time) if time else None)


def _series(head: str) -> tuple[str, dict[str, str]]:
    measurement, *parts = _PART.findall(head)
    pairs = sorted(_TAG.findall(part)[0] for part in parts)
    tags = {_ESCAPE.sub(r"\1", name): _ESCAPE.sub(r"\1", text) for name, text in pairs}
    tags.setdefault("measurement", _ESCAPE.sub(r"\1", measurement))
    return ",".join([measurement, *map("=".join, pairs)]), tags


_known_series = lru_cache(1 << 14)(_series)


def _value(text: str) -> float | bool | str:
    if text[0] == '"':
        return _STRING_ESCAPE.sub(r"\1", text[1:-1])
    word = text.lower()
    return _WORDS[word] if word in _WORDS else float(word.rstrip("iu"))
