"""A sensor's thinned readings."""

from math import inf, nan

import numpy as np
from msgspec import Struct

from streamhmm.kernels.history import thinning as at
from streamhmm.kernels.runtime.layout import Array
from streamhmm.service.history import rows
from streamhmm.service.history.rows import Slab
from streamhmm.service.history.sensors import Selection


class Thinned(Struct, frozen=True):
    """Stretches of readings, in order of time. A channel with no value in one has NaN there."""

    channels: tuple[str, ...]
    start: Array  # (N,) the time of each one's first reading
    end: Array  # (N,) and of its last
    low: Array  # (N, D), like the next three
    high: Array
    mean: Array
    count: Array
    surprise: Array  # (N,) the highest


def thinned(
    chosen: Selection,
    since: float | None,
    until: float | None,
    points: int,
) -> Thinned:
    """Of the selection's one sensor, under the channels that it has now."""
    channels = chosen.sensors[0].channels if chosen.sensors else ()
    span = -inf if since is None else since, inf if until is None else until
    parts = [Slab(np.empty((0, at.HEAD)), np.empty((0, at.FIGURES + 4 * len(channels))))]
    for kind in rows.STEPS:
        for block, heads in chosen.heads(kind, *span):
            series, starts, ends = heads.T
            within = (starts < span[1]) & (ends >= span[0])
            for number in chosen.members.tolist():
                if (own := within & (series == number)).any():
                    theirs = chosen.series[number].labels.channels
                    parts.append(_under(chosen.rows(block).at(own), theirs, channels))
    heads, tails = rows.joined(parts)
    if len(heads):
        heads[:, at.SERIES], starts = 0, heads[:, at.START]
        origin = float(starts.min())
        step = max(float(starts.max()) - origin, 1e-3) * (1 + 1e-9) / points
        heads, tails = rows.merged(Slab(heads, tails), starts.argsort(), step, origin)
    # By way of text, a value of up to seven digits is again just the one that was read.
    tails = tails.astype(np.float32).astype(str).astype(float)
    figures = (tails[:, at.FIGURES + each :: 4] for each in (at.LOW, at.HIGH, at.MEAN, at.COUNT))
    low, high, mean, count = figures
    start, end = heads[:, at.START], heads[:, at.END]
    return Thinned(channels, start, end, low, high, mean, count, tails[:, at.SURPRISE])


def _under(stretches: Slab, theirs: tuple[str, ...], channels: tuple[str, ...]) -> Slab:
    if theirs == channels:
        return stretches
    tails = np.full((len(stretches.heads), at.FIGURES + 4 * len(channels)), nan)
    tails[:, at.SURPRISE], tails[:, at.FIGURES + at.COUNT :: 4] = stretches.tails[:, at.SURPRISE], 0
    for place, name in enumerate(channels):
        if name in theirs:
            figures = stretches.tails[:, at.FIGURES + 4 * theirs.index(name) :]
            tails[:, at.FIGURES + 4 * place :][:, :4] = figures[:, :4]
    return Slab(stretches.heads, tails)
