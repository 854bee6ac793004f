"""A window's features in numpy, from their definition."""

import numpy as np
from scipy.signal import lfilter

TAPER = np.hanning(10)[1:-1] / np.hanning(10).sum()


def signals(window, x, channel):
    seen = np.isfinite(x)
    latest = np.maximum.accumulate(np.where(seen, np.arange(len(x)), seen.argmax()))
    held = np.clip(x[latest], *window.limits[channel])
    changes = np.diff(held, prepend=held[0])
    rings = [lfilter([1], [1, -complex(*pole)], changes) for pole in window.poles]
    return np.array([held, *(part for ring in rings for part in (ring.real, ring.imag))])


def features(window, X):
    """A row a hop, for one sequence with no hole as long as a window."""
    hops, columns = len(X) // window.hop, []
    for c, x in enumerate(((X - window.centres) / window.scales).T):
        bank = signals(window, x, c)
        mixing = np.zeros((len(window.rows[c]), len(bank)))
        np.add.at(mixing, (np.arange(len(mixing))[:, None], window.rows[c]), window.weights[c])
        seen = np.isfinite(x)
        yes = (mixing @ bank > window.thresholds[c][:, None]) & seen

        def by_hop(rows):
            return rows[:, : hops * window.hop].reshape(len(rows), hops, window.hop).sum(2).T

        moments = by_hop(np.where(seen, [np.ones(len(x)), x, x * x], 0))
        sums = np.column_stack([moments, by_hop(yes) @ window.projection[c]])
        sums = lfilter(TAPER, [1], sums, axis=0)
        means = sums[:, 1:] / np.where(sums[:, :1] >= 0.49 * window.hop, sums[:, :1], np.nan)
        spread = window.scales[c] * np.sqrt(np.maximum(means[:, 1] - means[:, 0] ** 2, 0) + 1e-6)
        level = window.centres[c] + window.scales[c] * means[:, 0]
        columns += [level, np.log(spread), *means[:, 2:].T]
    return np.column_stack(columns)
