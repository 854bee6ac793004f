"""One sensor."""

from __future__ import annotations

from typing import Any

from streamhmm.engine.estimates import Drift, Estimate, Estimates
from streamhmm.engine.fleet import Fleet
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.learning.online.settings import OnlineEM
from streamhmm.model.hmm import HMM, Seed
from streamhmm.model.results import Forecast

KEY = 0


class Stream:
    """A fleet of one: `Fleet` describes the settings, and each method with a key before it."""

    def __init__(
        self,
        model: HMM,
        *,
        lag: int = 0,
        learn: OnlineEM | None = None,
        sensitivity: float = 1.0,
        beam: float | None = None,
        viterbi: int | None = None,
    ) -> None:
        self._adopt(
            Fleet(model, lag=lag, learn=learn, sensitivity=sensitivity, beam=beam, viterbi=viterbi)
        )

    def _adopt(self, fleet: Fleet) -> None:
        self._fleet, self._address = fleet, fleet._rows.address(KEY)
        self._lock, self._shelf, self._rows = fleet._lock, fleet._shelf, fleet._rows

    def update(self, x: Any, time: Any = None) -> Estimate:
        """Take one reading. If it is refused, with ValueError, nothing has changed."""
        with self._lock:  # as in `Fleet.update`, less a call and a look-up
            kit = self._shelf.take()
            try:
                return kit.one(self._address, x, time, self._rows, KEY)
            finally:
                self._shelf.idle.append(kit)

    def update_many(self, X: Any, times: Any = None) -> Estimates:
        """Take many readings. If any is refused, none is taken."""
        return self._fleet.update_many(KEY, X, times)

    @property
    def model(self) -> HMM:
        """The model now in force."""
        return self._fleet.model_of(KEY)

    @property
    def lag(self) -> int:
        return self._fleet.lag

    @property
    def learn(self) -> OnlineEM | None:
        return self._fleet.learn

    def count(self) -> int:
        """The readings so far."""
        return self._fleet.count(KEY)

    def pending(self) -> Array:
        """The best present probabilities for the last `lag` readings, oldest first."""
        return self._fleet.pending(KEY)

    def pending_path(self) -> IntArray:
        """The best present path through the readings that online Viterbi has not handed out."""
        return self._fleet.pending_path(KEY)

    def sample_posterior(self, n: int, rng: Seed = None) -> IntArray:
        """n paths through the readings of `pending`, drawn given all the readings so far."""
        return self._fleet.sample_posterior(KEY, n, rng)

    def forecast(self, steps: int) -> Forecast:
        """The states and the readings' moments for each of the next `steps`."""
        return self._fleet.forecast(KEY, steps)

    def remaining(self) -> float:
        """The steps until the present state is left, on average."""
        return self._fleet.remaining(KEY)

    def drift(self) -> Drift:
        """How far each state and channel has moved from the starting model."""
        return self._fleet.drift(KEY)

    def freeze(self) -> None:
        """Stop learning, and keep what has been learned."""
        self._fleet.freeze(KEY)

    def resume(self) -> None:
        """Undo `freeze`."""
        self._fleet.resume(KEY)

    def reset(self) -> None:
        """Put the starting model back in force. The stream goes on."""
        self._fleet.reset(KEY)

    def accept(self) -> None:
        """Take the condition that the stream is in alarm for as its new normal."""
        self._fleet.accept(KEY)

    def snapshot(self) -> bytes:
        """The model, the settings and the stream's state, for `restore`."""
        return self._fleet._snapshot("stream")

    @classmethod
    def restore(cls, snapshot: bytes) -> Stream:
        """A stream that goes on exactly as the one that gave the snapshot would have."""
        stream = cls.__new__(cls)
        stream._adopt(Fleet._restore("stream", snapshot))
        return stream

    def __reduce__(self) -> tuple[Any, tuple[bytes]]:
        return Stream.restore, (self.snapshot(),)
