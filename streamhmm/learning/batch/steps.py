"""EM's two steps for one model, on a row of parameters that they change in place."""

from __future__ import annotations

import threading

import numpy as np

from streamhmm.emissions.base import Restraints, Site
from streamhmm.kernels.inference.batch_em import Maximisation, maximise
from streamhmm.kernels.inference.chain import prepare_chain
from streamhmm.kernels.inference.sweep import new_sweep
from streamhmm.kernels.runtime.layout import Array, Layout, buffer, within
from streamhmm.kernels.scores.refitting import Prior
from streamhmm.learning.batch.forms import Form
from streamhmm.model.hmm import HMM
from streamhmm.model.inference import Series, edge_counter, total_of
from streamhmm.model.program import Program, batch_of

PROGRAMS_KEPT, LARGEST_KEPT = 32, 4096  # by each thread, and the floats in their parameters

_kept = threading.local()


class Steps:
    """It starts with an E-step, and serves only the thread that made it."""

    def __init__(self, start: HMM, readings: Series, restraints: Restraints) -> None:
        self._start, size = start, len(readings.values)
        program, self._row = _program_and_row(start, readings.has_gaps)
        self._program = program
        self._initial = buffer(program.width)
        self.initial = self._initial[: program.states]
        self.initial[:] = start.initial
        self.posteriors, self._surprise = np.empty((size, program.states)), np.empty(size)
        self.edge_counts, self._log_prior = np.empty(len(start.edges.targets)), np.zeros(1)
        self._blank, self._sensor = program.memory.new_row(), buffer(program.memory.size)
        batch = batch_of(self._sensor, readings.values, steps=readings.steps)
        batch.set(kept=self.posteriors, surprise=self._surprise)
        self._filter = program.run_batch.bound(program.drive, batch)
        statistics, sweep = (
            buffer(program.statistics.size),
            new_sweep(program.chain, program.channels),
        )
        sweep.set(part=program.part)
        sweep.get("block").set(statistics=statistics)
        self._count = edge_counter(program, sweep, readings, self.posteriors, self._row)
        job = Maximisation(
            chain=program.chain,
            prepare=prepare_chain,
            part=program.part,
            prior=Prior(**vars(restraints), log_density=self._log_prior),
            counts=self.edge_counts,
            statistics=statistics,
            statistics_size=len(statistics),
        )
        self._maximise = maximise.bound(job, self._row)
        self.expect()

    def expect(self) -> None:
        self._program.block.set(fitted=self._row)
        self._program.chain.set(initial=self._initial)
        self._sensor[:] = self._blank
        self._filter()
        self.edge_counts[:] = self._count()
        self.log_likelihood = total_of(self._surprise)

    def maximise(self) -> float:
        """For all but `initial`. Returns their log prior."""
        self._maximise()
        return float(self._log_prior[0])

    def model(self) -> HMM:
        fields, edges = self._program.parameters.views(self._row), self._start.edges
        transitions = edges.with_probabilities(fields["transitions"][: len(edges.targets)])
        return HMM(
            self.initial, transitions, self._start.emission.learned(within(fields, "emission/"))
        )


def _program_and_row(model: HMM, gaps: bool) -> tuple[Program, Array]:
    """Making a program takes as long as twenty short iterations, so models of a shape share one."""
    programs: dict[object, Program] = vars(_kept).setdefault("programs", {})
    edges, emission, own = model.edges, model.emission, Layout()
    emission.bind(
        Site(own, Layout(), False, None).with_summary(edges.states, emission.channel_count)
    )
    shape = (
        Form.of(emission).families,
        *((name, field.shape) for name, field in own.fields.items()),
        edges.row_starts.tobytes(),
        edges.targets.tobytes(),
        edges.needs_wide_range(model.initial),
        gaps,
    )
    if (program := programs.get(shape)) is None:
        program = Program(HMM(model.initial, edges, emission), gaps=gaps, tallies=True)
        program.add_forward(keep=True)
        program.finish()
        if len(programs) == PROGRAMS_KEPT:
            programs.clear()
        if program.parameters.size <= LARGEST_KEPT:
            programs[shape] = program
    row, layout = buffer(program.parameters.size), program.parameters
    row[:] = program.fitted
    layout.view(row, "transitions")[: len(edges.targets)] = edges.probabilities
    for name, field in own.fields.items():
        layout.view(row, name)[...] = field.start
    program.prepare(row)
    return program, row
