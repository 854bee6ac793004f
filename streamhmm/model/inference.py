"""The batch algorithms, on readings that are already encoded and checked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamhmm.kernels.inference import forecast as forecasting
from streamhmm.kernels.inference import sampling, textbook
from streamhmm.kernels.inference import viterbi as decoding
from streamhmm.kernels.inference.chain import Chain
from streamhmm.kernels.inference.edges import count_slots
from streamhmm.kernels.inference.gap_counts import gap_counts
from streamhmm.kernels.inference.reverse import reversal_for
from streamhmm.kernels.inference.stays import viterbi as phased_decoding
from streamhmm.kernels.inference.sweep import Sweep, new_sweep, sweep
from streamhmm.kernels.runtime.layout import Array, IntArray, buffer
from streamhmm.model import with_stays
from streamhmm.model.definition import Definition
from streamhmm.model.program import BATCH_BYTES, Program
from streamhmm.model.results import Forecast, ForwardBackward
from streamhmm.model.short_runs import CELLS, ShortRun

PROGRAMS_KEPT = 6


class Series(NamedTuple):
    values: Array  # (T, D)
    steps: Array | None = None  # (T,) with 0 where a sequence starts; None for 0, 1, 1, ...

    @property
    def has_gaps(self) -> bool:
        return self.steps is not None and bool(self.steps.max(initial=0) > 1)


def _program(
    model: Definition,
    readings: Series,
    add_stages: Callable[..., None],
    *settings: Any,
    **options: Any,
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
        programs[task] = program
    return program


def _filtering(model: Definition, readings: Series, keep: bool = False, **options: Any) -> Program:
    return _program(model, readings, Program.add_forward, keep, **options)


def _short_run(model: Definition, readings: Series, result: str) -> ShortRun | None:
    values = readings.values
    if readings.steps is not None or model.stays or not len(values):
        return None
    if values.size > CELLS or len(values) * len(model.initial) > CELLS:
        return None
    runs: dict[str, ShortRun] = vars(model.programs).setdefault("short", {})
    if result not in runs:
        runs[result] = ShortRun(_filtering(model, readings, keep=result == "kept"), result)
    return runs[result]


def _add_smoother(program: Program, lag: int) -> None:
    program.add_forward(keep=True)
    program.add_window(lag, most_bytes=BATCH_BYTES)


def _add_viterbi(program: Program) -> None:
    kind = phased_decoding.PhasedViterbi if program.phasing else decoding.BatchViterbi
    run = phased_decoding.viterbi if program.phasing else decoding.viterbi
    program.add_viterbi(kind(run=run.at_width(program.width)))


def _rows(model: Definition, readings: Series) -> Array:
    return np.empty((len(readings.values), len(model.initial)))


def total_of(surprise: Array) -> float:
    with np.errstate(over="ignore"):
        return 0.0 - float(surprise.sum())


def moments(model: Definition) -> Array:
    """(planes, K, D): each state's means and variances, as kernels/scores/part.py lists them."""
    program = _filtering(model, Series(np.empty(0)))
    return program.summary(program.fitted)


def surprises(model: Definition, readings: Series) -> Array:
    if short := _short_run(model, readings, "surprise"):
        return short(readings.values).copy()
    surprise = np.empty(len(readings.values))
    _filtering(model, readings).run(*readings, surprise=surprise)
    return surprise


def log_likelihood(model: Definition, readings: Series) -> float:
    return total_of(surprises(model, readings))


def filtered(model: Definition, readings: Series, beam: float = 0.0, **results: Array) -> Array:
    if not (beam or results) and (short := _short_run(model, readings, "filtered")):
        return short(readings.values).copy()
    rows = _rows(model, readings)
    _filtering(model, readings, beam=beam).run(*readings, filtered=rows, **results)
    return rows


def smoothed(model: Definition, readings: Series) -> Array:
    if short := _short_run(model, readings, "kept"):
        return short(readings.values).copy()
    program, rows = _filtering(model, readings, keep=True), _rows(model, readings)
    if program.phasing:
        with_stays.expect(program, *readings, rows)
        return rows
    program.run(*readings, kept=rows)
    _sweeper(program, new_sweep(program.chain, program.channels), readings, rows, program.fitted)()
    return rows


def smoothed_at_lag(model: Definition, readings: Series, lag: int) -> Array:
    """For a lag from 1 to the number of readings."""
    program, size = _program(model, readings, _add_smoother, lag), len(readings.values)
    rows = np.empty((size + lag, program.states))
    program.pending(program.run(*readings, smoothed=rows), rows[size:])
    return rows[lag:]


def _sweeper(
    program: Program, job: Sweep, readings: Series, rows: Array, parameters: Array
) -> Callable[[], None]:
    """What turns kept rows into posteriors, in place."""
    job.set(size=len(rows), kept=rows, stride=program.states, posteriors=rows)
    job.set(values=readings.values, steps=readings.steps)
    return sweep.at_width(program.width).bound(job, parameters) if len(rows) else lambda: None


def edge_counter(
    program: Program, job: Sweep, readings: Series, rows: Array, parameters: Array
) -> Callable[[], Array]:
    """As `_sweeper`, and it returns each edge's expected uses."""
    size, slots = count_slots(program.chain)
    counts, edges, steps = buffer(size), program.model.chain_edges, readings.steps
    job.get("backward").set(counts=counts)
    run = _sweeper(program, job, readings, rows, parameters)

    def outside_gaps() -> Array:
        counts.fill(0.0)
        run()
        return counts[slots]

    if steps is None or not readings.has_gaps:
        return outside_gaps
    gaps = np.flatnonzero(steps > 1)
    probabilities = parameters[program.chain.get("transitions") :][: len(slots)]

    def with_gaps() -> Array:
        with np.errstate(divide="ignore"):
            before = rows[gaps - 1] if program.wide else np.log(rows[gaps - 1])
        outside = outside_gaps()
        inside = gap_counts(edges.matrix(probabilities), before, rows[gaps], steps[gaps])
        return outside + inside[edges.sources, edges.targets]

    return with_gaps


def forward_backward(model: Definition, readings: Series) -> ForwardBackward:
    # The textbook's variables are logs of any smallness, so even a dense chain runs wide.
    program, size = _filtering(model, readings, keep=True, wide=True), len(readings.values)
    if program.phasing:
        return with_stays.forward_backward(program, *readings)
    gamma, log_beta, surprise = _rows(model, readings), _rows(model, readings), np.empty(size)
    program.run(*readings, kept=gamma, scores=log_beta, surprise=surprise)
    impossible = surprise == np.inf
    log_beta[impossible] = 0.0
    with np.errstate(over="ignore"):
        log_alpha = gamma - np.cumsum(np.where(impossible, 0.0, surprise))[:, None]
    scratch = buffer(5, program.width)
    textbook.log_beta(program.chain, program.fitted, log_beta, readings.steps, size, scratch)
    job = new_sweep(program.chain, program.channels)
    moves = model.chain_edges.matrix(edge_counter(program, job, readings, gamma, program.fitted)())
    return ForwardBackward(log_alpha, log_beta, gamma, moves, total_of(surprise))


def viterbi(
    model: Definition, readings: Series, beam: float = 0.0, dropped: Array | None = None
) -> IntArray:
    program = _program(model, readings, _add_viterbi, beam=beam)
    if program.phasing:
        return with_stays.viterbi(program, *readings, dropped)
    (stage,), path = program.stages, np.empty(len(readings.values), np.int64)
    digits = -(-(program.width - 1).bit_length() // 8)
    trail = np.empty((len(path), digits, program.width), np.uint8)
    stage.set(trail=trail, digits=digits, dropped=dropped)
    decoding.trace_path(stage, program.run(*readings), path, len(path))
    stage.set(trail=None, dropped=None)
    return path


def sample_states(model: Definition, size: int, rng: np.random.Generator) -> IntArray:
    program, path = _filtering(model, Series(np.empty(0))), np.empty(size, np.int64)
    chain, transitions, owners = program.unfolded(program.fitted)
    if size:
        sampling.draw_states(chain, transitions, rng.random(size), path, size)
    return owners[path] if program.phasing else path


def sample_posterior(
    model: Definition, readings: Series, n: int, rng: np.random.Generator
) -> IntArray:
    program, kept = _filtering(model, readings, keep=True), _rows(model, readings)
    phases = with_stays.filter_phases(program, *readings, kept) if program.phasing else None
    if phases is None:
        program.run(*readings, kept=kept)
    transitions = program.fitted[None, program.chain.get("transitions") :]
    return draw_paths(program, kept, phases, transitions, n, rng, steps=readings.steps)


def draw_paths(
    program: Program,
    kept: Array,
    phases: Array | None,
    transitions: Array,
    n: int,
    rng: np.random.Generator,
    **arrival: Any,
) -> IntArray:
    """`transitions` has a row for each version, and `arrival` the `steps` and `versions`."""
    if phases is None or (phasing := program.phasing) is None:
        return _draw(program.chain, kept, n, rng, transitions=transitions, **arrival)
    chain, transitions = phasing.unfolded(transitions, program.has_gaps)
    with np.errstate(divide="ignore"):
        logs = (kept if program.wide else np.log(kept)).take(phasing.owners, axis=1)
        logs += np.log(phases[:, phasing.places])
    return phasing.owners[_draw(chain, logs, n, rng, transitions=transitions, **arrival)]


def _draw(chain: Chain, kept: Array, n: int, rng: np.random.Generator, **arrival: Any) -> IntArray:
    states, width = chain.get("states"), chain.get("width")
    paths, row = np.empty((n, len(kept)), np.int64), buffer(width)
    row[:] = -np.inf if chain.get("wide") else 0.0
    if paths.size:
        sampling.draw_posterior(
            sampling.Sampler(
                chain=chain,
                reverse=reversal_for(chain),
                size=len(kept),
                count=n,
                kept=kept,
                uniforms=rng.random(paths.shape),
                paths=paths,
                row=row,
                reversal=buffer(states, width),
                fresh=np.zeros(states, np.int64),
                **arrival,
            )
        )
    return paths


def forecast(model: Definition, readings: Series, steps: int) -> Forecast:
    program = _filtering(model, readings)
    return forecast_from(program, program.run(*readings), program.fitted, steps)


def forecast_from(program: Program, sensor: Array, parameters: Array, steps: int) -> Forecast:
    chain, transitions, owners = program.unfolded(parameters)
    now = program.belief(sensor) if program.memory.view(sensor, "count")[0] else None
    if program.phasing and now is not None:
        now = now[owners] * program.memory.view(sensor, "phases")[program.phasing.places]
    shares, (mean, variance) = (
        np.zeros((steps, len(owners))),
        np.zeros((2, steps, program.channels)),
    )
    job = forecasting.Forecasting(
        chain=chain,
        part=program.part,
        owners=owners,
        steps=steps,
        now=now,
        last=program.memory.view(sensor, "previous"),
        probabilities=shares,
        mean=mean,
        variance=variance,
        scratch=buffer(4, len(owners)),
    )
    if steps:
        forecasting.forecast(job, parameters, transitions)
    return Forecast(program.phasing.by_state(shares) if program.phasing else shares, mean, variance)
