"""One record. Importing this loads no numpy, since the command line's help needs the types."""

from datetime import UTC, datetime
from math import isfinite, isnan, nan
from typing import Literal, get_args

import msgspec

from streamhmm.presentation.terminal import printable

RecordType = Literal[
    "filtered",
    "smoothed",
    "change",
    "alarm",
    "notice",
    "stale",
    "episode",
    "cycle",
    "progress",
]
RECORD_TYPES: tuple[str, ...] = get_args(RecordType)
READING = "reading"  # a further type, for the dashboard alone: a filtered record with its values

JSON = msgspec.json.Encoder()


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What is known about one reading of one sensor. A field left at its default is not written."""

    type: str  # one of RECORD_TYPES
    key: str
    index: int
    time: datetime | None  # in UTC
    state: str | None = ""  # None for a stale sensor that has had no state yet
    probabilities: dict[str, float] = {}
    surprise: float = nan
    alarm: bool | None = None
    previous: str | None = None  # of a change: the state it ends; of a changed alarm: its last kind
    channels: tuple[str, ...] | None = None  # of an alarm or a notice: those behind it
    values: list[float] | None = None  # of a READING, with all the channels
    route: str | None = None  # of a service that has a config
    kind: str | None = None  # of an alarm or a notice, like the next
    message: str | None = None
    running: bool | None = None  # of a cycle: whether it starts, or has finished
    start: datetime | None = None  # of an episode or a cycle, like the next two
    end: datetime | None = None
    seconds: float | None = None  # NaN with no clock, like all below that is not known
    readings: int | None = None  # of an episode, like the next
    means: dict[str, float] | None = None
    remaining: float | None = None  # seconds, of a cycle that is running
    integrals: dict[str, float] | None = None  # of one that has finished, in unit-hours

    @property
    def confidence(self) -> float:
        """The probability of `state`; NaN if the record has none."""
        return self.probabilities.get(self.state or "", nan)

    def to_json(self) -> str:
        """Strict JSON, in which an infinite surprise is null."""
        return JSON.encode(self).decode()

    def __str__(self) -> str:
        when = f"{self.time:%Y-%m-%d %H:%M:%S}Z" if self.time else f"reading {self.index}"
        if self.type == "alarm":
            what = f"alarm {'changed' if self.previous else 'started' if self.alarm else 'ended'}"
            what += f" ({', '.join(self.channels)})" if self.channels else ""
            what += f": {self.message}" if self.message else ""
        elif self.type == "notice":
            what = f"notice: {self.message}"
        elif self.type == "stale":
            what = "stale: no recent value" + (f" (last seen {self.state})" if self.state else "")
        elif self.type == "episode":
            length = in_words(self.seconds) or f"{self.readings} readings"
            what = f"episode: {self.state} for {length}"
        elif self.running:
            what, left = "started" if self.type == "cycle" else "running", in_words(self.remaining)
            what += left and f", about {left} left"
        elif self.type == "progress":
            what = "no job yet"
        elif self.type == "cycle":
            totals = (self.integrals or {}).items()
            what, length = "finished", in_words(self.seconds)
            what += length and f" after {length}"
            what += "".join(f", {name} {total:.4g} x h" for name, total in totals if total == total)
        else:
            what = f"{self.state} ({self.confidence:.0%})"
            what = what if self.previous is None else f"{self.previous} -> {what}"
            what = what if self.type == "change" else f"{self.type}: {what}"
        who = self.key if self.route is None else f"{self.route}/{self.key}"
        return printable(f"{when}  {who}  {what}")


def in_words(seconds: float | None) -> str:
    """A length of time; nothing if it is unknown."""
    if seconds is None or not isfinite(seconds):
        return ""
    hours, minutes = divmod(round(seconds / 60), 60)
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def moment(seconds: float) -> datetime | None:
    """A record's time, from epoch seconds or NaN."""
    return None if isnan(seconds) else datetime.fromtimestamp(seconds, UTC)


def stale_with_no_state(key: str, index: int, seconds: float, route: str | None) -> Record:
    return Record("stale", key, index, moment(seconds), None, {}, float("nan"), False, route=route)
