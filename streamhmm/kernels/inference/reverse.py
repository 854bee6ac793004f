"""The chain run backwards: B(t)[j, i] = P(state i before | state j now, the readings before).

Row j is a(t-1) * A^n[:, j], normalised. B is stochastic, so plain floats hold it in any chain.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import exp, fill, normalise, row_max
from streamhmm.kernels.inference.chain import Chain
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    Floats,
    Routine,
    call,
    load,
    routine,
    routine_by_width,
    store,
)


def reversal_for(chain: Chain) -> Routine:
    """The routine that writes rows `first` to `end` of B."""
    return reverse_wide if chain.get("wide") else reverse_dense.at_width(chain.get("width"))


@routine_by_width
def reverse_dense(
    chain: Chain, transitions: Floats, out: Floats, kept: Floats, steps: int, first: int, end: int
) -> None:
    width, columns = chain.width, transitions + chain.backwards.weights
    if steps > 1:
        call(chain.powers.find, chain, transitions, steps)
        columns = chain.powers.transposed
    for j in range(first, end):
        for i in range(0, width, LANES):
            store(out + i, load(kept + i) * load(columns + (j * width + i)))
        normalise(out, width)
        out += width


@routine
def reverse_wide(
    chain: Chain, transitions: Floats, out: Floats, kept: Floats, steps: int, first: int, end: int
) -> None:
    width, into = chain.width, chain.forwards
    if steps > 1:
        call(chain.powers.find, chain, transitions, steps)
    for j in range(first, end):
        fill(out, -INFINITY, width)
        if steps > 1:
            for i in range(chain.states):
                out[i] = kept[i] + chain.powers.logs[i * width + j]
        else:
            group = into.starts + j // LANES
            for slot in range(group[0] + j % LANES, group[1], LANES):
                if into.edges[slot] < chain.edges:
                    i = into.others[slot]
                    out[i] = kept[i] + transitions[chain.logs + into.edges[slot]]
        best = row_max(out, width)
        for i in range(0, width, LANES):
            store(out + i, exp(load(out + i) - best))
        normalise(out, width)
        out += width
