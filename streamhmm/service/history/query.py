"""A question to the history, from the command line's flags or an address's parameters."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, tzinfo
from typing import NamedTuple, TypeVar

from streamhmm.formats.times import parse_time, parse_zone
from streamhmm.service.history.periods import edges_of
from streamhmm.service.history.reader import History, KeptSensor

TOTALS = "totals"
FIELDS = ("key", "route", "since", "until", "by", "timezone")

Value = TypeVar("Value")


class Query(NamedTuple):
    key: str | None
    route: str | None
    since: float | None
    until: float | None
    by: str | None
    zone: tzinfo

    def sensors(self, history: History) -> list[KeptSensor] | None:
        """None for all. LookupError if a key or a route is named, and there is none such."""
        if self.key is None and self.route is None:
            return None
        if found := history.sensors(self.key, self.route):
            return found
        whose = f" with the key {self.key!r:.60}" * (self.key is not None)
        whose += f" in the route {self.route!r:.80}" * (self.route is not None)
        raise LookupError(f"the history has no sensor{whose}")


def _start_of(text: str, zone: tzinfo) -> float:
    """A year, a month or a day stands for its first moment, though 2026 could be epoch seconds."""
    if day := re.fullmatch(r"((?:19|2\d)\d\d)(?:-?(\d\d)(?:-?(\d\d))?)?", text.strip()):
        with suppress(ValueError):
            return parse_time("-".join(day.groups("01")), zone)
    return parse_time(text, zone)


def query_of(of: str, given: Mapping[str, str | None]) -> Query:
    """A ValueError's message starts with the name of the field at fault."""

    def parsed(name: str, parse: Callable[[str], Value]) -> Value | None:
        try:
            return parse(text) if (text := given.get(name)) else None
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None

    zone = parsed("timezone", parse_zone) or UTC
    since, until = (parsed(name, lambda text: _start_of(text, zone)) for name in FIELDS[2:4])
    if since is not None and until is not None and until <= since:
        raise ValueError("until: give a time after the span's start")
    if parsed("by", lambda by: edges_of(by, 0, 0, zone, anchored=True)) and of != TOTALS:
        raise ValueError(f"by: only totals are by period, not {of}")
    key, route, by = (given.get(name) or None for name in ("key", "route", "by"))
    return Query(key, route, since, until, by, zone)
