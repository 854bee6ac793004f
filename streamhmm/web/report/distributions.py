"""What was seen in each state beside what the model expects: of each channel, and of the stays."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.model.hmm import HMM
from streamhmm.presentation import words
from streamhmm.presentation.markup import html, tag
from streamhmm.presentation.timeline import LARGEST, Commonest
from streamhmm.web.report.wording import figure

_BINS = 60
_DRAWS, _ALL_DRAWS = 100_000, 4_000_000  # they stand for a state's distribution, of any family
_TAIL = 0.002  # of each state's readings may lie off each end
_DECILES = np.arange(1, 10) / 10
_MEDIAN = 4  # among them
_LEAST_WEIGHT = 0.01


class Histograms(NamedTuple):
    """A row for each state, in which `seen` and `expected` are shares."""

    name: str
    bins: Array | list[str]  # their edges, or their names
    seen: Array
    expected: Array
    counts: list[int]  # of what was seen
    outside: int = 0


class Drawn(NamedTuple):
    """One channel as the model expects it."""

    values: list[Array]  # for each state, sorted
    whole: Array  # the distinct values of the states that give only whole numbers


def draws_of(model: HMM, states: IntArray, channels: int) -> list[Drawn]:
    """For the first `channels`."""
    rng, size = np.random.default_rng(0), _ALL_DRAWS // (model.channel_count * len(states))
    paths = (np.full(np.clip(size, 1000, _DRAWS), state) for state in states)
    by_state = [list(map(_sorted, model.emission.draw(at, rng).T[:channels])) for at in paths]
    return [
        Drawn(list(own), np.unique(np.concatenate([[], *(at for at in own if not (at % 1).any())])))
        for own in zip(*by_state, strict=True)
    ]


class Comparison:
    """One sensor's channel. A last state that stands for several has no draws."""

    def __init__(
        self, name: str, symbols: Sequence[str] | None, seen: Sequence[Array], drawn: Drawn
    ) -> None:
        self.name, self._symbols, self._drawn = name, symbols, drawn
        self._all_seen = list(map(_sorted, seen))
        self._seen = self._all_seen[: len(drawn.values)]
        self._counts = list(map(len, self._seen))
        # Given log-likelihoods have no distribution.
        self.can_be_judged = any(self._counts) and all(map(len, drawn.values))

    def levels(self) -> list[str]:
        """In each state: the median and the middle 80%, or the commonest symbol."""
        return [self._level(values) if len(values) else "" for values in self._all_seen]

    @cached_property
    def misfits(self) -> Array:
        """Each state's part in the mean distance between the readings and the draws.

        That is the distance between their deciles, over the channel's whole spread. For symbols,
        it is the share of the readings that would have to be another.
        """
        if self._symbols:
            edges = np.arange(-0.5, len(self._symbols))
            gaps = abs(_shares(self._seen, edges) - _shares(self._drawn.values, edges)).sum(1) / 2
        else:
            seen, expected = map(_deciles, (self._seen, self._drawn.values))
            gaps = np.nan_to_num(abs(seen - expected).mean(axis=1)) / (self._spread or 1.0)
        return np.asarray(gaps * self._counts / sum(self._counts))

    @property
    def weight(self) -> float:
        """How far the model tells its states apart by this channel, from about 0 to 1."""
        if self._symbols:
            shares = _shares(self._drawn.values, np.arange(-0.5, len(self._symbols)))
            return float(np.ptp(shares, axis=0).max()) ** 2 + _LEAST_WEIGHT
        deciles = _deciles(self._drawn.values)
        apart, whole = _deviation(deciles[:, _MEDIAN], None), _deviation(deciles.ravel(), None)
        return min(1.0, apart / (whole or 1.0)) ** 2 + _LEAST_WEIGHT

    def difference(self, states: Sequence[str]) -> str:
        """Of the state that fits worst."""
        state = int(self.misfits.argmax())
        seen, expected = (self._range(at[state]) for at in (self._seen, self._drawn.values))
        when = f"In state “{states[state]}”, " * (len(states) > 1)
        return f"{when}{self.name} is mostly {seen}, where the model expects {expected}."

    def histograms(self) -> Histograms:
        seen, drawn = self._seen, self._drawn.values
        bins: Array | list[str]
        if self._symbols:
            shown = Commonest(self._symbols, np.concatenate(seen).astype(int))
            bins, edges = shown.names, np.arange(-0.5, len(self._symbols))
            merge = np.equal.outer(shown.places, range(len(bins)))
            shares, expected = _shares(seen, edges) @ merge, _shares(drawn, edges) @ merge
        else:
            bins = self._edges()
            shares, expected = _shares(seen, bins), _shares(drawn, bins)
        outside = round(sum(self._counts) - self._counts @ shares.sum(axis=1))
        return Histograms(self.name, bins, shares, expected, self._counts, outside)

    @cached_property
    def _spread(self) -> float:
        """A deviation over all the states, of the draws or the readings, whichever is more."""
        both = (np.ravel(_deciles(each)) for each in (self._seen, self._drawn.values))
        weights = np.repeat(self._counts, len(_DECILES)), None
        return max(map(_deviation, both, weights))

    def _level(self, values: Array) -> str:
        if self._symbols:
            name, share = self._commonest(values)
            return html(name, " ", tag("small", share))
        median = figure(_deciles([values])[0, _MEDIAN], self._spread)
        usual = self._range(values)
        return html(median, " ", tag("small", usual)) if usual != median else median

    def _range(self, values: Array) -> str:
        if self._symbols:
            return "“{}” ({})".format(*self._commonest(values))
        ends = (figure(end, self._spread) for end in _deciles([values])[0, [0, -1]])
        return " to ".join(dict.fromkeys(ends))

    def _commonest(self, values: Array) -> tuple[str, str]:
        counts = np.bincount(values.astype(int), minlength=1)
        return (self._symbols or ())[int(counts.argmax())], words.share(
            counts.max() / (len(values) or 1)
        )

    def _edges(self) -> Array:
        """Equal bins over the bulk of every state, as seen and as expected."""
        bulks = [_quantiles(at, np.array([_TAIL, 1 - _TAIL])) for at in self._seen if len(at)]
        bulks += [_quantiles(at, np.array([0.02, 0.98])) for at in self._drawn.values]
        low, high = np.min(bulks), np.max(bulks)
        width = max((high - low) / _BINS, abs(high) * 1e-14) or 1.0
        # Values that come in whole steps, as counts do, must fall equally many to a bin.
        levels = np.unique(np.concatenate([*self._seen, self._drawn.whole]))
        step = np.diff(levels).min() if len(levels) > 1 else 0
        if width / 20 < step < width * _BINS or step == 1 > width:
            width = np.ceil(width / step) * step
            low = levels[0] + (np.floor((low - levels[0]) / step) - 0.5) * step
        return np.asarray(low + width * np.arange((high - low) // width + 2))


def of_stays(model: HMM, states: IntArray, stays: Sequence[Array], steps: float) -> Histograms:
    """In bins that double, whose edges are in steps, for a recording that lasts `steps`."""
    means = model.expected_stay()[states]
    longest = max(np.minimum(4 * means, 16 * steps).max(), *(at.max(initial=1) for at in stays))
    ends = np.append(0, 2 ** np.arange(np.ceil(np.log2(longest)) + 1))
    outlasting = (1 - 1 / means[:, None]) ** ends  # as a geometric stay does
    if model.stays:
        hops = np.ceil(ends[1:] / model.hop).astype(np.int64)
        ended = model.stays.distribution(int(hops[-1]))[states].cumsum(axis=1)[:, hops - 1]
        np.copyto(outlasting[:, 1:], 1 - ended, where=np.isfinite(ended))
    seen = _shares([np.sort(np.maximum(each, 1)) for each in stays], ends + 0.5)
    return Histograms("stays", ends, seen, -np.diff(outlasting), list(map(len, stays)))


def _quantiles(values: Array, shares: Array) -> Array:
    if not len(values):
        return np.full(len(shares), np.nan)
    return np.asarray(values[(shares * (len(values) - 1)).round().astype(int)])


def _deciles(rows: Sequence[Array]) -> Array:
    return np.array([_quantiles(row, _DECILES) for row in rows])


def _deviation(values: Array, weights: IntArray | None) -> float:
    known = ~np.isnan(values)
    if not known.any() or not (scale := np.ptp(values[known])):
        return 0.0
    weights = None if weights is None else weights[known]
    return float(scale * np.cov(values[known] / scale, aweights=weights, ddof=0) ** 0.5)


def _shares(rows: Sequence[Array], edges: Array) -> Array:
    return np.array([np.diff(row.searchsorted(edges)) / max(1, len(row)) for row in rows])


def _sorted(values: Array) -> Array:
    return np.sort(values[np.isfinite(values)]).clip(-LARGEST, LARGEST)
