"""The records of episodes."""

from collections.abc import Iterator

import numpy as np

from streamhmm.engine.recorder.record import moment
from streamhmm.engine.recorder.rule import Caused, Memories, Rule, Turn, Update, known, numeric
from streamhmm.engine.recorder.trace import TRACE
from streamhmm.kernels.durations import episodes as at
from streamhmm.kernels.durations.clock import CLOCK_SIZE
from streamhmm.kernels.history import under_way
from streamhmm.kernels.records.table import CAUSE, SENSOR, STATE, TIME, VALUES, Logbook
from streamhmm.kernels.runtime.layout import Array, Fields, IntArray, Layout
from streamhmm.model.durations.rules import episode_follower
from streamhmm.model.hmm import HMM


class EpisodeRule(Rule):
    """A record for each stay in one smoothed state. A stay goes on through a refit."""

    def __init__(self, model: HMM, memory: Layout) -> None:
        self._follower = episode_follower(model.channel_count, model.interval)
        self._offset = memory.add("episode", self._follower.start)
        self._states, self._numeric = model.states, numeric(model)
        self._interval = model.interval or 0.0

    def update(self, turn: Turn, batch: Update | None = None) -> Iterator[Caused]:
        settled = turn.settled
        table = self._follower.run(
            *(at.follow_episodes, turn.rows, self._offset, settled[:, SENSOR].astype(np.int64)),
            values=settled[:, VALUES:],
            times=settled[:, TIME],
            states=settled[:, STATE].astype(np.int64),
        )
        if len(table):
            table[:, at.POSITION] = settled[table[:, at.POSITION].astype(np.int64), CAUSE]
        return self._records(turn, table)

    def finish(self, turn: Turn) -> Iterator[Caused]:
        yield from self.update(turn)
        if turn.final:
            table = self._follower.run(at.end_episodes, turn.rows, self._offset, turn.sensors)
            yield from self._records(turn, table)

    def inherit(self, fields: Fields, earlier: Memories) -> None:
        rows = earlier.fields.get("episode")
        same = rows is not None and rows.shape == fields["episode"].shape
        if rows is not None and same and set(earlier.states) <= set(self._states):
            places = np.array([self._states.index(name) for name in earlier.states])
            fields["episode"][:] = rows
            fields["episode"][:, at.STAYS_IN] = places[rows[:, at.STAYS_IN].astype(np.int64)]

    def under_way(self, logbook: Logbook, sensors: IntArray, table: Array) -> None:
        job = under_way.StaysUnderWay(offset=self._offset, interval=self._interval)
        job.set(clock=np.empty(CLOCK_SIZE))
        under_way.stays_under_way(job, logbook, len(sensors), sensors, table)

    def _records(self, turn: Turn, table: Array) -> Iterator[Caused]:
        if len(table) and TRACE in turn.types:
            turn.ended.append(_as_traced(turn, table))
        for line in table.tolist() if "episode" in turn.types else ():
            yield turn.caused(
                "episode",
                int(line[at.POSITION]),
                state=self._states[int(line[at.STATE])],
                start=moment(line[at.START]),
                end=moment(line[at.END]),
                seconds=known(line[at.SECONDS]),
                readings=int(line[at.READINGS]),
                means={name: known(line[at.MEANS + n]) for n, name in self._numeric},
            )


def _as_traced(turn: Turn, table: Array) -> Array:
    causes = table[:, at.POSITION].astype(np.int64)
    head = turn.sensors[causes], table[:, [at.START, at.END, at.STATE, at.SECONDS]]
    tail = turn.indexes[causes], turn.times[causes], table[:, at.READINGS], table[:, at.MEANS :]
    return np.column_stack([*head, *tail])
