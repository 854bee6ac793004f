"""The batch M-step: the next transitions and emission, from what an E-step added up."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import fill, log
from streamhmm.kernels.inference.chain import Chain
from streamhmm.kernels.runtime.language import (
    LANES,
    Floats,
    Routine,
    Struct,
    call,
    lane_sum,
    load,
    ramp,
    routine,
    where,
)
from streamhmm.kernels.scores.part import Part
from streamhmm.kernels.scores.refitting import Prior


class Maximisation(Struct):
    chain: Chain
    prepare: Routine  # the chain's
    part: Part
    prior: Prior
    counts: Floats  # (edges,) each one's expected uses
    statistics: Floats  # which it clears for the next E-step
    statistics_size: int


@routine
def maximise(job: Maximisation, parameters: Floats) -> None:
    chain, part, prior = job.chain, job.part, job.prior
    transitions, logs = parameters + chain.transitions, 0.0
    for i in range(chain.states):
        first, end, total = chain.row_starts[i], chain.row_starts[i + 1], 0.0
        for edge in range(first, end):
            total += job.counts[edge] + prior.pseudocount
        for edge in range(first, end):
            transitions[edge] = (job.counts[edge] + prior.pseudocount) / total
    for edge in range(0, chain.edges, LANES):
        logs += lane_sum(where(ramp(edge) < chain.edges, log(load(transitions + edge)), 0.0))
    prior.log_density[0] = prior.pseudocount * logs
    call(job.prepare, chain, transitions)
    call(part.refit, part, parameters, job.statistics, prior)
    call(part.prepare, part, parameters)
    fill(job.statistics, 0.0, job.statistics_size)
