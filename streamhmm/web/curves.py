"""A sensor's readings as a chart's lines: the latest one by one, and earlier ones thinned."""

from typing import Any, NamedTuple

import numpy as np

from streamhmm.kernels.runtime.layout import Array
from streamhmm.web.glimpse import RecentReadings
from streamhmm.web.spans import outages


class Points(NamedTuple):
    """Each stands for the readings from its start to its end."""

    start: Array  # (N,)
    end: Array  # (N,)
    mean: Array  # (N, D)
    low: Array  # (N, D)
    high: Array  # (N, D)
    surprise: Array  # (N,)
    filtered: Array  # (N, K), NaN where they were not kept
    smoothed: Array  # (N, K)

    @classmethod
    def of(cls, recent: RecentReadings, x: Array) -> "Points":
        """In order of x, so that a late reading has its place."""
        values = recent.values
        own = cls(x, x, values, values, values, recent.surprise, recent.filtered, recent.smoothed)
        return own.at(np.argsort(x, kind="stable")[: np.isfinite(x).sum()])

    def at(self, which: Any) -> "Points":
        return Points(*(column[which] for column in self))

    def near(self, since: float, until: float) -> "Points":
        """Those of the span, and the one before it."""
        first = max(int(self.end.searchsorted(since)) - 1, 0)
        return self.at(slice(first, self.start.searchsorted(until, "right")))

    def then(self, later: "Points") -> "Points":
        earlier = self.at(self.start < later.start[0]) if len(later.start) else self
        if len(later.start):
            earlier = earlier._replace(end=np.minimum(earlier.end, later.start[0]))
        return Points(*map(np.concatenate, zip(earlier, later, strict=True)))

    def drawn(self, step: float) -> dict[str, Any]:
        """As columns, with a blank in each outage."""
        breaks = 1 + np.flatnonzero(outages(self.start[1:] - self.end[:-1], step))
        x = (self.start + self.end) / 2
        columns = {
            name: np.insert(getattr(self, name), breaks, np.nan, axis=0).T.tolist()
            for name in self._fields[2:]
        }
        return columns | {"x": np.insert(x, breaks, x[breaks - 1]).tolist()}
