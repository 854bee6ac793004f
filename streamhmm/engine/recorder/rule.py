"""What a rule for rare records is given, and what it must do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from streamhmm.engine.estimates import Estimates
from streamhmm.engine.readings import Readings
from streamhmm.engine.recorder.record import Record, moment
from streamhmm.engine.recorder.records import Names
from streamhmm.kernels.runtime.layout import Array, Fields, IntArray, Layout
from streamhmm.model.hmm import HMM

Caused = tuple[int, Record]  # a record, after the position in `sensors` that gave it


class Turn(NamedTuple):
    """One call of the recorder: a batch of readings, or the end of some sensors' streams."""

    types: Collection[str]  # the records that are wanted
    names: Names
    rows: Array  # every sensor's row, which a rule writes its own fields in
    sensors: IntArray  # positions in `rows` and `names.keys`: one for each reading, or each end
    settled: Array  # the readings that were smoothed, in order: see kernels/records/table.py


class Update(NamedTuple):
    """The batch of a turn."""

    readings: Readings
    estimates: Estimates
    indexes: IntArray  # of the records, which count on through a change of model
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
    """Its fields must go the same way whichever types are wanted, and however batches are cut."""

    after_smoothed = True  # whether its records follow the smoothed one that a reading gives

    @abstractmethod
    def __init__(self, model: HMM, memory: Layout) -> None:
        """Reserve its fields in a sensor's row."""

    @abstractmethod
    def update(self, turn: Turn, batch: Update) -> Iterable[Caused]: ...

    def finish(self, turn: Turn) -> Iterable[Caused]:
        """These sensors' input, or their time under this model or lag, has ended."""
        return ()

    def inherit(self, fields: Fields, earlier: Memories) -> None:  # noqa: B027
        """Fill in what carries over from another model. The fields start as a new sensor's."""


def as_filtered(type_: str, row: int, turn: Turn, batch: Update, **further: Any) -> Record:
    """A record of this type that says what the row's filtered one does."""
    names, estimates = turn.names, batch.estimates
    return Record(
        type_,
        names.keys[turn.sensors[row]],
        int(batch.indexes[row]),
        moment(batch.readings.times[row]),
        names.states[estimates.state[row]],
        dict(zip(names.states, estimates.filtered[row].tolist(), strict=True)),
        float(estimates.surprise[row]),
        bool(estimates.alarm[row]),
        route=names.route,
        **further,
    )
