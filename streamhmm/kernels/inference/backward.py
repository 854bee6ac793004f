"""The backward step, which needs filtered distributions and no emissions.

With p(t) = a(t-1) A^n, the posterior g moves back by g(t-1) = a(t-1) * (A^n (g(t) / p(t))), and
the expected use of an edge is a(t-1)[i] A[i, j] g(t)[j] / p(t)[j].
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import (
    TINY,
    copy,
    exp,
    fill,
    lanes_times_matrix,
    multiply_rows,
    normalise,
    split,
)
from streamhmm.kernels.inference.chain import Chain, advance_dense, advance_wide
from streamhmm.kernels.inference.wide import multiply, normalise_wide, widen_logs
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    Floats,
    Routine,
    Struct,
    fma,
    gather,
    kernel,
    load,
    minimum,
    power_of_two,
    routine,
    routine_by_width,
    splat,
    store,
    where,
)
from streamhmm.kernels.runtime.layout import buffer


class Backward(Struct):
    """Takes the posterior in row n of `posteriors` back over n readings, filling the rows above.

    Row t of `kept` and of `steps` holds the distribution before a reading and the steps to it.
    """

    run: Routine  # (backward, transitions, kept, steps, n)
    chain: Chain
    capacity: int  # the largest n
    posteriors: Floats  # (capacity + 1, width)
    ratios: Floats  # (capacity, width) scratch
    counts: Floats  # by slot, forwards if dense and else backwards; null to count nothing
    counted: Floats  # (n,) 1 for each single step to count, else 0


def new_backward(chain: Chain, capacity: int) -> Backward:
    width = chain.get("width")
    return Backward(
        run=backward_wide if chain.get("wide") else backward_dense.at_width(width),
        chain=chain,
        capacity=capacity,
        posteriors=buffer(capacity + 1, width),
        ratios=buffer(capacity, width),
    )


@kernel
def from_kept(chain: Chain, out: Floats, kept: Floats) -> None:
    """A kept distribution as plain probabilities."""
    for j in range(0, chain.width, LANES):
        store(out + j, exp(load(kept + j)) if chain.wide else load(kept + j))


@routine_by_width
def backward_dense(job: Backward, transitions: Floats, kept: Floats, steps: Floats, n: int) -> None:
    chain, width = job.chain, job.chain.width
    # Predictions first: they do not wait for each other, and A stays in the cache.
    for t in range(n):
        ratio = job.ratios + t * width
        advance_dense(chain, transitions, chain.forwards, ratio, kept + t * width, steps[t])
        for j in range(0, width, LANES):
            store(ratio + j, 1.0 / (load(ratio + j) + TINY))
    head, matrix = load(job.posteriors + n * width), transitions + chain.backwards.weights
    for t in range(n - 1, -1, -1):
        ratio, posterior = job.ratios + t * width, job.posteriors + t * width
        if width == LANES and steps[t] == 1:
            head *= load(ratio)
            store(ratio, head)
            head = lanes_times_matrix(head, matrix) * load(kept + t * width)
            store(posterior, head)
            continue
        if steps[t] == 0:
            copy(posterior, kept + t * width, width)
        else:
            multiply_rows(ratio, ratio, posterior + width, width)
            advance_dense(chain, transitions, chain.backwards, posterior, ratio, steps[t])
            multiply_rows(posterior, posterior, kept + t * width, width)
        head = load(posterior)
    normalise(job.posteriors, width)
    if job.counts:
        _count_dense(job, transitions + chain.forwards.weights, kept, n)


@kernel
def _count_dense(job: Backward, matrix: Floats, kept: Floats, n: int) -> None:
    width = job.chain.width
    for t in range(n):
        if job.counted[t] == 0:
            fill(job.ratios + t * width, 0.0, width)
    for i in range(0, width, 4):
        for j in range(0, width, LANES):
            s0 = s1 = s2 = s3 = splat(0.0)
            for row in range(0, n * width, width):
                ratio, before = load(job.ratios + (row + j)), kept + (row + i)
                s0, s1 = fma(before[0], ratio, s0), fma(before[1], ratio, s1)
                s2, s3 = fma(before[2], ratio, s2), fma(before[3], ratio, s3)
            at = i * width + j
            for total in (s0, s1, s2, s3):
                store(job.counts + at, fma(total, load(matrix + at), load(job.counts + at)))
                at += width


@routine
def backward_wide(job: Backward, transitions: Floats, kept: Floats, steps: Floats, n: int) -> None:
    chain, width = job.chain, job.chain.width
    before, ratio, pulled = job.ratios, job.ratios + 2 * width, job.ratios + 4 * width
    for t in range(n - 1, -1, -1):
        posterior = job.posteriors + t * width
        if steps[t] == 0:
            from_kept(chain, posterior, kept + t * width)
            continue
        widen_logs(before, kept + t * width, width)
        advance_wide(chain, transitions, chain.forwards, ratio, before, steps[t])
        for j in range(0, width, LANES):
            m, e = split(load(posterior + (width + j)))
            below = load(ratio + (width + j))
            store(ratio + j, m / load(ratio + j))
            store(ratio + (width + j), where(below > -INFINITY, e - below, -INFINITY))
        advance_wide(chain, transitions, chain.backwards, pulled, ratio, steps[t])
        multiply(pulled, before, width)
        total, top = normalise_wide(pulled, posterior, width)
        if job.counts and job.counted[t] != 0:
            _count_wide(job, transitions, before, ratio, total, top)


@kernel
def _count_wide(
    job: Backward, transitions: Floats, before: Floats, ratio: Floats, total: float, top: float
) -> None:
    width, direction = job.chain.width, job.chain.backwards
    weights = transitions + direction.weights
    for i in range(0, width, LANES):
        m, e = load(before + i) / (total + TINY), load(before + (width + i))
        for slot in range(direction.starts[i // LANES], direction.starts[i // LANES + 1], LANES):
            others = direction.others + slot
            shift = gather(ratio + width, others) + load(weights + (direction.slots + slot))
            use = gather(ratio, others) * load(weights + slot) * m
            size = power_of_two(minimum(splat(2.0), shift + e - top))
            store(job.counts + slot, fma(use, size, load(job.counts + slot)))
