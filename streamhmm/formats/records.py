"""Records, and their two forms: JSON lines for programs, and lines for people."""

from collections.abc import Iterable, Sequence
from datetime import datetime

import msgspec

from streamhmm.formats.terminal import printable

RECORD_TYPES = ("filtered", "smoothed", "change", "alarm", "stale")
READING = "reading"  # a further type, for the dashboard alone: a filtered record with its values


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What is known about one reading of one sensor."""

    type: str  # one of RECORD_TYPES
    key: str
    index: int
    time: datetime | None  # in UTC
    state: str
    probabilities: dict[str, float]
    surprise: float
    alarm: bool
    previous: str | None = None  # of a change: the state that it ends
    channels: tuple[str, ...] | None = None  # of an alarm: the channels behind it
    values: list[float] | None = None  # of a READING, with all the channels

    def to_json(self) -> str:
        """Strict JSON, in which an infinite surprise is null."""
        return _JSON.encode(self).decode()

    def __str__(self) -> str:
        when = f"{self.time:%Y-%m-%d %H:%M:%S}Z" if self.time else f"reading {self.index}"
        if self.type == "alarm":
            what = f"alarm {'started' if self.alarm else 'ended'}"
            what += f" ({', '.join(self.channels)})" if self.channels else ""
        elif self.type == "stale":
            what = f"stale: no recent value (last seen {self.state})"
        else:
            what = f"{self.state} ({self.probabilities[self.state]:.0%})"
            what = what if self.previous is None else f"{self.previous} -> {what}"
            what = what if self.type == "change" else f"{self.type}: {what}"
        return printable(f"{when}  {self.key}  {what}")


_JSON = msgspec.json.Encoder()


def json_lines(records: Sequence[Record]) -> bytes:
    return _JSON.encode_lines(records)


def text_lines(records: Sequence[Record]) -> bytes:
    return "".join(f"{record}\n" for record in records).encode()


def record_types(names: str | Iterable[str]) -> frozenset[str]:
    """The record types that a list, or text such as "smoothed,alarm", names."""
    listed = names.split(",") if isinstance(names, str) else names
    types = frozenset(name.strip().lower() for name in listed)
    if not types or not types.issubset(RECORD_TYPES):
        raise ValueError(f"cannot emit {names!r}: choose from {', '.join(RECORD_TYPES)}")
    return types
