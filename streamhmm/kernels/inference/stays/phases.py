"""A stay's phases, and their one step forwards and backwards.

A timed state has a clock that ticks with probability q at each step. A stay starts in phase k with
probability w[k], and each tick takes it down one. In phase 0 a tick ends it with probability
1 - slack. A geometric state has phase 0 alone.

The probability of state j and phase k is kept as a(j) f(j, k): a row as a plain model keeps it
(logs, for a wide chain) times each state's *phases*, which sum to 1. Readings change only the row.
The slack bounds what one phase can gain on another, so plain floats hold f in any chain. The
backward variable is likewise scale(j) b(j, k), with b(j, 0) = 1.

Phases lie with a state to a lane. Each LANES states have `depth` + 2 vectors: a sum, phase 0, and
the others. The sum is of f above phase 0, or of w b.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import (
    TINY,
    copy,
    exp,
    fill,
    log,
    normalise,
    row_max,
    row_times_matrix,
)
from streamhmm.kernels.inference.chain import Chain, Direction
from streamhmm.kernels.inference.wide import to_logs, widen_logs
from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    Floats,
    Lanes,
    Routine,
    Struct,
    call,
    fma,
    kernel,
    load,
    maximum,
    minimum,
    routine,
    splat,
    store,
    where,
)

# The rows of `work`. The first five are the rates: P(tick), P(no tick), P(phase 0 goes on), P(it
# ends) as a multiple of the state's moves to others, and 1.
TICK, WAIT, LINGER, EXIT, ONE, STAY, SENT, INFLOW, KEEP, ENTER, SCALE, WIDE = range(12)
WORK_ROWS = WIDE + 4
LAST = LANES  # where phase 0 lies
# Far below what can come to matter, and far enough above subnormals, which are slow.
LEAST_KEPT, LEAST_PHASE, MOST_PHASE = 1e-150, 1e-100, 1e60


class Phases(Struct):
    chain: Chain  # its diagonal gives the mean stays, and is left out of its directions
    width: int
    depth: int  # the phases above 0, padded to a multiple of 4
    size: int  # (depth + 2) width
    ticks: Floats  # (width,) in a mean stay
    slack: Floats  # (width,) 0 for a geometric state
    entering: Floats  # w, as phases
    beyond: Floats  # the sum of w above each phase
    midway: Floats  # the phases at a random moment, which a sequence starts with
    work: Floats  # (WORK_ROWS, width)
    ahead: Floats  # b
    taken: int  # steps back since b was all ones: from that phase up it is still level
    reach: int  # the phases of b that are written out, for that reason
    blend_logs: Routine
    leap: Routine  # (phases, transitions, row, its phases, steps, whether forwards)
    longest_walk: int


@kernel
def set_rates(phases: Phases, transitions: Floats) -> None:
    """The clocks follow the transitions, so that learning those learns the mean stays too."""
    chain, width = phases.chain, phases.width
    for i in range(chain.states):
        wait = leave = 0.0
        for edge in range(chain.row_starts[i], chain.row_starts[i + 1]):
            wait += transitions[edge] if chain.targets[edge] == i else 0.0
            leave += 0.0 if chain.targets[edge] == i else transitions[edge]
        rates, slack, tick = phases.work + i, phases.slack[i], min(phases.ticks[i] * leave, 1.0)
        wait = 1.0 - tick if slack > 0.0 else wait
        rates[TICK * width], rates[WAIT * width] = tick, wait
        rates[LINGER * width] = wait + tick * slack
        rates[EXIT * width] = tick * (1.0 - slack) / leave if slack > 0.0 else 1.0


@kernel
def _blend(
    phases: Phases, transitions: Floats, direction: Direction, row: Floats, stay: int, after: int
) -> None:
    """row = row * stay + after * ((row * SENT) A), where `stay` and `after` are rows of `work`.

    KEEP gets the old row over the new, and ENTER the second term's share. SENT gets row * SENT.
    """
    width, work = phases.width, phases.work
    if phases.chain.wide:
        call(phases.blend_logs, phases, transitions, direction, row, stay, after)
        return
    sent, inflow = work + SENT * width, work + INFLOW * width
    for j in range(0, width, LANES):
        store(sent + j, load(sent + j) * load(row + j))
    row_times_matrix(inflow, sent, transitions + direction.weights, width)
    for j in range(0, width, LANES):
        old, entered = load(row + j), load(inflow + j) * load(work + (after * width + j))
        new = fma(old, load(work + (stay * width + j)), entered)
        inverse = 1.0 / (new + TINY)
        store(work + (KEEP * width + j), old * inverse)
        store(work + (ENTER * width + j), entered * inverse)
        store(row + j, new)


@routine
def blend_logs(
    phases: Phases, transitions: Floats, direction: Direction, row: Floats, stay: int, after: int
) -> None:
    width, work = phases.width, phases.work
    sent, inflow, wide = work + SENT * width, work + INFLOW * width, work + WIDE * width
    for j in range(0, width, LANES):
        store(sent + j, log(load(sent + j)) + load(row + j))
    widen_logs(wide, sent, width)
    call(phases.chain.step, phases.chain, transitions, direction, wide + 2 * width, wide)
    to_logs(inflow, wide + 2 * width, width)
    for j in range(0, width, LANES):
        old, staying = load(row + j), load(work + (stay * width + j))
        top = maximum(where(staying > 0.0, old, -INFINITY), load(inflow + j))
        kept = where(staying > 0.0, exp(old - top), 0.0)
        entered = exp(load(inflow + j) - top) * load(work + (after * width + j))
        total = fma(kept, staying, entered)
        store(work + (KEEP * width + j), kept / (total + TINY))
        store(work + (ENTER * width + j), entered / (total + TINY))
        store(row + j, top + log(total))


@kernel
def _note_exits(phases: Phases, old: Floats) -> None:
    width = phases.width
    for j in range(0, width, LANES):
        work, at = phases.work + j, old + j * (phases.depth + 2)
        last = load(at + LAST)
        store(work + STAY * width, fma(last, load(work + LINGER * width), load(at)))
        store(work + SENT * width, last * load(work + EXIT * width))


@kernel
def _descend(
    new: Floats, old: Floats, w: Floats, k: int, above: Lanes, rates: tuple[Lanes, Lanes, Lanes]
) -> tuple[Lanes, Lanes]:
    here = load(old + k)
    result = fma(rates[0], here, fma(rates[1], above, rates[2] * load(w + k)))
    store(new + k, result)
    return here, result


@kernel
def _age(phases: Phases, out: Floats, before: Floats) -> None:
    """f(k) = KEEP (f(k) P(no tick) + f(k + 1) P(tick)) + ENTER w(k)."""
    width = phases.width
    for j in range(0, width, LANES):
        work, group = phases.work + j, j * (phases.depth + 2)
        new, old, w = out + group, before + group, phases.entering + group
        keep = maximum(load(work + KEEP * width), LEAST_KEPT)
        enter = maximum(load(work + ENTER * width), LEAST_PHASE)
        rates = keep * load(work + WAIT * width), keep * load(work + TICK * width), enter
        above = even = odd = splat(0.0)
        for k in range(LAST + phases.depth * LANES, LAST, -4 * LANES):
            above, a = _descend(new, old, w, k, above, rates)
            above, b = _descend(new, old, w, k - LANES, above, rates)
            above, c = _descend(new, old, w, k - 2 * LANES, above, rates)
            above, d = _descend(new, old, w, k - 3 * LANES, above, rates)
            even, odd = even + (a + b), odd + (c + d)
        _descend(new, old, w, LAST, above, (keep * load(work + LINGER * width), rates[1], enter))
        store(new, even + odd)


@kernel
def predict(
    phases: Phases, transitions: Floats, row: Floats, out: Floats, before: Floats, steps: float
) -> None:
    """Move `row` on by `steps` in place, and its phases from `before` to `out`, which may be it."""
    chain = phases.chain
    if steps == 0:
        copy(out, phases.midway, phases.size)
        for j in range(0, phases.width, LANES):
            store(row + j, log(load(chain.initial + j)) if chain.wide else load(chain.initial + j))
    elif steps > phases.longest_walk:
        copy(out, before, phases.size)
        call(phases.leap, phases, transitions, row, out, int(steps), 1)
    else:
        for _ in range(int(steps)):
            _note_exits(phases, before)
            _blend(phases, transitions, chain.forwards, row, STAY, ONE)
            _age(phases, out, before)
            before = out


@kernel
def divide(phases: Phases, out: Floats, filtered: Floats, predicted: Floats) -> None:
    """a(t) / p(t): all that the backward step needs of a reading."""
    for j in range(0, phases.width, LANES):
        a, p = load(filtered + j), load(predicted + j)
        store(out + j, maximum(a - p, -INFINITY) if phases.chain.wide else a / (p + TINY))


@kernel
def start_back(phases: Phases) -> None:
    """The backward variable where no reading follows."""
    phases.taken = phases.reach = 0
    fill(phases.work + SCALE * phases.width, 0.0 if phases.chain.wide else 1.0, phases.width)
    for j in range(0, phases.width, LANES):
        fill(phases.ahead + j * (phases.depth + 2), 1.0, 2 * LANES)


@kernel
def _write_out(phases: Phases, reach: int) -> None:
    for j in range(0, phases.width, LANES):
        b = phases.ahead + (j * (phases.depth + 2) + LAST)
        level = load(b + phases.reach * LANES)
        for k in range(phases.reach + 1, reach + 1):
            store(b + k * LANES, level)
    phases.reach = reach


@kernel
def _ascend(b: Floats, k: int, below: Lanes, wait: Lanes, tick: Lanes) -> tuple[Lanes, Lanes]:
    here = load(b + k)
    # Only the phases that a state does not have can reach the ceiling.
    result = minimum(fma(wait, here, fma(tick, below, LEAST_PHASE)), MOST_PHASE)
    store(b + k, result)
    return here, result


@kernel
def _rejuvenate(phases: Phases) -> None:
    """b(k) = KEEP (b(k) P(no tick) + b(k - 1) P(tick))."""
    width, phases.taken = phases.width, phases.taken + 1
    if phases.reach < min(phases.taken, phases.depth):
        _write_out(phases, phases.reach + 4)
    top = LAST + phases.reach * LANES
    for j in range(0, width, LANES):
        work, group = phases.work + j, j * (phases.depth + 2)
        b, w = phases.ahead + group, phases.entering + group
        keep = maximum(load(work + KEEP * width), LEAST_KEPT)
        wait, tick = keep * load(work + WAIT * width), keep * load(work + TICK * width)
        below = fourth = splat(1.0)
        even, odd = load(w + LAST), splat(0.0)
        for k in range(LAST + LANES, top, 4 * LANES):
            below, first = _ascend(b, k, below, wait, tick)
            below, second = _ascend(b, k + LANES, below, wait, tick)
            below, third = _ascend(b, k + 2 * LANES, below, wait, tick)
            below, fourth = _ascend(b, k + 3 * LANES, below, wait, tick)
            even += fma(first, load(w + k), second * load(w + (k + LANES)))
            odd += fma(third, load(w + (k + 2 * LANES)), fourth * load(w + (k + 3 * LANES)))
        store(b, fma(fourth, load(phases.beyond + (group + top)), even + odd))


@kernel
def step_back(phases: Phases, transitions: Floats, ratio: Floats, steps: float) -> None:
    """Take the backward variable over a reading, and the steps that led to it."""
    chain, width = phases.chain, phases.width
    scale = phases.work + SCALE * width
    for j in range(0, width, LANES):
        own, other = load(scale + j), load(ratio + j)
        store(scale + j, own + other if chain.wide else own * other)
    if steps == 0:
        start_back(phases)
    elif steps > phases.longest_walk:
        _write_out(phases, phases.depth)
        call(phases.leap, phases, transitions, scale, phases.ahead, int(steps), 0)
    else:
        for _ in range(int(steps)):
            for j in range(0, width, LANES):
                store(phases.work + (SENT * width + j), load(phases.ahead + j * (phases.depth + 2)))
            _blend(phases, transitions, chain.backwards, scale, LINGER, EXIT)
            _rejuvenate(phases)


@kernel
def posterior(phases: Phases, out: Floats, row: Floats, its_phases: Floats) -> None:
    """a scale (f . b), normalised. In a wide chain, INFLOW gets the log of its ratio to a."""
    width, wide, top = phases.width, phases.chain.wide, LAST + phases.reach * LANES
    scale, ratio = phases.work + SCALE * width, phases.work + INFLOW * width
    for j in range(0, width, LANES):
        f, b = its_phases + j * (phases.depth + 2), phases.ahead + j * (phases.depth + 2)
        even, odd, rest = load(f + LAST), splat(0.0), splat(0.0)
        for k in range(LAST + LANES, top, 4 * LANES):
            even += _two_products(f + k, b + k)
            odd += _two_products(f + (k + 2 * LANES), b + (k + 2 * LANES))
        for k in range(top + LANES, LAST + phases.depth * LANES, 4 * LANES):
            low = load(f + k) + load(f + (k + LANES))
            rest += low + (load(f + (k + 2 * LANES)) + load(f + (k + 3 * LANES)))
        total = fma(rest, load(b + top), even + odd)
        if wide:
            store(ratio + j, load(scale + j) + log(total))
            store(out + j, load(row + j) + load(ratio + j))
        else:
            store(out + j, load(row + j) * (load(scale + j) * total))
    best = row_max(out, width) if wide else 0.0
    for j in range(0, width if wide else 0, LANES):
        store(out + j, exp(load(out + j) - best))
    normalise(out, width)


@kernel
def _two_products(left: Floats, right: Floats) -> Lanes:
    return fma(load(left), load(right), load(left + LANES) * load(right + LANES))


@routine
def hazards(phases: Phases, transitions: Floats, moving: Floats, out: Floats, steps: int) -> None:
    """Follow one stay in each state from the phases `moving`.

    `out` is (steps, 2, width): P(it goes on at that step) and P(it ends), given that it got there.
    """
    width, work = phases.width, phases.work
    set_rates(phases, transitions)
    fill(work + ENTER * width, 0.0, width)
    for t in range(steps):
        _note_exits(phases, moving)
        for j in range(0, width, LANES):
            stay = load(work + (STAY * width + j))
            last = load(moving + (j * (phases.depth + 2) + LAST))
            ending = load(work + (TICK * width + j)) * (1.0 - load(phases.slack + j))
            store(out + (2 * t * width + j), stay)
            store(out + ((2 * t + 1) * width + j), last * ending)
            store(work + (KEEP * width + j), 1.0 / (stay + TINY))
        _age(phases, moving, moving)
