"""The records of cycles, and of their progress."""

from collections.abc import Iterator, Sequence
from typing import Any

from streamhmm.engine.recorder.record import moment
from streamhmm.engine.recorder.rule import Caused, Memories, Rule, Turn, Update, known, numeric
from streamhmm.kernels.durations import cycles as at
from streamhmm.kernels.runtime.layout import Fields, Layout
from streamhmm.model.durations.rules import cycle_follower
from streamhmm.model.hmm import HMM


class CycleRule(Rule):
    """It follows the filtered state, so the lag delays none of its records."""

    after_smoothed = False

    def __init__(
        self, model: HMM, memory: Layout, rest: Sequence[str] | None, wait: float | None
    ) -> None:
        self._follower = cycle_follower(model, rest, wait)
        self._offset = memory.add("cycle", self._follower.start)
        self._numeric = numeric(model)
        self._channels = list(model.channels or map(str, range(model.channel_count)))

    def update(self, turn: Turn, batch: Update) -> Iterator[Caused]:
        table = self._follower.run(
            *(at.follow_cycles, turn.rows, self._offset, turn.sensors),
            values=batch.readings.values,
            times=turn.times,
            states=batch.estimates.state,
        )
        for line in table.tolist():
            news = line[at.NEWS]
            if (kind := "progress" if news >= at.PROGRESSED else "cycle") not in turn.types:
                continue
            fields: dict[str, Any] = {}
            if running := news in (at.STARTED, at.PROGRESSED):
                fields = {"remaining": known(line[at.REMAINING])}
            elif news == at.FINISHED:
                fields = {
                    "end": moment(line[at.END]),
                    "seconds": known(line[at.SECONDS]),
                    "integrals": {name: known(line[at.INTEGRALS + n]) for n, name in self._numeric},
                }
            start = moment(line[at.START])
            yield turn.caused(kind, int(line[at.POSITION]), running=running, start=start, **fields)

    def inherit(self, fields: Fields, earlier: Memories) -> None:
        """The job under way and those before it are the machine's, whatever models it."""
        if "cycle" in earlier.fields and earlier.channels == self._channels:
            rows, own = fields["cycle"], earlier.fields["cycle"]
            kept = own[:, [at.EARLIER, at.PHASE]].any(axis=1) | (rows[:, at.EARLIER] == 0)
            rows[kept] = own[kept]  # one that has seen no job takes the new model's
