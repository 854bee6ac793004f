"""What a source hands to the pipeline. The same events always give the same records."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import Any, NamedTuple, Self

from msgspec import Struct
from numpy.typing import NDArray


class Message(NamedTuple):
    """A message as it arrived."""

    payload: object  # JSON or msgpack bytes, or a value that needs no parsing
    origin: str  # the topic or the sender's host: the key, unless there is a better one
    arrival: float  # epoch seconds, or NaN
    key: str | None = None  # the topic's {key} part
    channel: str | None = None  # the topic's {channel} part
    stamped: bool = True  # whether the arrival is the time of a reading that gives none


class Messages(Struct, tag=True, omit_defaults=True):
    """Messages that arrived together, as columns."""

    payloads: Any  # a list of JSON or msgpack bytes, or of values that need no parsing
    origins: list[str] | str  # topics, or a sender's host: the keys, unless there are better ones
    arrival: float  # epoch seconds
    keys: list[str] | None = None  # the topics' {key} parts
    channels: list[str] | None = None  # the topics' {channel} parts
    stamped: bool = True  # whether the arrival is the time of a reading that gives none
    waited: bool = False  # whether they lay at a broker while the service was away
    route: str | None = None  # None: the route of the source


class Rows(Struct, tag=True, omit_defaults=True):
    """A table's rows, as columns."""

    name: str  # of the table
    lines: NDArray[Any]  # (T,) integers
    keys: list[str]  # each once
    owners: NDArray[Any]  # (T,) positions in `keys`
    times: NDArray[Any]  # (T,) epoch seconds, NaN where there is none
    values: NDArray[Any]  # (T, D) floats; objects if a channel holds symbols
    channels: Sequence[str]
    arrival: float = nan  # NaN in a replay
    route: str | None = None


class Listening(Struct, tag=True, omit_defaults=True):
    """A source has lost its connection, or is `on`: connected, with no backlog left."""

    source: str
    on: bool
    time: float
    route: str | None = None


class Reading(NamedTuple):
    """One entry of each column of `Readings`."""

    key: str
    values: Any  # a list in the model's order, or with no model a dict; None is absent, NaN missing
    time: float
    origin: str
    arrival: float


@dataclass(frozen=True)
class Readings:
    """T readings as columns, not yet checked against a model."""

    keys: Sequence[str]
    values: Sequence[Any] | NDArray[Any]
    times: Sequence[float]  # epoch seconds, NaN where there is none
    origins: Sequence[str]  # where to look when a reading is refused
    arrivals: Sequence[float] | None = None  # epoch seconds; None or NaN in a replay
    channels: Sequence[str] | None = None  # the names of a table's columns

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: slice) -> Self:
        columns = self.keys[rows], self.values[rows], self.times[rows], self.origins[rows]
        return type(self)(*columns, self.arrivals and self.arrivals[rows], self.channels)


class Rejection(NamedTuple):
    """Something that arrived and could not be used."""

    origin: str
    reason: str
    payload: object = None


class End(NamedTuple):
    """A finite input has ended, and with it these sensors' streams (None: every sensor's)."""

    keys: frozenset[str] | None = None
    origin: str | None = None  # also ends the sensors that were last heard from there


class Tick(NamedTuple):
    """Time has passed: on the clock of arrivals, or for these sensors of a replay on their own."""

    time: float
    keys: frozenset[str] | None = None


class Stale(NamedTuple):
    """A sensor has fallen silent, or sends only missing values."""

    key: str


class Bookmark(NamedTuple):
    """How far a source has read, so that it can go on from there after a restart."""

    source: str
    mark: Any  # None forgets it


class Command(NamedTuple):
    """What a user does to a sensor: accept, freeze, resume or reset."""

    action: str
    key: str


class Fitted(NamedTuple):
    """A model that was being fitted for a sensor takes effect."""

    key: str


Event = (
    Messages
    | Rows
    | Listening
    | Message
    | Readings
    | Rejection
    | End
    | Tick
    | Stale
    | Bookmark
    | Command
    | Fitted
)


def one_by_one(event: Event) -> list[Event]:
    """Columns as the events that the pipeline takes."""
    if isinstance(event, Rows):
        keys = [event.keys[owner] for owner in event.owners.tolist()]
        origins = [f"{event.name}, line {line}" for line in event.lines.tolist()]
        arrivals, times = [event.arrival] * len(keys), event.times.tolist()
        return [Readings(keys, event.values, times, origins, arrivals, event.channels)]
    if not isinstance(event, Messages):
        return [] if isinstance(event, Listening) else [event]
    size = len(event.payloads)
    origins = [event.origins] * size if isinstance(event.origins, str) else event.origins
    named = event.keys or [None] * size, event.channels or [None] * size
    return [
        Message(payload, origin, event.arrival, key, channel, event.stamped)
        for payload, origin, key, channel in zip(event.payloads, origins, *named, strict=True)
    ]
