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


@dataclass(frozen=True)
class Readings:
    """T readings as columns, not yet checked against a model."""

    keys: Sequence[str]
    values: Sequence[Any] | NDArray[Any]
    times: Sequence[float]  # epoch seconds, NaN where there is none
    origins: Sequence[str]  # where to look when a reading is refused

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.keys[rows], self.values[rows], self.times[rows], self.origins[rows])


class Rejection(NamedTuple):
    """Something that arrived and could not be used."""

    origin: str
    reason: str


class End(NamedTuple):
    """A finite input has ended, and with it these sensors' streams (None: every sensor's)."""

    keys: frozenset[str] | None = None


Event = Message | Readings | Rejection | End
