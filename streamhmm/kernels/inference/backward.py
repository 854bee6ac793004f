"""The backward step, which needs filtered distributions and no emissions.

With p(t) = a(t-1) A^n, the posterior g moves back by g(t-1) = a(t-1) * (A^n (g(t) / p(t))), and
the expected use of an edge is a(t-1)[i] A[i, j] g(t)[j] / p(t)[j].
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import (
    TINY,
    Load,
    copy,
    exp,
    fill,
    invert,
    lanes_times_matrix,
    multiply_rows,
    normalise,
    row_times_matrix,
    rows_times_matrix,
    split,
    step_in_registers,
)
from streamhmm.kernels.inference.chain import Chain, advance_dense, advance_wide, is_refilled
from streamhmm.kernels.inference.wide import multiply, normalise_wide, widen_logs
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    SPAN,
    Floats,
    Routine,
    Struct,
    fma,
    gather,
    kernel,
    load,
    load_span,
    minimum,
    power_of_two,
    prefetch,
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
    together: Routine  # (backward, transitions, kept, steps, rows, count): many over one reading
    chain: Chain
    capacity: int  # the largest n
    posteriors: Floats  # (capacity + 1, width)
    ratios: Floats  # (capacity + 1, width) scratch
    counts: Floats  # by slot, forwards if dense and else backwards; null to count nothing
    counted: Floats  # (n,) 1 for each single step to count, else 0
    upcoming: Floats  # (n, width) or less, to be fetched while each step waits for the last


def new_backward(chain: Chain, capacity: int) -> Backward:
    width = chain.get("width")
    return Backward(
        run=backward_wide if chain.get("wide") else backward_dense.at_width(width),
        together=together_wide if chain.get("wide") else together_dense.at_width(width),
        chain=chain,
        capacity=capacity,
        posteriors=buffer(capacity + 1, width),
        ratios=buffer(capacity + 1, width),
    )


@kernel
def from_kept(chain: Chain, out: Floats, kept: Floats) -> None:
    """A kept distribution as plain probabilities."""
    for j in range(0, chain.width, LANES):
        store(out + j, exp(load(kept + j)) if chain.wide else load(kept + j))


@routine_by_width
def backward_dense(job: Backward, transitions: Floats, kept: Floats, steps: Floats, n: int) -> None:
    chain, width = job.chain, job.chain.width
    ratios, posteriors = job.ratios, job.posteriors
    # Predictions first: they do not wait for each other, and A stays in the cache.
    rows_times_matrix(ratios, kept, transitions + chain.forwards.weights, n, width)
    for t in range(n if chain.powers else 0):
        if steps[t] > 1:
            ratio = ratios + t * width
            advance_dense(chain, transitions, chain.forwards, ratio, kept + t * width, steps[t])
    invert(ratios, n * width)
    t = n - 1
    while t >= 0:
        if steps[t] == 0:
            copy(posteriors + t * width, kept + t * width, width)
        else:
            multiply_rows(
                ratios + t * width, ratios + t * width, posteriors + (t + 1) * width, width
            )
            if width == LANES:
                t = _back_in_registers(job, transitions + chain.backwards.weights, kept, steps, t)
            ratio, posterior = ratios + t * width, posteriors + t * width
            for j in range(0, width if job.upcoming else 0, 8):
                prefetch(job.upcoming + (t * width + j))
            advance_dense(chain, transitions, chain.backwards, posterior, ratio, steps[t])
            multiply_rows(posterior, posterior, kept + t * width, width)
        t -= 1
    normalise(job.posteriors, width)
    if job.counts:
        _count_dense(job, transitions + chain.forwards.weights, kept, n)


@kernel
def _back_in_registers(job: Backward, matrix: Floats, kept: Floats, steps: Floats, t: int) -> int:
    """Over single steps, from ratio to ratio. Returns the reading that it has the ratio of."""
    head, upcoming = load(job.ratios + t * LANES), job.upcoming if job.upcoming else kept
    while t > 0 and steps[t] <= 1 and steps[t - 1] > 0:
        at, before = t * LANES, load(kept + t * LANES)
        prefetch(upcoming + at)
        ratio = step_in_registers(head, matrix, before * load(job.ratios + (at - LANES)))
        store(job.posteriors + at, lanes_times_matrix(head, matrix) * before)
        store(job.ratios + (at - LANES), ratio)
        head, t = ratio, t - 1
    return t


@kernel
def _count_dense(job: Backward, matrix: Floats, kept: Floats, n: int) -> None:
    width = job.chain.width
    for t in range(n):
        if job.counted[t] == 0:
            fill(job.ratios + t * width, 0.0, width)
    whole = width // SPAN * SPAN
    for i in range(0, width, 4):
        for j in range(0, whole, SPAN):
            _count_four_rows(load_span, job, matrix, kept, n, i, j)
        for j in range(whole, width, LANES):
            _count_four_rows(load, job, matrix, kept, n, i, j)


@kernel
def _count_four_rows(
    read: Load, job: Backward, matrix: Floats, kept: Floats, n: int, i: int, j: int
) -> None:
    width, ratio = job.chain.width, read(job.ratios + j)
    s0, s1, s2, s3 = kept[i] * ratio, kept[i + 1] * ratio, kept[i + 2] * ratio, kept[i + 3] * ratio
    for row in range(width, n * width, width):
        ratio, before = read(job.ratios + (row + j)), kept + (row + i)
        s0, s1 = fma(before[0], ratio, s0), fma(before[1], ratio, s1)
        s2, s3 = fma(before[2], ratio, s2), fma(before[3], ratio, s3)
    at = i * width + j
    for total in (s0, s1, s2, s3):
        store(job.counts + at, fma(total, read(matrix + at), read(job.counts + at)))
        at += width


@routine_by_width
def together_dense(
    job: Backward, transitions: Floats, kept: Floats, steps: int, rows: Floats, count: int
) -> None:
    chain, width = job.chain, job.chain.width
    inverse, ratios = job.ratios, job.ratios + width
    advance_dense(chain, transitions, chain.forwards, inverse, kept, steps)
    invert(inverse, width)
    for row in range(0, count * width, width):
        multiply_rows(ratios + row, rows + row, inverse, width)
    if steps == 1:
        rows_times_matrix(rows, ratios, transitions + chain.backwards.weights, count, width)
    for row in range(0, count * width, width):
        if steps > 1:
            advance_dense(chain, transitions, chain.backwards, rows + row, ratios + row, steps)
        multiply_rows(rows + row, rows + row, kept, width)


@routine
def backward_wide(job: Backward, transitions: Floats, kept: Floats, steps: Floats, n: int) -> None:
    chain, width = job.chain, job.chain.width
    for t in range(n - 1, -1, -1):
        posterior = job.posteriors + t * width
        if steps[t] == 0:
            from_kept(chain, posterior, kept + t * width)
            continue
        if steps[t] == 1 and chain.plain_forwards and _step_plainly(job, transitions, kept, t):
            continue
        _predict_wide(job, transitions, kept + t * width, steps[t])
        total, top = _step_wide(job, transitions, posterior, posterior + width, steps[t])
        if job.counts and job.counted[t] != 0:
            before, _, ratio, _ = _wide_scratch(job)
            _count_wide(job, transitions, before, ratio, total, top)


@routine
def together_wide(
    job: Backward, transitions: Floats, kept: Floats, steps: int, rows: Floats, count: int
) -> None:
    _predict_wide(job, transitions, kept, steps)
    for row in range(0, count * job.chain.width, job.chain.width):
        _step_wide(job, transitions, rows + row, rows + row, steps)


@kernel
def _wide_scratch(job: Backward) -> tuple[Floats, Floats, Floats, Floats]:
    size = 2 * job.chain.width
    return job.ratios, job.ratios + size, job.ratios + 2 * size, job.ratios + 3 * size


@kernel
def _predict_wide(job: Backward, transitions: Floats, kept: Floats, steps: float) -> None:
    before, predicted, _, _ = _wide_scratch(job)
    widen_logs(before, kept, job.chain.width)
    advance_wide(job.chain, transitions, job.chain.forwards, predicted, before, steps)


@kernel
def _step_wide(
    job: Backward, transitions: Floats, out: Floats, posterior: Floats, steps: float
) -> tuple[float, float]:
    """Returns the sum that it normalised by, as a wide number."""
    chain, width = job.chain, job.chain.width
    before, predicted, ratio, pulled = _wide_scratch(job)
    for j in range(0, width, LANES):
        m, e = split(load(posterior + j))
        below = load(predicted + (width + j))
        store(ratio + j, m / load(predicted + j))
        store(ratio + (width + j), where(below > -INFINITY, e - below, -INFINITY))
    advance_wide(chain, transitions, chain.backwards, pulled, ratio, steps)
    multiply(pulled, before, width)
    return normalise_wide(pulled, out, width)


@kernel
def _step_plainly(job: Backward, transitions: Floats, kept: Floats, t: int) -> bool:
    """A wide chain's step in plain floats, unless that would not be exact."""
    chain, width = job.chain, job.chain.width
    before, ratio, posterior = job.ratios, job.ratios + width, job.posteriors + t * width
    from_kept(chain, before, kept + t * width)
    row_times_matrix(ratio, before, transitions + chain.plain_forwards.weights, width)
    if not is_refilled(chain, ratio):
        return False
    for j in range(0, width, LANES):
        store(ratio + j, load(posterior + (width + j)) * (1.0 / (load(ratio + j) + TINY)))
    row_times_matrix(posterior, ratio, transitions + chain.plain_backwards.weights, width)
    multiply_rows(posterior, posterior, before, width)
    normalise(posterior, width)
    into = chain.backwards
    for i in range(0, width if job.counts and job.counted[t] != 0 else 0, LANES):
        for slot in range(into.starts[i // LANES], into.starts[i // LANES + 1], LANES):
            use = gather(ratio, into.others + slot) * gather(transitions, into.edges + slot)
            store(job.counts + slot, fma(use, load(before + i), load(job.counts + slot)))
    return True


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
