"""Sets up the kernels of kernels/inference/stays/ for one program."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from streamhmm.kernels.block import block_capacity
from streamhmm.kernels.inference.chain import Chain, prepare_chain
from streamhmm.kernels.inference.edges import Edges, new_chain
from streamhmm.kernels.inference.gap_counts import log_product
from streamhmm.kernels.inference.gaps import MOST_STEPS
from streamhmm.kernels.inference.stays import phases
from streamhmm.kernels.inference.stays.leaps import SQUARES, Unfolded, leap, unfold
from streamhmm.kernels.inference.stays.sweep import PhasedSweep
from streamhmm.kernels.inference.sweep import Sweep, new_sweep
from streamhmm.kernels.runtime.language import LANES
from streamhmm.kernels.runtime.layout import Array, IntArray, Layout, buffer, padded

CAPACITY = 32  # readings in a block, whose phases the window needs
SHORTEST_LEAP = 64  # steps
MOST_TABLED = 1 << 24  # states times steps, in Viterbi's tables
WALKED_MEANS, LEAST_WALKED = 4, 1024  # of a gap, Viterbi walks so many rounds of the states' stays


class Clocks(NamedTuple):
    counts: IntArray  # (K,) of phases
    slack: Array  # (K,) 0 where there is one

    @property
    def ticks(self) -> Array:
        """(K,) in a mean stay."""
        return np.asarray(self.counts / (1 - self.slack**self.counts))


class Phasing:
    """The phases of a chain that has these `edges`. It takes the diagonal out of its directions.

    With `learns`, the squares that leap a gap would serve only once, so longer gaps are walked.
    """

    def __init__(self, clocks: Clocks, chain: Chain, edges: Edges, learns: bool = False) -> None:
        self.clocks, self.chain, self.edges = clocks, chain, edges
        counts, slack = clocks
        self.states, self.width = len(counts), padded(len(counts))
        own = np.append(edges.sources == edges.targets, False)
        for direction in ("forwards", "backwards"):
            slots = chain.get(direction).get("edges")
            slots[own[slots]] = len(edges.targets)
        self.depth = -(-(int(counts.max()) - 1) // 4) * 4
        self.size = (self.depth + 2) * self.width
        self.firsts = np.append(0, counts.cumsum())
        self.owners = np.repeat(np.arange(self.states), counts)  # of each phase, in that numbering
        self.levels = np.arange(len(self.owners)) - self.firsts[self.owners]
        group, lane = np.divmod(self.owners, LANES)
        self.places = (group * (self.depth + 2) + 1 + self.levels) * LANES + lane

        below_top = counts[:, None] - 1 - np.arange(self.depth + 1)
        self.entering = np.where(below_top >= 0, slack[:, None] ** np.maximum(below_top, 0), 0.0)
        self.entering /= self.entering.sum(axis=1, keepdims=True)
        passing = self.entering[:, ::-1].cumsum(axis=1)[:, ::-1]
        beyond = np.column_stack([passing[:, 1:], np.zeros(self.states)])
        passing[:, 0] /= 1 - slack
        work = buffer(phases.WORK_ROWS, self.width)
        work[phases.ONE] = 1.0
        self.job = Unfolded(
            chain=chain,
            width=self.width,
            depth=self.depth,
            size=self.size,
            ticks=self._row(clocks.ticks),
            slack=self._row(slack),
            entering=self._laid_out(self.entering),
            beyond=self._laid_out(beyond),
            midway=self._laid_out(passing / clocks.ticks[:, None]),
            work=work,
            ahead=buffer(self.size),
            blend_logs=phases.blend_logs if chain.get("wide") else None,
            longest_walk=1,
        )
        if chain.get("powers") is not None:
            self._allow_leaps(learns)

    def _row(self, values: Array) -> Array:
        return np.append(values, np.zeros(self.width - self.states))

    def _laid_out(self, table: Array) -> Array:
        """From (K, depth + 1)."""
        rows = np.zeros((self.width, self.depth + 2))
        rows[: self.states] = np.column_stack([table[:, 1:].sum(axis=1), table])
        out = buffer(self.size)
        out[:] = rows.reshape(-1, LANES, self.depth + 2).swapaxes(1, 2).ravel()
        return out

    @functools.cached_property
    def moves(self) -> Edges:
        """Between phases, in the order in which `unfold` gives their probabilities."""
        edges, owners, levels, width = self.edges, self.owners, self.levels, self.width
        every, upper = np.arange(len(owners)), np.flatnonzero(levels)
        exits = np.flatnonzero(edges.sources != edges.targets)
        sizes = self.clocks.counts[edges.targets[exits]]
        edge = exits.repeat(sizes)
        level = np.arange(len(edge)) - (sizes.cumsum() - sizes).repeat(sizes)
        left, entered = edges.sources[edge], edges.targets[edge]
        sources = np.concatenate([every, upper, self.firsts[left]])
        targets = np.concatenate([every, upper - 1, self.firsts[entered] + level])
        waits = np.where(levels > 0, phases.WAIT, phases.LINGER) * width + owners
        rates = [waits, phases.TICK * width + owners[upper], phases.EXIT * width + left]
        within, order = len(every) + len(upper), np.lexsort((targets, sources))
        self.job.set(
            moves=len(order),
            cells=(sources * padded(len(owners)) + targets)[order],
            weights=np.append(np.ones(within), self.entering[entered, level])[order],
            rates=np.concatenate(rates)[order],
            edges=np.append(np.full(within, -1), edge)[order],
        )
        return Edges.of_entries(len(owners), sources, targets, np.zeros(len(order)))

    def _allow_leaps(self, learns: bool) -> None:
        span = padded(self.moves.states)
        self.job.set(
            leap=leap,
            longest_walk=max(SHORTEST_LEAP, span**3 // 8 if learns else span**2 // 2),
            firsts=self.firsts,
            span=span,
            log_product=log_product,
            squares=np.empty((SQUARES, span, span)),  # no page is touched until a gap needs it
            source=buffer(len(self.edges.targets)),
            flat=buffer(2, span, LANES),
            scratch=np.empty(2 * (span + 1) * (span + LANES)),
        )

    def unfolded(self, versions: Array, gaps: bool = False) -> tuple[Chain, Array]:
        """A plain wide chain with a state for each phase, and its transitions for each version."""
        initial = self.chain.get("initial")[self.owners] * self.job.get("midway")[self.places]
        chain = new_chain(Layout(), initial, self.moves, wide=True, gaps=gaps)
        rows = buffer(len(versions), chain.get("size"))
        for version, row in zip(versions, rows, strict=True):
            unfold(self.job, version, row)
            prepare_chain(chain, row)
        return chain, rows

    def by_state(self, rows: Array) -> Array:
        """Sum the last axis over each state's phases."""
        return np.add.reduceat(rows, self.firsts[:-1], axis=-1)

    def steps_left(self, present: Array, means: Array) -> Array:
        """(K,): in each state's stay, on average, from its phases."""
        ticks = self.levels + 1 / (1 - self.clocks.slack[self.owners])
        left = self.by_state(present[self.places] * ticks) * np.maximum(
            means / self.clocks.ticks, 1
        )
        return np.where(self.clocks.counts > 1, left, means)

    def new_sweep(self, channels: int, size: int) -> Sweep:
        """For so many readings. Its `marks` are for the filter to fill."""
        job, capacity = new_sweep(self.chain, channels, PhasedSweep), block_capacity(self.width)
        job.get("backward").set(run=None)
        job.set(
            phases=self.job,
            marks=buffer(size // capacity + 1, self.size),
            trail=buffer(min(size, capacity) + 1, self.size),
            row=buffer(self.width),
        )
        return job

    def viterbi_fields(self, memory: Layout, means: Array) -> dict[str, Any]:
        """What a `PhasedViterbi` has beyond the plain stage."""
        tables, slopes = self._tables(means)
        queues, length = 2 * self.states, tables.shape[-1]
        steps, walked = (0, MOST_STEPS), WALKED_MEANS * means[self.clocks.counts > 1].sum()
        return {
            "phases": self.job,
            "length": length,
            "tables": tables,
            "slopes": self._row(slopes),
            "longest_gap": max(int(walked), LEAST_WALKED),
            "rows": buffer(5, self.width) - math.inf,
            "clock": memory.reserve("viterbi/clock", 2, whole=steps),
            "sums": memory.reserve("viterbi/sums", self.states),
            "ends": memory.reserve("viterbi/ends", 2 * queues, whole=(0, length)),
            "times": memory.reserve("viterbi/times", 2 * queues * length, whole=steps),
            "values": memory.reserve("viterbi/values", queues * length),
        }

    def _tables(self, means: Array) -> tuple[Array, Array]:
        """Long enough for each stay's chance of ending to have settled."""
        (counts, slack), timed = self.clocks, self.clocks.counts > 1
        tick = np.minimum(self.clocks.ticks / np.where(timed, means, math.inf), 1.0)
        slopes = np.log1p(-tick * (1 - slack))
        gain = (tick * slack / np.exp(slopes))[timed]  # of phase 0 on the others, at each step
        needed = (counts[timed] + 8 * np.sqrt(counts[timed]) + 32) / gain
        length = 1 << math.ceil(math.log2(needed.max()))
        if length * self.states > MOST_TABLED:
            raise ValueError(
                f"a stay of {means[timed].max():,.0f} steps is too long for Viterbi: give the "
                "model a longer step, or use smooth"
            )
        means = np.where(timed, np.maximum(means, self.clocks.ticks), 2.0)
        tables = np.empty((self.states, 4, length))
        tables[:, :2] = lengths_of(self.clocks, means, length)
        tables[:, 2] = tables[:, 1] - np.log(means)[:, None]
        tables[:, 3] = lengths_of(self.clocks, means, length, "midway")[:, 1]
        tables -= slopes[:, None, None] * np.arange(length)
        tables[~timed] = 0.0
        return tables, slopes


def lengths_of(clocks: Clocks, means: Array, n: int, start: str = "entering") -> Array:
    """(K, 2, n): log P(a stay lasts exactly 1 ... n more steps), and log P(at least so many)."""
    count = len(means)
    states, leave = np.arange(count), 1 / np.nan_to_num(means, nan=1.0)
    # Where a stay leads is of no account, so each leads to one further state.
    sources, targets = np.tile(states, 2), np.append(states, np.full(count, count))
    edges = Edges.of_entries(count + 1, sources, targets, np.append(1 - leave, leave))
    chain = new_chain(Layout(), np.ones(count + 1), edges, wide=False, gaps=False)
    job = Phasing(Clocks(np.append(clocks.counts, 1), np.append(clocks.slack, 0)), chain, edges).job
    out = np.empty((n, 2, padded(count + 1)))
    phases.hazards(job, edges.probabilities, job.get(start).copy(), out, n)
    with np.errstate(divide="ignore"):
        logs = np.log(out[:, :, :count]).T
    at_least = np.zeros((count, n))
    at_least[:, 1:] = logs[:, 0, :-1].cumsum(axis=1)
    return np.stack([at_least + logs[:, 1], at_least], axis=1)
