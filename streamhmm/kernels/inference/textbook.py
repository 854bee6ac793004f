"""The textbook's backward variable, b(t-1) = A^n (p(reading t | state) * b(t)), in wide numbers."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import copy, fill
from streamhmm.kernels.inference.chain import Chain, advance_wide
from streamhmm.kernels.inference.wide import multiply, to_logs, widen_logs
from streamhmm.kernels.runtime.language import INFINITY, Floats, routine


@routine
def log_beta(
    chain: Chain, parameters: Floats, rows: Floats, steps: Floats, size: int, scratch: Floats
) -> None:
    """Replaces the scores in `rows`, (size, K), by log b. `scratch` is five rows."""
    states, width = chain.states, chain.width
    logs, beta, weighted = scratch, scratch + width, scratch + 3 * width
    fill(logs, 0.0, width)
    widen_logs(beta, logs, width)
    for t in range(size - 1, -1, -1):
        fill(logs, -INFINITY, width)
        copy(logs, rows + t * states, states)
        widen_logs(weighted, logs, width)
        multiply(weighted, beta, width)
        to_logs(logs, beta, width)
        copy(rows + t * states, logs, states)
        gap = steps[t] if steps else 1.0
        advance_wide(chain, parameters + chain.transitions, chain.backwards, beta, weighted, gap)
