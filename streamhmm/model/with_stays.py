"""Where the batch algorithms differ for a program that has phases."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamhmm.kernels.inference.stays.sweep import sweep
from streamhmm.kernels.inference.stays.viterbi import trace_path
from streamhmm.kernels.runtime.layout import Array, IntArray, buffer
from streamhmm.model.program import Program
from streamhmm.model.results import ForwardBackward

MOST_SPELT_OUT = 20_000_000  # missing readings


def _filter(
    program: Program, values: Array, steps: Array | None, marks: Array, period: int, **results: Any
) -> Array:
    program.forward.set(marks=marks, period=period)
    try:
        return program.run(values, steps, **results)
    finally:
        program.forward.set(marks=None, period=0)


def filter_phases(program: Program, values: Array, steps: Array | None, kept: Array) -> Array:
    """Fill `kept`, and return the phases of each of its rows."""
    assert program.phasing
    marks = np.empty((len(values) + 1, program.phasing.size))
    marks[-1] = program.memory.view(_filter(program, values, steps, marks, 1, kept=kept), "phases")
    return marks[1:]


def expect(
    program: Program,
    values: Array,
    steps: Array | None,
    posteriors: Array,
    surprise: Array | None = None,
    log_ratios: Array | None = None,
) -> Array:
    """The E-step. With `surprise`, it returns each edge's expected uses outside gaps."""
    assert program.phasing
    job = program.phasing.new_sweep(program.channels, len(values))
    backward, counts = job.get("backward"), buffer(program.chain.get("edges"))
    marks, period = job.get("marks"), backward.get("capacity")
    _filter(program, values, steps, marks, period, kept=posteriors, surprise=surprise)
    job.set(size=len(values), kept=posteriors, stride=program.states, posteriors=posteriors)
    job.set(values=values, steps=steps, log_ratios=log_ratios)
    backward.set(counts=None if surprise is None else counts)
    if len(values):
        sweep.at_width(program.width)(job, program.fitted)
    return counts


def forward_backward(program: Program, values: Array, steps: Array | None) -> ForwardBackward:
    """What follows a reading depends on those before it too, and log_beta is given them."""
    read: IntArray | slice = slice(None)
    if steps is not None and program.has_gaps:
        if (missing := steps.sum() + 1 - len(steps)) > MOST_SPELT_OUT:
            raise ValueError(
                f"the gaps add up to {missing:,.0f} steps, but with stays forward_backward counts "
                f"the moves in at most {MOST_SPELT_OUT:,}: use smooth, or split the readings"
            )
        read = np.maximum(steps, 1).astype(np.int64).cumsum() - 1
        given, values = values, np.full((read[-1] + 1, program.channels), np.nan)
        starts, steps = read[steps == 0], np.ones(len(values))
        values[read], steps[starts] = given, 0.0
    log_alpha, log_beta, gamma = (np.zeros((len(values), program.states)) for _ in range(3))
    surprise = np.empty(len(values))
    program.run(values, steps, kept=log_alpha)
    counts = expect(program, values, steps, gamma, surprise, log_ratios=log_beta)
    with np.errstate(over="ignore"):
        possible = np.where(surprise == np.inf, 0.0, surprise)
        log_alpha -= possible.cumsum()[:, None]
        log_beta[:-1] -= possible[:0:-1].cumsum()[::-1, None]
        total = 0.0 - float(surprise.sum())
    moves = program.model.chain_edges.matrix(counts)
    return ForwardBackward(log_alpha[read], log_beta[read], gamma[read], moves, total)


def viterbi(
    program: Program, values: Array, steps: Array | None, dropped: Array | None
) -> IntArray:
    (stage,), size, read = program.stages, len(values), None
    if steps is not None and size:
        read = np.clip(steps, 1, stage.get("longest_gap")).astype(np.int64).cumsum() - 1
        size = int(read[-1]) + 1
    throughout = program.beam or (steps is not None and not steps[1:].all())
    open_from = 0 if throughout else max(size - stage.get("length"), 0)
    stage.set(pointers=np.empty((size, program.width)), dropped=dropped, open_from=open_from)
    path = np.empty(size, np.int64)
    trace_path(stage, program.run(values, steps), path, size)
    stage.set(pointers=None, dropped=None)
    return path if read is None else path[read]
