"""What a rule for rare records is given, and what it must do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from math import isfinite, nan
from typing import Any, NamedTuple

from streamhmm.engine.estimates import Estimates
from streamhmm.engine.readings import Readings
from streamhmm.engine.recorder.record import RECORD_TYPES, Record, moment
from streamhmm.engine.recorder.records import Legend
from streamhmm.kernels.runtime.layout import Array, Fields, IntArray
from streamhmm.model.hmm import HMM

Caused = tuple[int, Record]  # a record, after the position in `sensors` that gave it


class RecorderSettings(NamedTuple):
    types: Collection[str] = RECORD_TYPES  # that may ever be wanted; other rules then cost nothing
    rest: Sequence[str] | None = None  # the resting states, where they are not to be learned
    wait: float | None = None  # likewise the seconds of rest that end a job
    by_hop: bool = False  # behind a window, filtered and smoothed records come once a hop


class Turn(NamedTuple):
    """One call of the recorder: a batch of readings, or the end of some sensors' streams."""

    types: Collection[str]  # the records that are wanted
    names: Legend
    rows: Array  # every sensor's row, which a rule writes its own fields in
    sensors: IntArray  # positions in `rows` and `names.keys`: one for each reading, or each end
    settled: Array  # the readings that were smoothed, in order: see kernels/records/table.py
    indexes: IntArray  # of each reading, or the last; they count on through a change of model
    times: Array  # likewise
    ended: list[Array]  # the episodes of a trace, if one is wanted
    final: bool = False  # the input has ended, and not just its time under this model or lag

    def caused(self, type_: str, position: int, **fields: Any) -> Caused:
        """A record that became known at this position."""
        key, index = self.names.keys[self.sensors[position]], int(self.indexes[position])
        time, route = moment(self.times[position]), self.names.route
        return position, Record(type_, key, index, time, route=route, **fields)


class Update(NamedTuple):
    """The batch of a turn."""

    readings: Readings
    estimates: Estimates
    flips: IntArray  # the rows at which an alarm starts or ends


class Memories(NamedTuple):
    """What a recorder keeps of some sensors. Each field's first axis follows `keys`."""

    keys: list[str]
    states: list[str]
    former: list[str]  # states of earlier models, which a sensor's next change may end
    channels: list[str]
    fields: Fields

    def at(self, positions: list[int]) -> Memories:
        fields = {name: rows.take(positions, axis=0) for name, rows in self.fields.items()}
        return self._replace(keys=[self.keys[each] for each in positions], fields=fields)


class Rule(ABC):
    """Its fields in a row must go the same way whatever a turn wants, however it is cut."""

    after_smoothed = True  # whether its records follow the smoothed one that a reading gives

    @abstractmethod
    def update(self, turn: Turn, batch: Update) -> Iterable[Caused]: ...

    def finish(self, turn: Turn) -> Iterable[Caused]:
        """These sensors' input, or their time under this model or lag, has ended."""
        return ()

    def inherit(self, fields: Fields, earlier: Memories) -> None:  # noqa: B027
        """Fill in what carries over from another model. The fields start as a new sensor's."""


def numeric(model: HMM) -> list[tuple[int, str]]:
    """The place and the name of each channel that holds numbers."""
    names, symbols = model.channels, model.raw_emission.channel_symbols
    return [(n, names[n] if names else str(n)) for n, each in enumerate(symbols) if each is None]


def known(number: float) -> float:
    """The one NaN for all that is not, so that records can be equal."""
    return number if isfinite(number) else nan


def as_filtered(type_: str, row: int, turn: Turn, batch: Update, **further: Any) -> Record:
    """A record of this type that says what the row's filtered one does."""
    names, estimates = turn.names, batch.estimates
    return Record(
        type_,
        names.keys[turn.sensors[row]],
        int(turn.indexes[row]),
        moment(batch.readings.times[row]),
        names.states[estimates.state[row]],
        dict(zip(names.states, estimates.filtered[row].tolist(), strict=True)),
        float(estimates.surprise[row]),
        bool(estimates.alarm[row]),
        route=names.route,
        **further,
    )
