"""A transition matrix as its non-zero entries, and their arrangement into a `Chain`."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamhmm.kernels.inference.chain import Chain, Direction, step_dense, step_wide
from streamhmm.kernels.inference.gaps import new_powers
from streamhmm.kernels.runtime.language import LANES
from streamhmm.kernels.runtime.layout import Array, IntArray, Layout, buffer, padded, whole_lines

# With every probability above this, what exp flushes to zero (1e-260) can never come to matter.
WELL_ABOVE_ZERO = 1e-30
NEARLY_FULL = 0.25  # from this share of the transitions, a whole matrix costs little more


@dataclass(frozen=True, eq=False)
class Edges:
    """Compressed sparse rows, each row's targets in order."""

    row_starts: IntArray
    targets: IntArray
    probabilities: Array

    @classmethod
    def of(cls, matrix: Array) -> Edges:
        sources, targets = np.nonzero(matrix)
        row_starts = np.searchsorted(sources, np.arange(len(matrix) + 1))
        return cls(row_starts, np.ascontiguousarray(targets), matrix[sources, targets])

    @classmethod
    def of_entries(cls, states: int, sources: IntArray, targets: IntArray, values: Array) -> Edges:
        order = np.lexsort((targets, sources))
        row_starts = np.searchsorted(sources[order], np.arange(states + 1))
        return cls(row_starts, targets[order], values[order])

    @property
    def states(self) -> int:
        return len(self.row_starts) - 1

    @functools.cached_property
    def sources(self) -> IntArray:
        return np.arange(self.states).repeat(self.row_starts[1:] - self.row_starts[:-1])

    def well_formed(self) -> bool:
        starts, targets = self.row_starts, self.targets
        return bool(
            starts.dtype == targets.dtype == np.int64
            and starts[0] == 0
            and (np.diff(starts) >= 0).all()
            and targets.shape == self.probabilities.shape == (starts[-1],)
            and ((targets >= 0) & (targets < self.states)).all()
            and (np.diff(self.sources * self.states + targets) > 0).all()
        )

    def with_probabilities(self, probabilities: Array) -> Edges:
        """Any that have become zero are no longer edges."""
        kept = probabilities > 0
        row_starts = np.searchsorted(self.sources[kept], np.arange(self.states + 1))
        return Edges(row_starts, self.targets[kept], probabilities[kept])

    def matrix(self, values: Array | None = None) -> Array:
        """(K, K), with the probabilities or any other value for each edge."""
        matrix = np.zeros((self.states, self.states))
        matrix[self.sources, self.targets] = self.probabilities if values is None else values
        return matrix

    def row_sums(self, values: Array) -> Array:
        return np.bincount(self.sources, values, self.states).astype(np.float64)

    def needs_wide_range(self, initial: Array) -> bool:
        least = min(self.probabilities.min(), initial[initial > 0].min())
        return len(self.targets) < self.states**2 or bool(least < WELL_ABOVE_ZERO)


def new_chain(parameters: Layout, initial: Array, edges: Edges, wide: bool, gaps: bool) -> Chain:
    """Adds the field "transitions" to the parameters; `prepare_chain` completes it."""
    states, width, count = edges.states, padded(edges.states), len(edges.targets)
    logs = size = whole_lines(count + 2)

    def both_ways(arrange: Any, floats: int) -> list[Direction]:
        nonlocal size
        directions = []
        for owners, others in ((edges.targets, edges.sources), (edges.sources, edges.targets)):
            fields = arrange(owners, others, width)
            directions.append(Direction(weights=size, slots=len(fields["edges"]), **fields))
            size += len(fields["edges"]) * floats
        return directions

    size += logs if wide else 0
    matrix_logs, plain = size, None
    if count >= NEARLY_FULL * states**2 or not wide:
        size += width * width
        plain = both_ways(_matrix, 1)
    directions = plain if plain and not wide else both_ways(_slices, 2)
    start = np.append(edges.probabilities, [0.0, 0.0])
    padded_initial = buffer(width)
    padded_initial[:states] = initial
    return Chain(
        states=states,
        width=width,
        wide=wide,
        initial=padded_initial,
        edges=count,
        row_starts=edges.row_starts,
        targets=edges.targets,
        transitions=parameters.reserve("transitions", count + 2, start=start, stride=size),
        size=size,
        logs=logs,
        forwards=directions[0],
        backwards=directions[1],
        plain_forwards=plain and plain[0],
        plain_backwards=plain and plain[1],
        matrix_logs=matrix_logs,
        step=step_wide if wide else step_dense if gaps else None,
        powers=new_powers(states, count, wide) if gaps else None,
    )


def count_slots(chain: Chain) -> tuple[int, IntArray]:
    """How many slots the backward step counts into, and which of them holds each edge."""
    edges = chain.get("backwards" if chain.get("wide") else "forwards").get("edges")
    slots = np.empty(chain.get("edges") + 1, np.int64)
    slots[edges] = np.arange(len(edges))
    return len(edges), slots[:-1]


def _matrix(owners: IntArray, others: IntArray, width: int) -> dict[str, Any]:
    edges = np.full(width * width, len(owners))
    edges[others * width + owners] = np.arange(len(owners))
    return {"edges": edges}


def _slices(owners: IntArray, others: IntArray, width: int) -> dict[str, Any]:
    """An edge's owner is the state whose sum it joins; the nth of each lies in the nth slice."""
    degrees = np.bincount(owners, minlength=width)
    starts = np.append(0, np.cumsum(degrees.reshape(-1, LANES).max(axis=1))) * LANES
    order = np.argsort(owners, kind="stable")
    owners = owners[order]
    rank = np.arange(len(order)) - (np.cumsum(degrees) - degrees)[owners]
    slots = starts[owners // LANES] + rank * LANES + owners % LANES
    edges, ends = np.full(starts[-1], len(order)), np.zeros(starts[-1], np.int64)
    edges[slots], ends[slots] = order, others[order]
    return {"edges": edges, "starts": starts, "others": ends}
