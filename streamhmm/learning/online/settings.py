"""Online EM: its settings, and the stage that they make."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from streamhmm.kernels.inference.chain import prepare_chain
from streamhmm.kernels.inference.edges import count_slots
from streamhmm.kernels.inference.gaps import MOST_STEPS
from streamhmm.kernels.inference.online_em import Learner, learn
from streamhmm.kernels.inference.stays.sweep import sweep as phased_sweep
from streamhmm.kernels.inference.sweep import new_sweep, sweep
from streamhmm.kernels.runtime.layout import Fields, buffer
from streamhmm.kernels.scores.part import Rules
from streamhmm.model import arguments
from streamhmm.model.definition import Definition
from streamhmm.model.program import Program

LONGEST_BLOCK = 1_000_000
TYPED_WEIGHT = 20.0  # the readings that a typed model's guess is worth, for each state
LONGEST_PRIOR = 1e6
# Of their every + 1 slots, those past count % every hold nothing. Between M-steps no kernel
# writes to the others, nor to the parameters.
RINGS = ("learning/kept", "learning/values", "learning/steps")


@dataclass(frozen=True)
class OnlineEM:
    """How a stream keeps its model current.

    `every`: the readings between updates. `memory`: how many of its own readings a state
    remembers. `anchor`: the weight that a fitted model's own parameters keep, after the drift that
    all states share. `variance_floor`: the least variance, as a share of the starting one.
    """

    every: int = 256
    memory: float = 1000.0
    anchor: float = 0.75
    variance_floor: float = 0.25

    def __post_init__(self) -> None:
        if not (isinstance(self.anchor, Real) and 0 <= self.anchor <= 1):
            raise ValueError(f"anchor is {self.anchor!r}, but must be from 0 to 1")
        if not (isinstance(self.variance_floor, Real) and 1e-9 <= self.variance_floor <= 1):
            raise ValueError(
                f"variance_floor is {self.variance_floor!r}, but must be from 1e-9 to 1"
            )
        if not 1 <= arguments.positive("memory", self.memory) <= 1e12:
            raise ValueError(f"memory is {self.memory!r}, but must be from 1 to 1e12 readings")
        # As Python's own integer: a small one of numpy's would overflow in the sizes made from it.
        object.__setattr__(self, "every", arguments.whole("every", self.every, 1, LONGEST_BLOCK))

    def start_weight(self, model: Definition) -> float:
        return self.memory if model.anchored else min(TYPED_WEIGHT, self.memory)


def clear_learned(memory: Fields, every: int) -> None:
    """Blank the readings that these sensors have already learned from, so that they compress."""
    learned = np.arange(every + 1) > memory["count"] % every
    for name in "kept", "steps":
        memory[f"learning/{name}"][learned] = 0.0
    values = memory["learning/values"]
    values[learned.repeat(values.shape[1] // (every + 1), axis=1)] = math.nan


def add_learner(program: Program, settings: OnlineEM) -> None:
    model, chain, every = program.model, program.chain, settings.every
    if phasing := program.phasing:
        count_size, slots = chain.get("edges"), np.arange(chain.get("edges"))
        job, run_sweep = phasing.new_sweep(program.channels, every), phased_sweep
    else:
        count_size, slots = count_slots(chain)
        job, run_sweep = new_sweep(chain, program.channels), sweep
    counts = program.statistics.reserve("edges", count_size)
    statistics = buffer(program.statistics.size)
    job.set(part=program.part, size=every, stride=program.width)
    job.get("backward").set(counts=statistics[counts:])
    job.get("block").set(statistics=statistics)
    reserve, rows = program.memory.reserve, every + 1
    size = rows * program.channels
    program.stages.append(
        Learner(
            run=learn.at_width(program.width),
            chain=chain,
            part=program.part,
            rules=Rules(
                memory=settings.memory,
                anchor=settings.anchor if model.anchored else 0.0,
                variance_floor=settings.variance_floor,
            ),
            sweep=job,
            run_sweep=run_sweep.at_width(program.width),
            prepare_chain=prepare_chain,
            every=every,
            statistics_size=len(statistics),
            count_slots=slots + counts,
            # The starting transitions weigh as much as one stay, so a rare exit stays possible.
            prior=np.clip(model.expected_stay(), TYPED_WEIGHT, LONGEST_PRIOR),
            counts=program.parameters.reserve("edge_counts", len(slots)),
            frozen=reserve("learning/frozen", 1),
            kept=reserve("learning/kept", rows, program.states),
            values=reserve("learning/values", size, start=math.nan),
            steps=reserve("learning/steps", rows, whole=(0, MOST_STEPS if program.has_gaps else 1)),
            trusted=buffer(rows),
            readings=buffer(size),
        )
    )
    if phasing:
        mark = program.memory.add("learning/phases", phasing.job.get("midway"))
        program.forward.set(period=every, mark=mark)
        job.set(unmarked=mark - program.stages[-1].get("kept") - program.width)
