"""Channels whose value is a position in a table of probabilities."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import log
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    Floats,
    is_finite,
    load,
    routine,
    splat,
    store,
)
from streamhmm.kernels.scores.following import Shares, follow_shares
from streamhmm.kernels.scores.part import Rules, summarise
from streamhmm.kernels.scores.refitting import Prior, refit_shares


class ShareTable(Shares):
    """One group of shares for each channel."""

    logs: int
    numeric: int  # whether the values are 0 and 1, and so have a mean


@routine
def prepare_table(part: ShareTable, parameters: Floats) -> None:
    width = part.width
    for cell in range(0, part.channels * part.choices * width, LANES):
        store(parameters + (part.logs + cell), log(load(parameters + (part.shares + cell))))
    for channel in range(part.channels if part.numeric else 0):
        for j in range(0, width, LANES):
            one = load(parameters + (part.shares + (2 * channel + 1) * width + j))
            summarise(
                part, parameters, channel * width + j, one, one * (1.0 - one), splat(INFINITY)
            )


@routine
def score_table(part: ShareTable, block: Block, scores: Floats) -> None:
    width = part.width
    for t in range(block.size):
        for channel in range(part.channels):
            value = block.values[t * block.channels + part.column + channel]
            if is_finite(value):
                logs = block.parameters + (
                    part.logs + (channel * part.choices + int(value)) * width
                )
                for j in range(0, width, LANES):
                    at = scores + (t * width + j)
                    store(at, load(at) + load(logs + j))


@routine
def tally_table(part: ShareTable, block: Block, weights: Floats) -> None:
    width = part.width
    for t in range(block.size):
        for channel in range(part.channels):
            value = block.values[t * block.channels + part.column + channel]
            if is_finite(value):
                row = channel * part.choices + int(value)
                counts = block.statistics + (part.counts + row * width)
                for j in range(0, width, LANES):
                    store(counts + j, load(counts + j) + load(weights + (t * width + j)))


@routine
def adapt_table(part: ShareTable, parameters: Floats, statistics: Floats, rules: Rules) -> None:
    follow_shares(part, parameters, statistics, rules, part.channels)


@routine
def refit_table(part: ShareTable, parameters: Floats, statistics: Floats, prior: Prior) -> None:
    refit_shares(part, parameters, statistics, prior, part.channels)
