"""A mixture, as weights over an inner family whose state m K + k is component m of state k.

Lanes that run past K reach into the next component; their weight of zero hides that.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import TINY, copy, exp, fill, log
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    Floats,
    Lanes,
    call,
    fma,
    kernel,
    load,
    maximum,
    routine,
    splat,
    store,
    where,
)
from streamhmm.kernels.scores.following import Shares, follow_shares
from streamhmm.kernels.scores.part import MEAN, REACH, VARIANCE, Part, Rules, summarise
from streamhmm.kernels.scores.refitting import Prior, refit_shares


class Mixture(Shares):
    components: Part
    logs: int  # (M, width) of the weights
    scratch: Floats  # (capacity + 1, the components' width)
    terms: Floats  # (M, LANES) scratch


@routine
def prepare_mixture(part: Mixture, parameters: Floats) -> None:
    inner, width = part.components, part.width
    call(inner.prepare, inner, parameters)
    for cell in range(0, part.choices * width, LANES):
        store(parameters + (part.logs + cell), log(load(parameters + (part.shares + cell))))
    for channel in range(part.channels):
        for j in range(0, width, LANES):
            weights, plane = parameters + (part.shares + j), inner.summary_plane
            summary = parameters + (inner.summary + channel * inner.width + j)
            mean = variance = reach = splat(0.0)
            for m in range(part.choices):
                mean += load(weights + m * width) * load(summary + (MEAN * plane + m * part.states))
            for m in range(part.choices):
                at, weight = summary + m * part.states, load(weights + m * width)
                distance = load(at + MEAN * plane) - mean
                variance += weight * fma(distance, distance, load(at + VARIANCE * plane))
                furthest = maximum(distance, -distance) + load(at + REACH * plane)
                reach = maximum(where(weight > 0.0, furthest, 0.0), reach)
            summarise(part, parameters, channel * width + j, mean, variance, reach)


@kernel
def _score_components(part: Mixture, block: Block) -> None:
    inner = part.components
    fill(part.scratch, 0.0, (block.size + 1) * inner.width)
    call(inner.score, inner, block, part.scratch)


@kernel
def _weigh(part: Mixture, block: Block, t: int, j: int) -> tuple[Lanes, Lanes]:
    """Fill `terms` with weight times density over the largest. Returns its log, and their sum."""
    scores = part.scratch + (t * part.components.width + j)
    top, total = splat(-INFINITY), splat(0.0)
    for m in range(part.choices):
        logs = block.parameters + (part.logs + m * part.width + j)
        store(part.terms + m * LANES, load(scores + m * part.states) + load(logs))
        top = maximum(load(part.terms + m * LANES), top)
    for m in range(part.choices):
        store(part.terms + m * LANES, exp(load(part.terms + m * LANES) - top))
        total += load(part.terms + m * LANES)
    return top, total


@routine
def score_mixture(part: Mixture, block: Block, scores: Floats) -> None:
    _score_components(part, block)
    for t in range(block.size):
        for j in range(0, part.width, LANES):
            top, total = _weigh(part, block, t, j)
            at = scores + (t * part.width + j)
            store(at, load(at) + (top + log(total)))


@routine
def tally_mixture(part: Mixture, block: Block, weights: Floats) -> None:
    """Each component's score in the scratch gives way to its share of the state's posterior."""
    inner, width = part.components, part.width
    _score_components(part, block)
    for t in range(block.size):
        for j in range(0, width, LANES):
            total = _weigh(part, block, t, j)[1]
            factor = load(weights + (t * width + j)) / (total + TINY)
            for m in range(part.choices):
                store(part.terms + m * LANES, load(part.terms + m * LANES) * factor)
                counts = block.statistics + (part.counts + m * width + j)
                store(counts, load(counts) + load(part.terms + m * LANES))
                shares = part.scratch + (t * inner.width + m * part.states + j)
                copy(shares, part.terms + m * LANES, min(LANES, part.states - j))
        for unused in range(inner.states, inner.width):
            part.scratch[t * inner.width + unused] = 0.0
    call(inner.tally, inner, block, part.scratch)


@routine
def adapt_mixture(part: Mixture, parameters: Floats, statistics: Floats, rules: Rules) -> None:
    follow_shares(part, parameters, statistics, rules, 1)
    call(part.components.adapt, part.components, parameters, statistics, rules)


@routine
def refit_mixture(part: Mixture, parameters: Floats, statistics: Floats, prior: Prior) -> None:
    refit_shares(part, parameters, statistics, prior, 1)
    call(part.components.refit, part.components, parameters, statistics, prior)
