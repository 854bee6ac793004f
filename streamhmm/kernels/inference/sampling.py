"""Drawing paths, forwards from the chain or backwards from the posterior. Python brings chance."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import copy
from streamhmm.kernels.inference.backward import from_kept
from streamhmm.kernels.inference.chain import Chain
from streamhmm.kernels.runtime.language import Floats, Ints, Routine, Struct, call, kernel, routine


@kernel
def _choose(probabilities: Floats, count: int, uniform: float) -> int:
    """Inverts the cumulative sum. Rounding can never pick something of probability zero."""
    chosen = 0
    for j in range(count):
        if probabilities[j] > 0.0:
            chosen = j
            uniform -= probabilities[j]
            if uniform < 0.0:
                break
    return chosen


@routine
def draw_states(chain: Chain, transitions: Floats, uniforms: Floats, path: Ints, size: int) -> None:
    path[0] = _choose(chain.initial, chain.states, uniforms[0])
    for t in range(1, size):
        first, end = chain.row_starts[path[t - 1]], chain.row_starts[path[t - 1] + 1]
        path[t] = chain.targets[first + _choose(transitions + first, end - first, uniforms[t])]


class Sampler(Struct):
    chain: Chain
    reverse: Routine
    size: int  # T
    count: int  # of paths
    kept: Floats  # (T, K)
    steps: Floats  # (T,) or null
    transitions: Floats  # (versions, chain.size)
    versions: Ints  # (T,) the one that each reading arrived with, or null for the first
    uniforms: Floats  # (count, T)
    paths: Ints  # (count, T)
    row: Floats  # (width,) scratch, padded as a kept row is
    reversal: Floats  # (K, width) scratch
    fresh: Ints  # (K,) scratch, zero: the reading for which each row of `reversal` was made


@routine
def draw_posterior(job: Sampler) -> None:
    """Draws the last state from a(T), then each earlier one from its row of B."""
    chain, size, states = job.chain, job.size, job.chain.states
    copy(job.row, job.kept + (size - 1) * states, states)
    from_kept(chain, job.reversal, job.row)
    for at in range(size - 1, job.count * size, size):
        job.paths[at] = _choose(job.reversal, states, job.uniforms[at])
    for t in range(size - 1, 0, -1):
        copy(job.row, job.kept + (t - 1) * states, states)
        transitions = job.transitions + (job.versions[t] * chain.size if job.versions else 0)
        steps = int(job.steps[t]) if job.steps else 1
        for at in range(t, job.count * size, size):
            j = job.paths[at]
            row = job.reversal + j * chain.width
            if job.fresh[j] != t:
                job.fresh[j] = t
                call(job.reverse, chain, transitions, row, job.row, steps, j, j + 1)
            job.paths[at - 1] = _choose(row, states, job.uniforms[at - 1])
