"""What a source hands to the pipeline. The same events always give the same records."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray


class Message(NamedTuple):
    """A message as it arrived."""

    payload: object  # JSON or msgpack bytes, or a value that needs no parsing
    origin: str  # the topic or the sender's host: the key, unless there is a better one
    arrival: float  # epoch seconds, or NaN
    key: str | None = None  # the topic's {key} part
    channel: str | None = None  # the topic's {channel} part
    stamped: bool = True  # whether the arrival is the time of a reading that gives none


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


Event = Message | Readings | Rejection | End | Tick | Stale | Bookmark | Command | Fitted
