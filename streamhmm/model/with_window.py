"""The batch algorithms for a model with a window: they run once a hop, and answer by reading."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamhmm.emissions.base import Emission
from streamhmm.features import Portraits, Window
from streamhmm.kernels.runtime.layout import Array
from streamhmm.model.inference import Series
from streamhmm.model.results import Forecast


class ByReading:
    """What the chain takes of one sequence, and the way back from its rows to the readings.

    With no window there is nothing to do.
    """

    def __init__(self, readings: Series, window: Window | None) -> None:
        self.series, self._size, self._hops = readings, len(readings.values), None
        if window:
            self._hops = hops = window.features(*readings)
            self.series = Series(hops.values, hops.steps)

    def latest(self, rows: Any, before: Any) -> Any:
        """Each reading gets the last hop that has ended."""
        return _taken(rows, self._hops.latest(self._size), before) if self._hops else rows

    def nearest(self, rows: Any, before: Any, lag: int | None = None) -> Any:
        """Each gets the hop that is centred on it, of those that end within `lag` readings."""
        if not self._hops:
            return rows
        hops = self._hops.nearest(self._size)
        if lag is not None and lag < self._size:
            hops = np.minimum(hops, self._hops.latest(self._size + lag)[lag:])
        return _taken(rows, hops, before)

    def summed(self, figures: Array) -> Array:
        """Each hop's figure, at the reading that ends it."""
        if not self._hops:
            return figures
        return np.bincount(self._hops.ends, figures, self._size).astype(float)


def _taken(rows: Any, hops: Any, before: Any) -> Any:
    """Hop -1 has the row `before`."""
    return np.concatenate([rows, np.asarray(before)[None]]).take(hops, axis=0)


def forecast_by_reading(
    now: Array, ahead: Array, hop: int, elapsed: int, steps: int, portraits: Portraits
) -> Forecast:
    """What `filter` is expected to say, from the probabilities now and for the hops ahead."""
    shares = np.vstack([now, ahead])[(elapsed % hop + 1 + np.arange(steps)) // hop]
    return Forecast(shares, *portraits.moments(shares))


def checked_portraits(window: object, emission: Emission, given: object) -> Portraits | None:
    """A model has portraits if, and only if, it has a window."""
    if window is None:
        return None
    if not isinstance(window, Window):
        raise ValueError(f"window is {window!r:.40}, not a Window: fit(X, window=...) makes one")
    shape, features = (emission.state_count, window.channel_count), window.width
    if emission.channel_count != shape[1] * features or not emission.takes_any_number:
        raise ValueError(f"the emission must take the window's {shape[1] * features} features")
    portraits = given or Portraits.unknown(*shape)
    if not (isinstance(portraits, Portraits) and portraits.fits(*shape)):
        raise ValueError(f"the portraits are not of {shape[0]} states and {shape[1]} channels")
    return portraits


def add_no_window(body: dict[str, Any]) -> None:
    body.update(window=None, portraits=None, weight=1.0)
