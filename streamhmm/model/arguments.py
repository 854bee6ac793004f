"""Checks on the names, counts and transitions that users pass."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np

from streamhmm.emissions import checks
from streamhmm.kernels.inference.edges import Edges

LONGEST_LAG = 100_000


class Names(tuple[str, ...]):
    """A tuple that also equals the list it was made from."""

    def __eq__(self, other: object) -> bool:
        return tuple(self) == (tuple(other) if isinstance(other, list) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


def names(what: str, given: Iterable[object], count: int) -> Names:
    if not isinstance(given, Iterable):
        raise ValueError(f"{what} is {given!r}, but must be a list of names")
    listed = Names([given] if isinstance(given, str) else map(str, given))
    if len(listed) != count:
        raise ValueError(f"{what} has {len(listed)} names, but the model has {count} {what}")
    if len(set(listed)) < count:
        name, _ = Counter(listed).most_common(1)[0]
        raise ValueError(f"{what} has the name {name!r} more than once")
    return listed


def whole(name: str, given: object, least: int = 0, most: float = math.inf) -> int:
    if (
        isinstance(given, bool)
        or not isinstance(given, Integral)
        or not least <= int(given) <= most
    ):
        limits = f"from {least}" + (f" to {most:,}" if most < math.inf else "")
        raise ValueError(f"{name} is {given!r}, but must be a whole number {limits}")
    return int(given)


def positive(name: str, given: object) -> float:
    if not isinstance(given, Real) or not 0 < float(given) < math.inf:
        raise ValueError(f"{name} is {given!r}, but must be a positive number")
    return float(given)


def seconds(name: str, given: object) -> float:
    if isinstance(given, np.timedelta64):
        given = given / np.timedelta64(1, "s")
    return positive(name, given.total_seconds() if isinstance(given, timedelta) else given)


def beam_width(given: float | None) -> float:
    """Zero for no beam."""
    if given is not None and not (isinstance(given, Real) and 1e-200 <= given <= 1):
        raise ValueError(f"beam is {given!r}, but must be a share of the best, from 1e-200 to 1")
    return float(given or 0.0)


class _CheckedEdges(Edges):
    """A model's own, which another model takes as they are."""


def edges_of(transitions: Any, states: int) -> Edges:
    """From a dense matrix, any scipy.sparse one, or edges."""
    is_dense = False
    if hasattr(transitions, "tocsr"):
        _check_shape(transitions.shape, states)
        rows = transitions.tocsr(copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        indexes = (array.astype(np.int64) for array in (rows.indptr, rows.indices))
        edges = Edges(next(indexes), next(indexes), rows.data.astype(np.float64))
    elif isinstance(transitions, Edges):
        edges = transitions
    else:
        matrix = checks.numbers("transitions", transitions)
        _check_shape(matrix.shape, states)
        edges, is_dense = Edges.of(matrix), True
    _check_shape((edges.states,) * 2, states)
    if isinstance(edges, _CheckedEdges):
        return edges
    if not (is_dense or edges.well_formed()):
        raise ValueError("the rows of transitions are not in order")
    for edge in (~(edges.probabilities > 0)).nonzero()[0][:1]:
        place, value = f"{edges.sources[edge]}, {edges.targets[edge]}", edges.probabilities[edge]
        raise ValueError(
            f"transitions[{place}] is {value:g}, but must be a probability, not negative"
        )
    divisors = checks.divisors("transitions", edges.row_sums(edges.probabilities))
    probabilities = edges.probabilities / divisors[edges.sources]
    edges = _CheckedEdges(edges.row_starts, edges.targets, probabilities)
    for array in (edges.row_starts, edges.targets, edges.probabilities):
        array.flags.writeable = False
    return edges


def _check_shape(shape: tuple[int, ...], states: int) -> None:
    if shape != (states, states):
        raise ValueError(f"transitions has shape {shape}, but there are {states} states")
