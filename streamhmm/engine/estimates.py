"""What `update` and `update_many` return."""

from __future__ import annotations

import functools
import struct
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.engine.findings import Finding, finding_size, findings_in, notice_rows
from streamhmm.engine.frames import to_frame
from streamhmm.kernels.runtime.layout import Array, IntArray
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


class Places(NamedTuple):
    """Where one reading's results lie in a row of floats.

    The index, state, surprise and dropped probability come first. The count of findings lies
    before the finding, and the alarm's flags are last.
    """

    filtered: slice
    smoothed: slice
    finding: slice
    flags: int
    channels: int
    lag: int
    model: HMM  # for its names

    @classmethod
    def of(cls, model: HMM, lag: int) -> Places:
        states, channels = len(model.states), model.channel_count
        filtered, smoothed = slice(4, 4 + states), slice(4 + states, 4 + 2 * states)
        finding = slice(smoothed.stop + 1, smoothed.stop + 1 + finding_size(channels))
        return cls(filtered, smoothed, finding, finding.stop, channels, lag, model)

    @property
    def size(self) -> int:
        return self.flags + self.channels // 8 + 1

    def views(self, results: Array) -> dict[str, NDArray[Any]]:
        flags = results[self.flags :].view(np.bool_)
        return {
            "index": results[:1].view(np.int64),
            "state": results[1:2].view(np.int64),
            "surprise": results[2:3],
            "dropped": results[3:4],
            "filtered": results[self.filtered],
            "smoothed": results[self.smoothed],
            "found": results[self.finding.start - 1 : self.finding.start].view(np.int64),
            "findings": results[self.finding],
            "alarm": flags[:1],
            "alarm_channels": flags[1 : 1 + self.channels],
        }


_whole_numbers = struct.Struct("qq").unpack_from
_flag = struct.Struct("?").unpack_from


class Estimate:
    """The results for one reading. Each is unpacked when it is asked for."""

    __slots__ = ("_places", "_results", "path")
    _places: Places
    _results: Any
    path: Decisions | None

    @property
    def index(self) -> int:
        """The reading's position in its sensor's stream, from 0."""
        index: int = _whole_numbers(self._results)[0]
        return index

    @property
    def state(self) -> int:
        """The likeliest state now."""
        state: int = _whole_numbers(self._results)[1]
        return state

    @property
    def surprise(self) -> float:
        """-log p(this reading | the earlier ones), in nats."""
        return float(self._results.item(2))

    @property
    def dropped(self) -> float:
        """The probability that a beam took away at this reading."""
        return float(self._results.item(3))

    @property
    def filtered(self) -> Array:
        """P(state now | the readings so far)."""
        filtered: Array = self._results[self._places.filtered]
        return filtered

    @property
    def smoothed(self) -> Array | None:
        """P(state at index - lag | the readings so far); None while index < lag."""
        return None if self.index < self._places.lag else self._results[self._places.smoothed]

    @property
    def alarm(self) -> bool:
        """Whether the sensor now behaves unlike the model."""
        return bool(_flag(self._results, 8 * self._places.flags)[0])

    @property
    def alarm_channels(self) -> NDArray[np.bool_]:
        """(D,): the channels behind the alarm."""
        return self._places.views(self._results)["alarm_channels"]

    @property
    def finding(self) -> Finding | None:
        """In words: the alarm that started, changed or ended at this reading, or its notice."""
        place = self._places.finding
        if not _whole_numbers(self._results, 8 * (place.start - 1))[0]:
            return None
        return findings_in(self._results[None, place], self._places.model)[0]

    @property
    def notice(self) -> bool:
        """Whether this reading showed a brief event unlike anything before."""
        finding = self.finding
        return finding is not None and finding.type == "notice"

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
    _findings: Array = field(repr=False)  # as the kernels wrote them
    _frame_index: Any = field(default=None, repr=False)  # of the pandas frame that was given

    @functools.cached_property
    def findings(self) -> list[Finding]:
        """In words, by row: each alarm that started, changed or ended, and each notice."""
        return findings_in(self._findings, self._model)

    @functools.cached_property
    def notice(self) -> NDArray[np.bool_]:
        notice = np.zeros(len(self), bool)
        notice[notice_rows(self._findings)] = True
        return notice

    def __len__(self) -> int:
        return len(self.index)

    def to_frame(self, library: str | None = None) -> Any:
        """A data frame of "pandas" or "polars"; by default, of the first that is installed.

        One of pandas has the index of the frame that the readings came in.
        """
        return to_frame(self, self._model, self._lag, library, self._frame_index)


@dataclass(frozen=True, eq=False)
class Drift:
    """How far each state's recent readings lie from the starting model, (K, D). NaN for symbols."""

    shift: Array  # of the mean, in the channel's units
    deviations: Array  # the same, in the state's starting standard deviations
