"""The front end that turns raw readings into a few features every hop."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamhmm.emissions import checks
from streamhmm.emissions.base import Immutable
from streamhmm.kernels.block import SortedBatch
from streamhmm.kernels.features.bank import HOPS, RUN, SHAPES, STRIDE, Bank
from streamhmm.kernels.features.hops import Collector, collect, cut_hops
from streamhmm.kernels.inference.gaps import MOST_STEPS
from streamhmm.kernels.runtime.language import LANES, address_of
from streamhmm.kernels.runtime.layout import Array, IntArray, Layout, buffer, padded

LONGEST_HOP = 8192  # so that the longest lag still covers the delay
TAPER = np.hanning(HOPS + 2)[1:-1] / np.hanning(HOPS + 2).sum()
LEVEL, LOG_SPREAD = 0, 1  # of a channel's features; its shapes follow
COUNTED = (0, MOST_STEPS)


class Hops(NamedTuple):
    """A row for each of H hops. The first two fields are a `Series`."""

    values: Array  # (H, C (D + 2))
    steps: Array  # (H,) in hops; 0 starts a sequence
    ends: IntArray  # (H,) the reading at which each becomes known
    stops: IntArray  # (H,) each speaks for the readings from the stop before it to its own

    def latest(self, size: int) -> IntArray:
        """For each reading of one sequence, the last hop that has ended, or -1."""
        return np.repeat(np.arange(-1, len(self.ends)), np.diff(self.ends, prepend=0, append=size))

    def nearest(self, size: int) -> IntArray:
        """For each reading, the hop whose window is centred nearest it; -1 if there is none."""
        if not len(self.stops):
            return np.full(size, -1)
        return np.repeat(np.arange(len(self.stops)), np.diff(self.stops, prepend=0))


class Window(Immutable):
    """For each of C channels on its own, with x = (reading - centre) / scale:

    u is x within `limits`, and each of J resonators follows z = pole z + (u - the last u). The
    bank is u, then each z's real and imaginary parts. Test n says yes where its three `rows` of
    the bank, times its `weights`, sum to more than its threshold. A channel's features are its
    level, the log of its spread, and D shapes: the share of yeses, times `projection`. All are
    taken over the last 8 hops under a Hann taper, and are missing if half of that weight is.
    Windows overlap, so a model multiplies each one's log-likelihoods by `weight`.
    """

    hop: int
    centres: Array  # (C,)
    scales: Array  # (C,)
    limits: Array  # (C, 2)
    poles: Array  # (J, 2) real and imaginary
    rows: IntArray  # (C, N, 3)
    weights: Array  # (C, N, 3)
    thresholds: Array  # (C, N)
    projection: Array  # (C, N, D)
    weight: float

    def __init__(
        self,
        hop: int,
        centres: ArrayLike,
        scales: ArrayLike,
        limits: ArrayLike,
        poles: ArrayLike,
        rows: ArrayLike,
        weights: ArrayLike,
        thresholds: ArrayLike,
        projection: ArrayLike,
        weight: float = 1 / HOPS,
    ) -> None:
        if not 1 <= operator.index(hop) <= LONGEST_HOP:
            raise ValueError(f"hop is {hop!r}, but must be from 1 to {LONGEST_HOP:,}")
        if not 0 < weight <= 1:
            raise ValueError(f"weight is {weight!r}, but must be over 0 and at most 1")
        self._hold(hop=int(hop), weight=float(weight))
        self._hold(projection=checks.shaped("projection", projection, "inputs, tests, shapes"))
        channels, tests, _ = self.projection.shape
        for name, given, shape in (
            ("centres", centres, (channels,)),
            ("scales", scales, (channels,)),
            ("limits", limits, (channels, 2)),
            ("poles", poles, (*np.shape(poles)[:1], 2)),
            ("rows", rows, (channels, tests, 3)),
            ("weights", weights, (channels, tests, 3)),
            ("thresholds", thresholds, (channels, tests)),
        ):
            if (array := checks.numbers(name, given)).shape != shape:
                raise ValueError(f"{name} has shape {array.shape}, but must have {shape}")
            self._hold(**{name: array})
        checks.positive("scales", self.scales)
        moduli, picked = np.hypot(*self.poles.T), self.rows.astype(float)
        checks.require("the modulus of poles", moduli, moduli < 1, "under 1")
        known = np.isin(picked, np.arange(1 + self.poles.size))
        checks.require("rows", picked, known, f"a whole number from 0 to {self.poles.size}")
        self._hold(rows=picked.astype(np.int64))
        self.rows.flags.writeable = False

    @property
    def channel_count(self) -> int:
        return len(self.centres)

    @property
    def width(self) -> int:
        """The features of one channel."""
        return 2 + int(self.projection.shape[2])

    @property
    def size(self) -> int:
        return HOPS * self.hop

    @property
    def delay(self) -> int:
        return self.size // 2

    def hop_lag(self, lag: int) -> int:
        """The later hops that have always ended `lag` readings after one that a hop speaks for."""
        return max(0, (lag + 1 + self.hop // 2 - self.delay) // self.hop - 1)

    def features(self, values: Array, steps: Array | None = None) -> Hops:
        """Of (T, C) readings. Their `steps` are 0 where a sequence starts, and over 1 at a gap."""
        return self._run(values, steps, None)

    def bank(self, values: Array) -> Array:
        """(C, 1 + 2J, T): what the tests see of one sequence."""
        trace = np.zeros((self.channel_count, 1 + self.poles.size, len(values)))
        self._run(values, None, trace)
        return np.nan_to_num(trace, copy=False)

    def _run(self, values: Array, steps: Array | None, trace: Array | None) -> Hops:
        size, memory = len(values), Layout()
        if values.shape != (size, self.channel_count) or (steps is not None and len(steps) != size):
            raise ValueError(f"values has shape {values.shape}, not one row for each step")
        starts, most = np.array([0, size]), size // self.hop
        if steps is not None:
            steps = np.ascontiguousarray(steps, np.float64)
            starts = np.r_[0, 1 + np.flatnonzero(steps[1:] == 0), size]
            most = int(steps.clip(1, self.size + 4 * self.hop).sum()) // self.hop
        rows, filled = np.empty((most, self.channel_count * self.width)), np.zeros(1, np.int64)
        gaps, (ends, stops) = np.empty(most), np.empty((2, most), np.int64)
        job = Collector(**self.bind(memory, HOPS), on_hop=collect, trace=trace, filled=filled)
        job.set(hops=memory.reserve("count", 1), rows=rows, steps=gaps, ends=ends, stops=stops)
        template, sensor = memory.new_row(), memory.new_row()
        batch = SortedBatch(groups=1, sensors=np.array([address_of(sensor)]), steps=steps)
        batch.set(values=np.ascontiguousarray(values, np.float64))
        for number, start in enumerate(starts[:-1]):
            sensor[:], first = template, filled[0]
            batch.set(starts=starts[number:])
            cut_hops(job, batch)
            stops[first : filled[0]] += start
            stops[max(filled[0] - 1, 0) : filled[0]] = starts[number + 1]
        return Hops(rows[: filled[0]], gaps[: filled[0]], ends[: filled[0]], stops[: filled[0]])

    def bind(self, memory: Layout, kept: int) -> dict[str, Any]:
        """A `Hopper`'s fields, with room in `memory` for what it keeps of a sensor."""
        (channels, tests, shapes), signals = self.projection.shape, 1 + self.poles.size

        def spread_out(array: Any, *shape: int) -> Any:
            wide = np.zeros(shape, np.int64) if array.dtype == np.int64 else buffer(*shape)
            wide[tuple(map(slice, array.shape))] = array
            return wide

        terms, span = np.dstack([self.weights, self.thresholds]), padded(tests)
        start = np.r_[math.nan, np.zeros(signals - 1)]
        bank = Bank(
            **{name: getattr(self, name) for name in ("hop", "centres", "scales", "limits")},
            channels=channels,
            resonators=len(self.poles),
            tests=span,
            shapes=shapes,
            slot=SHAPES + padded(shapes),
            log_scales=np.log(self.scales),
            poles=self.poles,
            places=spread_out(self.rows * STRIDE + LANES, channels, span, 3),
            weights=spread_out(terms, channels, span, 4),
            projection=spread_out(self.projection.swapaxes(1, 2), channels, padded(shapes), span),
            taper=TAPER,
            signals=buffer(signals, STRIDE),
            present=buffer(STRIDE),
            totals=buffer(SHAPES + padded(shapes)),
            last=memory.reserve("front/last", channels, signals, start=start),
            last_size=padded(signals),
            sums=memory.reserve("front/sums", channels, LANES),
            yeses=memory.reserve("front/yeses", channels, tests),
            ring=memory.reserve("front/ring", channels, HOPS, SHAPES + shapes),
        )
        return {
            "bank": bank,
            "positions": np.zeros(RUN, np.int64),
            "values": buffer(RUN, channels),
            "nothing": np.full((RUN, channels), math.nan),
            "features": buffer(channels * self.width),
            "kept": kept,
            "readings": memory.reserve("front/readings", 1, whole=COUNTED),
            "phase": memory.reserve("front/phase", 1, whole=(0, self.hop - 1)),
            "time": memory.reserve("front/time", 1, start=math.nan),
            "reaches": memory.reserve("front/reaches", kept, whole=COUNTED),
        }
