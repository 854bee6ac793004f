"""Assembles the kernels that a model and a task need, with the memory that they work in."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from streamhmm.emissions.base import Site
from streamhmm.kernels.arithmetic import EXP_SERIES
from streamhmm.kernels.block import Block, SortedBatch, Stage, block_capacity
from streamhmm.kernels.features.weighing import Weighing, weigh
from streamhmm.kernels.inference import sliding, window
from streamhmm.kernels.inference.backward import new_backward
from streamhmm.kernels.inference.beam import BeamForward, forward_beam
from streamhmm.kernels.inference.chain import Chain, prepare_chain
from streamhmm.kernels.inference.drive import Drive, drive
from streamhmm.kernels.inference.edges import new_chain
from streamhmm.kernels.inference.forward import forward_dense, forward_wide
from streamhmm.kernels.inference.gaps import MOST_STEPS, SHORT_WALK
from streamhmm.kernels.inference.likeliest import find_likeliest
from streamhmm.kernels.inference.mixed import MixedForward, forward_mixed
from streamhmm.kernels.inference.reverse import reversal_for
from streamhmm.kernels.inference.stays import window as phased_window
from streamhmm.kernels.inference.stays.forward import PhasedForward, forward
from streamhmm.kernels.inference.viterbi import Viterbi
from streamhmm.kernels.runtime.language import address_of
from streamhmm.kernels.runtime.layout import Array, IntArray, Layout, buffer, padded
from streamhmm.model.definition import Definition
from streamhmm.model.phases import CAPACITY, Phasing

# Past these the smoother saves memory, not time.
SENSOR_BYTES, BATCH_BYTES = 64 << 20, 2 << 30


def batch_of(sensor: Array, values: Array, **fields: Any) -> SortedBatch:
    """Of one sensor, whose row the caller must keep."""
    sensors, starts = np.array([address_of(sensor)], np.int64), np.array([0, len(values)], np.int64)
    return SortedBatch(groups=1, sensors=sensors, starts=starts, values=values, **fields)


class Program:
    """Add stages, `finish`, then run batches. It holds scratch, so it serves one thread at a time.

    A sensor's row is the fields of `memory`, followed by those of `parameters` if it learns.
    """

    def __init__(
        self,
        model: Definition,
        *,
        gaps: bool = False,
        wide: bool = False,
        beam: float = 0.0,
        tallies: bool = False,
        start_weight: float | None = None,
    ) -> None:
        self.model, self.beam = model, beam
        self.states, self.channels = len(model.initial), model.channel_count
        self.width = padded(self.states)
        self.capacity = block_capacity(self.width)
        self.wide = wide or beam > 0 or model.chain_edges.needs_wide_range(model.initial)
        self.kept_padding = -math.inf if self.wide else 0.0
        self.parameters, self.statistics, self.memory = Layout(), Layout(), Layout()
        self.chain = new_chain(self.parameters, model.initial, model.chain_edges, self.wide, gaps)
        self.phasing: Phasing | None = None
        if model.stays and model.stays.clocks.slack.any():
            learns = start_weight is not None
            self.phasing = Phasing(model.stays.clocks, self.chain, model.chain_edges, learns)
            self.capacity = min(self.capacity, CAPACITY)
        site = Site(self.parameters, self.statistics, tallies, start_weight)
        self.part = model.emission.bind(site.with_summary(self.states, self.channels))
        self.block = Block(
            states=self.states,
            width=self.width,
            channels=self.channels,
            positions=np.zeros(self.capacity, np.int64),
            steps=buffer(self.capacity),
            scores=buffer(self.capacity, self.width),
            filtered=buffer(self.capacity, self.width),
            surprise=buffer(self.capacity),
            alarm=np.zeros(self.capacity, bool),
        )
        self.stages: list[Stage] = []
        self.window: window.LagWindow | None = None
        self.slides = False

    def add_forward(self, keep: bool) -> None:
        """The filter. With `keep`, it also writes the rows that a backward step needs."""
        belief = np.zeros((2, self.states) if self.wide else self.states)
        run = forward_wide if self.wide else forward_dense.at_width(self.width)
        run = forward_beam if self.beam else run
        kind: type[Stage] = PhasedForward if self.phasing else BeamForward
        if self.wide and self.chain.get("plain_forwards") and not (self.beam or self.phasing):
            kind, run = MixedForward, forward_mixed.at_width(self.width)
        self.forward = kind(
            run=forward.at_width(self.width) if self.phasing else run,
            chain=self.chain,
            belief=self.memory.add("belief", belief),
            predicted=buffer(2 * self.width),
            exp_series=np.array(EXP_SERIES),
            totals=buffer(self.capacity),
            inverses=buffer(self.capacity),
        )
        if kind is MixedForward:
            self.forward.set(predictions=buffer(self.capacity + 1, self.width))
        else:
            self.forward.set(beam=self.beam)
        self.stages.append(self.forward)
        if self.phasing:
            job = self.phasing.job
            present = self.memory.add("phases", job.get("midway"))
            self.forward.set(phases=job, present=present, row=buffer(2, self.width))
        if keep:
            filtered = self.block.get("filtered")
            self.block.set(kept=buffer(*filtered.shape) if self.wide else filtered)

    def add_likeliest(self) -> None:
        """After the filter, for the alarms and for a batch's `state`."""
        self.block.set(likeliest=buffer(self.capacity))
        self.stages.append(Stage(run=find_likeliest.at_width(self.width)))

    def add_window(self, lag: int, history_size: int = 0, most_bytes: int = SENSOR_BYTES) -> None:
        """The fixed-lag smoother, by whichever method is cheaper."""
        reserve, states, padding = self.memory.reserve, self.states, self.kept_padding
        stage = (phased_window.PhasedWindow if self.phasing else sliding.Sliding)(
            run=phased_window.smooth.at_width(self.width)
            if self.phasing
            else window.smooth_directly.at_width(self.width),
            chain=self.chain,
            backward=new_backward(self.chain, self.capacity),
            lag=lag,
            newest=reserve("window/newest", states, padding=padding),
            kept=reserve("window/kept", lag, states, padding=padding),
            steps=reserve("window/steps", lag, whole=(0, MOST_STEPS if self.has_gaps else 1)),
            history_size=history_size,
        )
        if history_size:
            shape, stride = (history_size, self.chain.get("edges") + 2), self.chain.get("size")
            slots = (window.FITTED, history_size - 1)
            stage.set(
                history=reserve("window/history", *shape, stride=stride),
                last_version=reserve("window/last_version", 1, whole=(0, history_size - 1)),
                versions=reserve("window/versions", lag, start=window.FITTED, whole=slots),
            )
        if self.phasing:
            size, midway = self.phasing.size, self.phasing.job.get("midway")
            trail, ratios = buffer(self.capacity + 1, size), buffer(self.capacity, self.width)
            self.forward.set(trail=trail, ratios=ratios)
            stage.set(
                forward=self.forward,
                phases=reserve("window/phases", lag, size, start=midway),
                ratios=reserve("window/ratios", lag, states, padding=padding),
            )
        else:
            self.slides = self._sliding_pays(lag) and lag * self.width**2 * 4 <= most_bytes
        if self.has_gaps:  # it meets each gap many times, and only a power is remembered
            powers = self.chain.get("powers")
            powers.set(longest_walk=max(SHORT_WALK, powers.get("longest_walk") // lag))
        if self.slides:
            matrices = (lag // 2 + 2, self.width, self.width)
            stage.set(
                run=sliding.smooth_sliding.at_width(self.width),
                reverse=reversal_for(self.chain),
                products=reserve("window/products", *matrices, derived=True),
                scratch=buffer(3 * self.width + 2, self.width),
            )
        self.window = stage
        self.stages.append(stage)

    @property
    def has_gaps(self) -> bool:
        return self.chain.get("powers") is not None

    def _sliding_pays(self, lag: int) -> bool:
        """By rough counts of cycles. It must win clearly, since it takes K times the memory."""
        width = self.width
        product, edges = width * width / 12 + 4, self.chain.get("edges")
        step = 4 * edges + 15 * width if self.wide else product + width / 2 + 10
        slide = 2 * self.states * (product + (6 * width + 40 if self.wide else width / 2))
        return lag >= 4 and 1.5 * slide < lag * step

    def add_viterbi(self, stage: Viterbi) -> None:
        stage.set(
            chain=self.chain,
            best=self.memory.reserve("viterbi/best", self.states, padding=-math.inf),
            log_beam=math.log(self.beam) if self.beam else -math.inf,
            scratch=buffer(2, self.width),
        )
        if self.phasing:
            stage.set(**self.phasing.viterbi_fields(self.memory, self.model.expected_stay()))
        self.stages.append(stage)

    def finish(self, every: int = 0) -> None:
        """With `every`, each sensor has its own parameters."""
        stages, weight = self.stages, self.model.weight
        if weight != 1:
            stages = [Weighing(run=weigh, weight=weight), *stages]
        for stage, following in itertools.pairwise(stages):
            stage.set(following=following)
        self.fitted = self.parameters.new_row()
        self.prepare(self.fitted)
        self.block.set(fitted=self.fitted)
        blank = buffer(self.width)
        blank[self.states :] = -math.inf
        self.run_batch = drive.at_width(self.width)
        self.drive = Drive(
            part=self.part,
            lagless=self.window is None,
            stages=stages[0] if stages else None,
            block=self.block,
            capacity=self.capacity,
            every=every,
            interval=self.model.interval if self.has_gaps and self.model.interval else 0.0,
            blank=blank,
            gathered=buffer(self.capacity, self.channels),
            count=self.memory.reserve("count", 1, whole=(0, MOST_STEPS)),
            time=self.memory.reserve("time", 1, start=math.nan),
            previous=self.memory.reserve("previous", self.channels, start=math.nan),
            parameters=self.memory.size,
        )

    def prepare(self, parameters: Array) -> None:
        """Compute the derived fields of a row of parameters."""
        prepare_chain(self.chain, parameters[self.chain.get("transitions") :])
        self.part.get("prepare")(self.part, parameters)

    def summary(self, parameters: Array) -> Array:
        """(planes, K, D): the moments that every family states, as kernels/part.py lists them."""
        return self.parameters.view(parameters, "emission/summary").swapaxes(1, 2)

    def run(self, values: Array, steps: Array | None, **results: Any) -> Array:
        """Run the readings of a new sensor, and return its row."""
        sensor = self.memory.new_row()
        self.run_batch(self.drive, batch_of(sensor, values, steps=steps, **results))
        return sensor

    def pending(self, sensor: Array, out: Array) -> None:
        """The smoother's present view of a sensor's last readings, as many as `out` has rows."""
        if len(out):
            self.block.set(sensor=sensor)
            count = int(sensor[self.drive.get("count")])
            smooth = phased_window.smooth_pending if self.phasing else window.smooth_pending
            smooth(self.window, self.block, count, out)

    def unfolded(self, parameters: Array) -> tuple[Chain, Array, IntArray]:
        """A chain with a state for each phase, its transitions, and the state that each is of."""
        transitions = parameters[self.chain.get("transitions") :]
        if not self.phasing:
            return self.chain, transitions, np.arange(self.states)
        return *self.phasing.unfolded(transitions[None]), self.phasing.owners

    def belief(self, sensor: Array) -> Array:
        """(K,): a sensor's filtered distribution, or before its first reading the initial one."""
        if not self.memory.view(sensor, "count")[0]:
            return self.model.initial
        belief = self.memory.view(sensor, "belief")
        plain = belief[0] * np.exp2(belief[1]) if self.wide else belief
        return np.asarray(plain / plain.sum())
