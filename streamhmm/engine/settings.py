"""What a fleet does with each reading, and the program that does it."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from streamhmm.engine.alarms import add_alarm
from streamhmm.engine.windows import add_window, hops_awaited
from streamhmm.kernels.features.hops import cut_hops
from streamhmm.kernels.inference.gaps import MOST_STEPS
from streamhmm.kernels.inference.stays import survivors as phased
from streamhmm.kernels.inference.survivors import Survivors, decide_path
from streamhmm.kernels.inference.viterbi import Viterbi
from streamhmm.kernels.runtime.language import Routine, Struct
from streamhmm.kernels.runtime.layout import Array, Fields
from streamhmm.learning.online.settings import OnlineEM, add_learner
from streamhmm.learning.timing import add_timing
from streamhmm.model import arguments, storage
from streamhmm.model.hmm import HMM
from streamhmm.model.program import Program


@dataclass(frozen=True)
class FleetSettings:
    lag: int
    learn: OnlineEM | None
    sensitivity: float
    beam: float | None
    viterbi: int | None

    def __post_init__(self) -> None:
        arguments.whole("lag", self.lag, 0, arguments.LONGEST_LAG)
        arguments.positive("sensitivity", self.sensitivity)
        arguments.beam_width(self.beam)
        if self.viterbi is not None:
            bound = arguments.whole(
                "viterbi, the longest wait for a state,", self.viterbi, 1, arguments.LONGEST_LAG
            )
            object.__setattr__(self, "viterbi", bound)  # a small numpy integer would overflow
        if not isinstance(self.learn, OnlineEM | None):
            raise ValueError(f"learn is {self.learn!r}, but must be OnlineEM() or None")


class LiveProgram(Program):
    """The stages that the settings call for. Behind a window, they count in hops."""

    model: HMM

    def __init__(self, model: HMM, settings: FleetSettings) -> None:
        lag, learn, bound = int(settings.lag), settings.learn, settings.viterbi
        given, model = model, model.plain
        if front := given.front:
            lag, bound = front.hop_lag(lag), bound and hops_awaited(front, bound)
        self.lag, self.bound, self.counted = lag, bound, "front/readings" if front else "count"
        super().__init__(
            model,
            gaps=model.interval is not None,
            beam=arguments.beam_width(settings.beam),
            tallies=learn is not None,
            start_weight=learn.start_weight(model) if learn else None,
        )
        self.settings = settings
        self.piece = 64  # the readings that one call of the kernels takes, as their pace allows
        self.add_forward(keep=lag > 0 or learn is not None)
        self.add_likeliest()
        if lag:
            self.add_window(lag, lag // learn.every + 2 if learn else 0)
        if bound:
            self._add_survivors(bound)
        timing = add_timing(self, model, settings.sensitivity, learns=learn is not None)
        verdicts = timing.get("verdicts") if timing else None
        add_alarm(self, settings.sensitivity, learn is not None, verdicts)
        if learn:
            add_learner(self, learn)  # last, so that a reading is scored before it is learned from
        if learn and timing:
            timing.set(learner=self.stages[-1])
        self.timing = timing
        hopper = add_window(self, front, int(settings.lag), settings.viterbi) if front else None
        self.finish(learn.every if learn else 0)
        self.model = given
        self.entry: tuple[Routine, Struct] = self.run_batch, self.drive  # takes the raw readings
        if hopper:
            hopper.set(run=self.run_batch, drive=self.drive, hops=self.drive.get("count"))
            hopper.set(interval=given.interval or 0.0)
            self.entry = cut_hops, hopper
        self.template = self.memory.new_row()
        if learn:
            self.template = np.concatenate([self.template, self.fitted])

    @functools.cached_property
    def fingerprint(self) -> bytes:
        """Of the model's numbers: its names may change under a sensor.

        Stored sensors hold it, so it must stay the same for any model that an earlier release
        could make: numbers of a new kind are added only for the models that have them.
        """
        edges, clocks = self.model.chain_edges, self.phasing.clocks if self.phasing else ()
        numbers = [edges.targets, edges.probabilities, self.model.emission, *clocks]
        front = self.model.front
        return storage.checksum([*numbers, vars(front)] if front else numbers)

    def stored_fields(self, rows: Array) -> dict[str, Fields]:
        """Views of what is stored of one row or many, in groups."""
        groups = {"memory": self.memory.views(rows)}
        if self.settings.learn:
            groups["parameters"] = self.parameters.views(rows[..., self.memory.size :])
        return groups

    def _add_survivors(self, bound: int) -> None:
        reserve, states = self.memory.reserve, self.states
        self.survivors: Viterbi
        if self.phasing:
            self.survivors = phased.PhasedSurvivors(
                run=phased.decide_path,
                ring=reserve("viterbi/pointers", bound + 1, states, whole=(0, MOST_STEPS)),
                read=reserve("viterbi/read", bound + 1),
                oldest=reserve("viterbi/oldest", 1, whole=(0, MOST_STEPS)),
            )
        else:
            self.survivors = Survivors(
                run=decide_path,
                ring=reserve("viterbi/pointers", bound, states, whole=(0, states - 1)),
                alive=np.zeros(states, np.int64),
                seen=np.zeros(states, np.int64),
            )
        undecided = reserve("viterbi/undecided", 1, whole=(0, MOST_STEPS))
        self.survivors.set(bound=bound, undecided=undecided)
        self.add_viterbi(self.survivors)
