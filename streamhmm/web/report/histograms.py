"""What was seen in each state beside what the model expects: of each channel, and of the stays."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamhmm.kernels.runtime.layout import Array
from streamhmm.presentation import words
from streamhmm.presentation.timeline import LARGEST, Commonest
from streamhmm.web.report.findings import Findings

_BINS = 60
_DRAWS = 100_000  # stand for a state's distribution, so that any family can be shown
_TAIL = 0.002  # of each state's readings may lie off each end


class Histograms(NamedTuple):
    """A row for each state, in which `seen` and `expected` are shares."""

    name: str
    bins: Array | list[str]  # their middles, or their names
    seen: Array
    expected: Array
    counts: list[int]  # of what was seen
    outside: int = 0


def of_channels(findings: Findings, count: int) -> Iterator[Histograms]:
    """For the first `count` channels."""
    rng, emission = np.random.default_rng(0), findings.model.raw_emission
    size = min(_DRAWS, 20 * _DRAWS // len(findings.channels))
    draws = [
        emission.draw(np.full(size, state), rng)[:, :count].T for state in findings.states.kept
    ]
    rows = [findings.state == state for state in range(len(draws))]
    for channel, name in enumerate(findings.channels[:count]):
        seen = [_finite(findings.values[mine, channel]) for mine in rows]
        drawn = [_finite(each[channel]) for each in draws]
        if not all(map(len, drawn)):  # given log-likelihoods have no distribution
            continue
        bins: Array | list[str]
        if symbols := findings.symbols[channel]:
            shown = Commonest(symbols, np.concatenate(seen).astype(int))
            seen, drawn = ([shown.places[at.astype(int)] for at in some] for some in (seen, drawn))
            bins, edges = shown.names, np.arange(-0.5, len(shown.names), dtype=np.float64)
        else:
            edges = _edges(seen, drawn)
            bins = (edges[:-1] + edges[1:]) / 2
        counts, shares = list(map(len, seen)), _shares(seen, edges)
        outside = round(sum(counts) - counts @ shares.sum(axis=1))
        yield Histograms(name, bins, shares, _shares(drawn, edges), counts, outside)


def of_stays(findings: Findings) -> Histograms:
    """In bins that double. A geometric stay outlasts n steps with the probability P(stay)^n."""
    stays, means = findings.stays(), findings.model.expected_stay()[findings.states.kept]
    likely = np.minimum(4 * means, 16 * len(findings.state))
    longest = max(likely.max(), *(each.max(initial=1) for each in stays))
    ends = np.append(0, 2 ** np.arange(np.ceil(np.log2(longest)) + 1))
    outlasting = (1 - 1 / means[:, None]) ** ends
    if findings.model.stays:
        hops = np.ceil(ends[1:] / findings.model.hop).astype(np.int64)
        ended = findings.model.stays.distribution(int(hops[-1]))[findings.states.kept]
        ended = ended.cumsum(axis=1)[:, hops - 1]
        np.copyto(outlasting[:, 1:], 1 - ended, where=np.isfinite(ended))
    bins = [words.stay(end, findings.model.interval) for end in ends[1:]]
    seen = _shares([np.maximum(each, 1) for each in stays], ends + 0.5)
    return Histograms("stays", bins, seen, -np.diff(outlasting), list(map(len, stays)))


def _edges(seen: list[Array], drawn: list[Array]) -> Array:
    """Equal bins over the bulk of every state, as seen and as expected."""
    bulks = [np.quantile(at, [_TAIL, 1 - _TAIL], method="nearest") for at in seen if len(at)]
    bulks += [np.quantile(at, [0.02, 0.98], method="nearest") for at in drawn]
    low, high = np.min(bulks), np.max(bulks)
    width = max((high - low) / _BINS, abs(high) * 1e-14) or 1.0
    # Values that come in whole steps, as counts do, must fall equally many to a bin.
    levels = np.unique(np.concatenate([*seen, *(at for at in drawn if not (at % 1).any())]))
    step = np.diff(levels).min() if len(levels) > 1 else 0
    if width / 20 < step < width * _BINS or step == 1 > width:
        width = np.ceil(width / step) * step
        low = levels[0] + (np.floor((low - levels[0]) / step) - 0.5) * step
    return np.asarray(low + width * np.arange((high - low) // width + 2))


def _shares(rows: list[Array], edges: Array) -> Array:
    return np.array([np.histogram(row, edges)[0] / max(1, len(row)) for row in rows])


def _finite(values: Array) -> Array:
    return values[np.isfinite(values)].clip(-LARGEST, LARGEST)
