"""What the batch M-steps share. Each turns a row of parameters into the next, in place."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import log
from streamhmm.kernels.runtime.language import (
    LANES,
    Floats,
    Lanes,
    Struct,
    kernel,
    lane_sum,
    load,
    maximum,
    splat,
    store,
    where,
)
from streamhmm.kernels.scores.following import Shares

UNSEEN = 1e-10  # a state with fewer readings than this keeps its parameters


class Prior(Struct):
    """What keeps a batch M-step away from zeros."""

    least_variances: Floats  # (D,)
    pseudocount: float  # added to the count of everything that is possible
    log_density: Floats  # (1,) to which each M-step adds what it maximises beside the likelihood


@kernel
def mean_or(total: Lanes, count: Lanes, otherwise: Lanes | float) -> Lanes:
    return where(count > UNSEEN, total / maximum(count, UNSEEN), otherwise)


@kernel
def refit_shares(
    part: Shares, parameters: Floats, statistics: Floats, prior: Prior, groups: int
) -> None:
    """What was impossible stays so."""
    shares, counts, width = parameters + part.shares, statistics + part.counts, part.width
    for group in range(groups):
        for j in range(0, width, LANES):
            first, total, logs = group * part.choices * width + j, splat(0.0), splat(0.0)
            for cell in range(first, first + part.choices * width, width):
                count = where(
                    load(shares + cell) > 0.0, load(counts + cell) + prior.pseudocount, 0.0
                )
                store(counts + cell, count)
                total += count
            for cell in range(first, first + part.choices * width, width):
                share = mean_or(load(counts + cell), total, load(shares + cell))
                store(shares + cell, share)
                logs += where(share > 0.0, log(share), 0.0)
            prior.log_density[0] += prior.pseudocount * lane_sum(logs)
