"""Readings that are one of a few symbols."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streamhmm.emissions import checks
from streamhmm.emissions.base import (
    Emission,
    Refusal,
    Site,
    Symbols,
    mean_of,
)
from streamhmm.emissions.guessing import BLUR, Evidence
from streamhmm.kernels.runtime.layout import Array, Fields, IntArray
from streamhmm.kernels.scores.part import Part
from streamhmm.kernels.scores.tables import (
    ShareTable,
    adapt_table,
    prepare_table,
    refit_table,
    score_table,
    tally_table,
)

MOST_SYMBOLS_SHOWN = 20


class Categorical(Emission):
    """One channel. `probabilities` is (K, S); `symbols` is S texts or integers, or 0 to S - 1."""

    family = "categorical"
    channel_count = 1
    probabilities: Array
    symbols: Symbols

    def __init__(
        self, probabilities: ArrayLike, symbols: Iterable[str] | Iterable[int] | None = None
    ) -> None:
        rows = checks.shaped("probabilities", probabilities, "states, symbols")
        states, count = rows.shape
        self._hold(
            probabilities=checks.distributions("probabilities", rows),
            symbols=_checked_symbols(range(count) if symbols is None else symbols, count),
            state_count=states,
        )
        self._hold(_plain=self.symbols == tuple(range(count)))

    _plain: bool  # each symbol is its own position

    @classmethod
    def guess(cls, evidence: Evidence) -> Self:
        present, size = np.isfinite(evidence.values[:, 0]), len(evidence.symbols)
        seen = evidence.values[present, 0].astype(np.int64)
        counts = np.array(
            [np.bincount(seen, own, size) for own in evidence.weights[present].T], float
        )
        overall = (counts.sum(axis=0) + 1) / (counts.sum() + size)
        shares = mean_of(counts, counts.sum(axis=1, keepdims=True), overall)
        return cls((1 - BLUR) * shares + BLUR * overall, evidence.symbols)

    def arguments(self) -> dict[str, Any]:
        return {"probabilities": self.probabilities, "symbols": self.symbols}

    @property
    def channel_symbols(self) -> Sequence[Symbols | None]:
        return [None if self._plain else self.symbols]

    def refusals(self, values: Array) -> Iterator[Refusal]:
        outside = (values < 0) | (values >= len(self.symbols)) | (values != np.floor(values))
        if (wrong := outside & np.isfinite(values)).any():
            yield wrong, unknown_symbol(self.symbols)

    def bind(self, site: Site) -> Part:
        return bind_table(site, self, self.probabilities.T[None])

    def draw(self, states: IntArray, rng: np.random.Generator) -> Array:
        return choose(self.probabilities, states, rng).astype(np.float64)[:, None]

    def learned(self, parameters: Fields) -> Self:
        return type(self)(parameters["shares"][0].T, self.symbols)


def unknown_symbol(symbols: Symbols) -> str:
    shown = ", ".join(map(repr, symbols[:MOST_SYMBOLS_SHOWN]))
    rest = len(symbols) - MOST_SYMBOLS_SHOWN
    return f"an unknown symbol: the symbols are {shown}" + (f" and {rest} more" if rest > 0 else "")


def bind_table(site: Site, emission: Emission, shares: Array, numeric: bool = False) -> Part:
    part = ShareTable(prepare=prepare_table, score=score_table, numeric=numeric)
    site.place(part, emission, tally_table, adapt_table, refit_table)
    site.shares(part, shares)
    part.set(logs=site.derived("logs", *shares.shape))
    return part


def choose(probabilities: Array, states: IntArray, rng: np.random.Generator) -> IntArray:
    """For each step, a column drawn from its state's row."""
    uniforms, chosen = rng.random(len(states)), np.empty(len(states), np.int64)
    for state, row in enumerate(probabilities.cumsum(axis=1)):
        steps = states == state
        chosen[steps] = np.searchsorted(row / row[-1], uniforms[steps], side="right")
    return chosen


def _checked_symbols(given: Iterable[Any], count: int) -> Symbols:
    listed = list(given)
    symbols: Symbols
    if all(isinstance(symbol, str) for symbol in listed):
        symbols = tuple(map(str, listed))
    elif all(isinstance(symbol, Integral) and abs(int(symbol)) < 2**53 for symbol in listed):
        symbols = tuple(map(int, listed))
    else:
        raise ValueError("symbols must be all text or all integers")
    if len(symbols) != count:
        raise ValueError(f"there are {len(symbols)} symbols, but probabilities has {count} columns")
    if len(set(symbols)) != count:
        raise ValueError("symbols must all differ")
    return symbols
