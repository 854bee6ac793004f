"""Forecasts: the chain's distribution, and each channel's first two moments jointly with it.

In state j a reading is x = mean + persistence (x before - mean) + noise, so E[x; state j] and
E[x^2; state j] move with the chain just as P(state j) does.
"""

from __future__ import annotations

from streamhmm.kernels.inference.chain import Chain
from streamhmm.kernels.runtime.language import Floats, Ints, Struct, is_finite, kernel, routine
from streamhmm.kernels.scores.part import MEAN, PERSISTENCE, VARIANCE, Part


class Forecasting(Struct):
    chain: Chain
    part: Part
    owners: Ints  # (K,) the emission's state for each of the chain's, which may be phases
    steps: int
    now: Floats  # (K,) the filtered distribution; null before the first reading
    last: Floats  # (D,) the latest reading
    probabilities: Floats  # (steps, K), zero
    mean: Floats  # (steps, D), zero
    variance: Floats  # (steps, D), zero
    scratch: Floats  # (4, K)


@kernel
def _step(chain: Chain, transitions: Floats, out: Floats, row: Floats) -> None:
    for j in range(chain.states):
        out[j] = 0.0
    for i in range(chain.states):
        for edge in range(chain.row_starts[i], chain.row_starts[i + 1]):
            out[chain.targets[edge]] += row[i] * transitions[edge]


@routine
def forecast(job: Forecasting, parameters: Floats, transitions: Floats) -> None:
    chain, states = job.chain, job.chain.states
    if job.now:
        _step(chain, transitions, job.probabilities, job.now)
    else:
        for j in range(states):
            job.probabilities[j] = chain.initial[j]
    for row in range(states, job.steps * states, states):
        _step(chain, transitions, job.probabilities + row, job.probabilities + (row - states))
    for channel in range(job.part.channels):
        _forecast_channel(job, parameters, transitions, channel)


@kernel
def _forecast_channel(
    job: Forecasting, parameters: Floats, transitions: Floats, channel: int
) -> None:
    chain, part, states = job.chain, job.part, job.chain.states
    summary, plane = parameters + (part.summary + channel * part.width), part.summary_plane
    first, second = job.scratch, job.scratch + states
    first_before, second_before = job.scratch + 2 * states, job.scratch + 3 * states
    centre = 0.0  # moments are about it, so that a large offset costs no digits
    for j in range(states):
        centre += job.probabilities[j] * summary[MEAN * plane + job.owners[j]]
    last = job.last[channel] - centre
    for step in range(job.steps):
        if step:
            _step(chain, transitions, first_before, first)
            _step(chain, transitions, second_before, second)
        mean = square = 0.0
        for j in range(states):
            p = job.probabilities[step * states + j]
            keep = summary[PERSISTENCE * plane + job.owners[j]] if step or is_finite(last) else 0.0
            level = (summary[MEAN * plane + job.owners[j]] - centre) * (1 - keep)
            noise = summary[VARIANCE * plane + job.owners[j]] * (1 - keep * keep)
            first[j], second[j] = p * level, p * (level * level + noise) if p > 0.0 else 0.0
            if keep != 0.0:
                before = first_before[j] if step else p * last
                first[j] += keep * before
                second[j] += 2 * level * keep * before
                second[j] += keep * keep * (second_before[j] if step else before * last)
            mean += first[j]
            square += second[j]
        job.mean[step * part.channels + channel] = centre + mean
        job.variance[step * part.channels + channel] = square - mean * mean
