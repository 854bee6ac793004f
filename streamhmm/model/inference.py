"""The batch algorithms, on readings that are already encoded and checked."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamhmm.kernels.inference import forecast as forecasting
from streamhmm.kernels.inference import sampling, textbook
from streamhmm.kernels.inference import viterbi as decoding
from streamhmm.kernels.inference.edges import count_slots
from streamhmm.kernels.inference.gap_counts import gap_counts
from streamhmm.kernels.inference.reverse import reversal_for
from streamhmm.kernels.inference.sweep import Sweep, new_sweep, sweep
from streamhmm.kernels.runtime.layout import Array, Fields, IntArray, buffer, within
from streamhmm.model.program import BATCH_BYTES, Program
from streamhmm.model.results import Forecast, ForwardBackward

if TYPE_CHECKING:
    from streamhmm.model.hmm import HMM

PROGRAMS_KEPT = 6


class Series(NamedTuple):
    values: Array  # (T, D)
    steps: Array | None = None  # (T,) with 0 where a sequence starts; None for 0, 1, 1, ...

    @property
    def has_gaps(self) -> bool:
        return self.steps is not None and bool(self.steps.max(initial=0) > 1)


@dataclass(frozen=True)
class Expectations:
    """The E-step."""

    posteriors: Array  # (T, K)
    edge_counts: Array  # one for each of the model's edges
    statistics: Fields  # for the emission's `refit`
    log_likelihood: float


def _program(
    model: HMM, readings: Series, add_stages: Callable[..., None], *settings: Any, **options: Any
) -> Program:
    """Setting one up takes as long as thousands of readings, so a model keeps its last few."""
    programs: dict[object, Program] = vars(model.programs).setdefault(
        "kept", {}
    )  # this thread's own
    gaps = readings.has_gaps
    task = (gaps, add_stages, settings, *options.items())
    program = programs.get(task)
    if program is None:
        program = Program(model, gaps=gaps, **options)
        add_stages(program, *settings)
        program.finish()
        if len(programs) == PROGRAMS_KEPT:
            programs.clear()
        if not options.get("tallies"):  # each step of EM has a new model
            programs[task] = program
    return program


def _filtering(model: HMM, readings: Series, keep: bool = False, **options: Any) -> Program:
    return _program(model, readings, Program.add_forward, keep, **options)


def _add_smoother(program: Program, lag: int) -> None:
    program.add_forward(keep=True)
    program.add_window(lag, most_bytes=BATCH_BYTES)


def _add_viterbi(program: Program) -> None:
    program.add_viterbi(decoding.Viterbi(run=decoding.viterbi.at_width(program.width)))


def _rows(model: HMM, readings: Series) -> Array:
    return np.empty((len(readings.values), len(model.initial)))


def _total(surprise: Array) -> float:
    with np.errstate(over="ignore"):
        return 0.0 - float(surprise.sum())


def moments(model: HMM) -> Array:
    """(planes, K, D): each state's means and variances, as kernels/scores/part.py lists them."""
    program = _filtering(model, Series(np.empty(0)))
    return program.summary(program.fitted)


def log_likelihood(model: HMM, readings: Series) -> float:
    surprise = np.empty(len(readings.values))
    _filtering(model, readings).run(*readings, surprise=surprise)
    return _total(surprise)


def filtered(model: HMM, readings: Series, beam: float = 0.0, **results: Array) -> Array:
    rows = _rows(model, readings)
    _filtering(model, readings, beam=beam).run(*readings, filtered=rows, **results)
    return rows


def smoothed(model: HMM, readings: Series) -> Array:
    program, rows = _filtering(model, readings, keep=True), _rows(model, readings)
    program.run(*readings, kept=rows)
    _sweep(program, new_sweep(program.chain, program.channels), readings, rows)
    return rows


def smoothed_at_lag(model: HMM, readings: Series, lag: int) -> Array:
    """For a lag from 1 to the number of readings."""
    program, size = _program(model, readings, _add_smoother, lag), len(readings.values)
    rows = np.empty((size + lag, program.states))
    program.pending(program.run(*readings, smoothed=rows), rows[size:])
    return rows[lag:]


def _sweep(program: Program, job: Sweep, readings: Series, rows: Array) -> None:
    """Turn kept rows into posteriors, in place."""
    job.set(size=len(rows), kept=rows, stride=program.states, posteriors=rows)
    job.set(values=readings.values, steps=readings.steps)
    if len(rows):
        sweep.at_width(program.width)(job, program.fitted)


def _count_edges(program: Program, job: Sweep, readings: Series, rows: Array) -> Array:
    """As `_sweep`, and return each edge's expected uses."""
    size, slots = count_slots(program.chain)
    counts, edges = buffer(size), program.model.edges
    job.get("backward").set(counts=counts)
    if readings.steps is None or not readings.has_gaps:
        _sweep(program, job, readings, rows)
        return counts[slots]
    gaps = np.flatnonzero(readings.steps > 1)
    with np.errstate(divide="ignore"):
        before = rows[gaps - 1] if program.wide else np.log(rows[gaps - 1])
    _sweep(program, job, readings, rows)
    inside = gap_counts(edges.matrix(), before, rows[gaps], readings.steps[gaps])
    return counts[slots] + inside[edges.sources, edges.targets]


def expectations(model: HMM, readings: Series) -> Expectations:
    program = _filtering(model, readings, keep=True, tallies=True)
    rows, surprise = _rows(model, readings), np.empty(len(readings.values))
    program.run(*readings, kept=rows, surprise=surprise)
    job, statistics = new_sweep(program.chain, program.channels), program.statistics.new_row()
    job.set(part=program.part)
    job.get("block").set(statistics=statistics)
    counts = _count_edges(program, job, readings, rows)
    tallied = within(program.statistics.views(statistics), "emission/")
    return Expectations(rows, counts, tallied, _total(surprise))


def forward_backward(model: HMM, readings: Series) -> ForwardBackward:
    # The textbook's variables are logs of any smallness, so even a dense chain runs wide.
    program, size = _filtering(model, readings, keep=True, wide=True), len(readings.values)
    gamma, log_beta, surprise = _rows(model, readings), _rows(model, readings), np.empty(size)
    program.run(*readings, kept=gamma, scores=log_beta, surprise=surprise)
    impossible = surprise == np.inf
    log_beta[impossible] = 0.0
    with np.errstate(over="ignore"):
        log_alpha = gamma - np.cumsum(np.where(impossible, 0.0, surprise))[:, None]
    scratch = buffer(5, program.width)
    textbook.log_beta(program.chain, program.fitted, log_beta, readings.steps, size, scratch)
    counts = _count_edges(program, new_sweep(program.chain, program.channels), readings, gamma)
    return ForwardBackward(log_alpha, log_beta, gamma, model.edges.matrix(counts), _total(surprise))


def viterbi(
    model: HMM, readings: Series, beam: float = 0.0, dropped: Array | None = None
) -> IntArray:
    program = _program(model, readings, _add_viterbi, beam=beam)
    (stage,), path = program.stages, np.empty(len(readings.values), np.int64)
    stage.set(pointers=_rows(model, readings), dropped=dropped)
    decoding.trace_path(stage, program.run(*readings), path, len(path))
    stage.set(pointers=None, dropped=None)
    return path


def sample_states(model: HMM, size: int, rng: np.random.Generator) -> IntArray:
    program, path = _filtering(model, Series(np.empty(0))), np.empty(size, np.int64)
    if size:
        sampling.draw_states(program.chain, program.fitted, rng.random(size), path, size)
    return path


def sample_posterior(model: HMM, readings: Series, n: int, rng: np.random.Generator) -> IntArray:
    program, kept = _filtering(model, readings, keep=True), _rows(model, readings)
    program.run(*readings, kept=kept)
    transitions = program.fitted[program.chain.get("transitions") :]
    return draw_paths(program, kept, n, rng, steps=readings.steps, transitions=transitions)


def draw_paths(
    program: Program, kept: Array, n: int, rng: np.random.Generator, **arrival: Any
) -> IntArray:
    """`arrival` holds the sampler's `steps`, `transitions` and `versions`."""
    paths, row = np.empty((n, len(kept)), np.int64), buffer(program.width)
    row[:] = program.kept_padding
    if paths.size:
        sampling.draw_posterior(
            sampling.Sampler(
                chain=program.chain,
                reverse=reversal_for(program.chain),
                size=len(kept),
                count=n,
                kept=kept,
                uniforms=rng.random(paths.shape),
                paths=paths,
                row=row,
                reversal=buffer(program.states, program.width),
                fresh=np.zeros(program.states, np.int64),
                **arrival,
            )
        )
    return paths


def forecast(model: HMM, readings: Series, steps: int) -> Forecast:
    program = _filtering(model, readings)
    return forecast_from(program, program.run(*readings), program.fitted, steps)


def forecast_from(program: Program, sensor: Array, parameters: Array, steps: int) -> Forecast:
    now = None
    if program.memory.view(sensor, "count")[0]:
        belief = program.memory.view(sensor, "belief")
        now = belief[0] * np.exp2(belief[1]) if program.wide else belief / belief.sum()
    shape = (steps, program.channels)
    result = Forecast(np.zeros((steps, program.states)), np.zeros(shape), np.zeros(shape))
    job = forecasting.Forecasting(
        chain=program.chain,
        part=program.part,
        steps=steps,
        now=now,
        last=program.memory.view(sensor, "previous"),
        scratch=buffer(4, program.states),
        **vars(result),
    )
    if steps:
        forecasting.forecast(job, parameters)
    return result
