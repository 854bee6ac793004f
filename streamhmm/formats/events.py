"""What a source hands to the pipeline. The same events always give the same records.

These are the journal's schema: it stores each event's tag, and its fields by name. A new field
needs a default, and any other change an upgrade of the state file.
"""

from collections.abc import Sequence
from math import nan
from typing import Any

from msgspec import Struct
from numpy.typing import NDArray

RESTART, PAUSE = "restart", "pause"  # in place of a source: the service itself was not listening
LAG = "lag"  # likewise, but too briefly to count as an absence


class Event(Struct, kw_only=True):
    route: str | None = None  # None is every route, until the inbox names the source's own


class Messages(Event, tag="messages"):
    """Messages that arrived together, as columns."""

    payloads: list[Any]  # JSON or msgpack bytes, or values that need no parsing
    origins: list[str] | str  # topics, or a sender's host: the keys, unless there are better ones
    arrival: float  # epoch seconds
    keys: list[str] | None = None  # the topics' {key} parts
    channels: list[str] | None = None  # the topics' {channel} parts
    stamped: bool = True  # whether the arrival is the time of a reading that gives none
    waited: bool = False  # whether they lay somewhere while the service was away
    input: str | None = None  # the name that an `End` will give, if they are of a finite input
    broad: bool = False  # whether a wildcard matched them, so that some are of other devices
    sparkplug: bool = False  # whether they are its protobuf; an empty key is of no sensor


class Rows(Event, tag="rows"):
    """A table's rows, as columns."""

    name: str  # of the table
    lines: NDArray[Any]  # (T,) integers
    keys: list[str]  # each once
    owners: NDArray[Any]  # (T,) positions in `keys`
    times: NDArray[Any]  # (T,) epoch seconds, NaN where there is none
    values: NDArray[Any]  # (T, D) floats; objects if a channel holds symbols
    channels: Sequence[str]
    arrival: float = nan  # NaN in a replay
    waited: bool = False


class Rejection(Event, tag="rejection"):
    """Something that arrived and could not be used."""

    origin: str
    reason: str
    payload: Any = None


class Listening(Event, tag="listening"):
    """A source has lost its connection, or is `on`: connected, with no backlog left."""

    source: str
    on: bool
    time: float


class End(Event, tag="end"):
    """A finite input has ended, and with it these sensors' streams (None: every sensor's)."""

    keys: frozenset[str] | None = None
    input: str | None = None  # also ends the sensors that were last heard from there


class Tick(Event, tag="tick"):
    """Time has passed: on the clock of arrivals, or for these sensors of a replay on their own."""

    time: float
    keys: frozenset[str] | None = None


class Bookmark(Event, tag="bookmark"):
    """How far a source has read, so that it can go on from there after a restart."""

    source: str
    mark: Any  # None forgets it


class Command(Event, tag="command"):
    """What a user does to a sensor: accept, freeze, resume, reset, name or forget (None: all)."""

    action: str
    key: str | None
    names: dict[str, str] | None = None  # for "name": what people call the model's states


class Replacement(Event, tag="replacement"):
    """Another model takes effect for all of a route's sensors."""

    model: bytes


class Fitted(Event, tag="fitted"):
    """A model that was being fitted for a sensor takes effect."""

    key: str
