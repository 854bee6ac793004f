"""What `update` and `update_many` return."""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.engine.frames import to_frame
from streamhmm.kernels.layout import Array, IntArray
from streamhmm.model.hmm import HMM


@dataclass(frozen=True, eq=False)
class Decisions:
    """The states of the Viterbi path that some readings settled, each sensor's in order."""

    row: IntArray  # of the batch: the reading whose arrival settled it
    index: IntArray  # of the reading that it is about
    state: IntArray
    exact: NDArray[np.bool_]  # false where the wait ran out before the survivors agreed

    @classmethod
    def from_rows(cls, rows: IntArray) -> Decisions:
        row, index, state, exact = rows[np.argsort(rows[:, 0], kind="stable")].T
        return cls(row, index, state, exact.astype(bool))

    def __len__(self) -> int:
        return len(self.index)


class Shape(NamedTuple):
    """One reading's results in bytes: four numbers, two rows of K, then the alarm's 1 + D flags."""

    states: int
    channels: int
    lag: int

    @property
    def flags(self) -> int:
        return 8 * (4 + 2 * self.states)


_NUMBERS = struct.Struct("qqdd")


class Estimate:
    """The results for one reading. Each is unpacked when it is asked for."""

    __slots__ = ("_raw", "_shape", "path")

    def __init__(self, raw: bytearray, shape: Shape, path: Decisions | None = None) -> None:
        self._raw, self._shape, self.path = raw, shape, path

    @property
    def index(self) -> int:
        """The reading's position in its sensor's stream, from 0."""
        return int(_NUMBERS.unpack_from(self._raw)[0])

    @property
    def state(self) -> int:
        """The likeliest state now."""
        return int(_NUMBERS.unpack_from(self._raw)[1])

    @property
    def surprise(self) -> float:
        """-log p(this reading | the earlier ones), in nats."""
        return float(_NUMBERS.unpack_from(self._raw)[2])

    @property
    def dropped(self) -> float:
        """The probability that a beam took away at this reading."""
        return float(_NUMBERS.unpack_from(self._raw)[3])

    @property
    def filtered(self) -> Array:
        """P(state now | the readings so far)."""
        return np.frombuffer(self._raw, np.float64, self._shape.states, _NUMBERS.size)

    @property
    def smoothed(self) -> Array | None:
        """P(state at index - lag | the readings so far); None while index < lag."""
        states, _, lag = self._shape
        if self.index < lag:
            return None
        return np.frombuffer(self._raw, np.float64, states, _NUMBERS.size + 8 * states * (lag > 0))

    @property
    def alarm(self) -> bool:
        """Whether the sensor now behaves unlike the model."""
        return bool(self._raw[self._shape.flags])

    @property
    def alarm_channels(self) -> NDArray[np.bool_]:
        """(D,): the channels behind the alarm."""
        return np.frombuffer(self._raw, np.bool_, self._shape.channels, self._shape.flags + 1)

    def __repr__(self) -> str:
        names = ("index", "state", "filtered", "smoothed", "surprise", "alarm")
        return f"Estimate({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


@dataclass(frozen=True, eq=False)
class Estimates:
    """The fields of `Estimate` as columns, a row for each reading; `smoothed` is NaN for None."""

    index: IntArray
    state: IntArray
    filtered: Array
    smoothed: Array
    surprise: Array
    alarm: NDArray[np.bool_]
    alarm_channels: NDArray[np.bool_]
    dropped: Array
    path: Decisions | None
    _model: HMM = field(repr=False)  # for its names
    _lag: int = field(repr=False)

    def __len__(self) -> int:
        return len(self.index)

    def to_frame(self, library: str | None = None) -> Any:
        """A data frame of "pandas" or "polars"; by default, of the first that is installed."""
        return to_frame(self, self._model, self._lag, library)


@dataclass(frozen=True, eq=False)
class Drift:
    """How far each state's recent readings lie from the starting model, (K, D). NaN for symbols."""

    shift: Array  # of the mean, in the channel's units
    deviations: Array  # the same, in the state's starting standard deviations
