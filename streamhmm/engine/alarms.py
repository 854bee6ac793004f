"""The alarm's stage."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Iterator
from typing import cast

import numpy as np

from streamhmm.emissions.autoregressive import Autoregressive
from streamhmm.emissions.base import Emission
from streamhmm.emissions.product import Product
from streamhmm.kernels.alarms.alarm import raise_alarms
from streamhmm.kernels.alarms.findings import IMPOSSIBLE
from streamhmm.kernels.alarms.stage import STATUS_SIZE, Alarm
from streamhmm.kernels.alarms.tuning import TUNING
from streamhmm.kernels.runtime.layout import Array, buffer, padded
from streamhmm.kernels.scores.part import MEAN, VARIANCE
from streamhmm.learning.calibration import calibrate_from_samples
from streamhmm.model.calibration import Calibration
from streamhmm.model.hmm import HMM
from streamhmm.model.program import Program

NOISE_SHARE = 0.75  # of a limit: this much is for healthy noise, whatever the sensitivity
WARM_UP = 8192  # readings, after a short training
SHORT_TRAINING = 1024

_SAMPLED: dict[int, Calibration] = {}  # by the model's identity, for as long as it lives


def calibration_of(program: Program) -> Calibration:
    """The model's own samples stand in for whatever it was not calibrated for."""
    model = cast(HMM, program.model)
    known = model.calibration
    if known and not known.fits(len(model.states), model.channel_count):
        raise ValueError(
            f"the model's alarm was not calibrated for {len(model.states)} states and "
            f"{model.channel_count} channels: fit it again, or use model.replace(calibration=None)"
        )
    if known and known.ranges is not None:
        return known
    if id(model) not in _SAMPLED:
        sampled = calibrate_from_samples(model)
        _SAMPLED[id(model)] = dataclasses.replace(known or sampled, ranges=sampled.ranges)
        weakref.finalize(model, _SAMPLED.pop, id(model), None)
    return _SAMPLED[id(model)]


def is_short(known: Calibration) -> bool:
    """Whether the training may have ended before the machine had warmed up."""
    return known.readings < SHORT_TRAINING and not known.sampled


def add_alarm(
    program: Program, sensitivity: float, learning: bool, verdicts: Array | None = None
) -> None:
    """If `learning`, the learner must be the next stage. An earlier one may fill `verdicts`."""
    known, states, channels = calibration_of(program), program.states, program.channels
    parameters = program.parameters.new_row()
    program.prepare(parameters)
    summary = program.summary(parameters)
    centres, limits = _centres_and_limits(program.model.emission, summary[MEAN], known)
    span, meanless = padded(channels + 1), np.isnan(centres[:, :-1]).all(axis=0)
    ranges = np.asarray(known.ranges)

    def table(values: Array, padding: float) -> Array:
        rows = buffer(*values.shape[:-1], span)
        rows[...], rows[..., : values.shape[-1]] = padding, values
        return rows

    def field(name: str, *rows: int, start: Array | float = 0.0, padding: float = 0.0) -> int:
        shape = (*rows, channels + 1)
        whole = (0, IMPOSSIBLE) if name == "kinds" else None
        reserve = program.memory.reserve
        return reserve(f"alarm/{name}", *shape, start=start, padding=padding, whole=whole)

    stage = Alarm(
        run=raise_alarms.at_width(span),
        learns=learning,
        part=program.part,
        tuning=TUNING,
        sensitivity=sensitivity,
        scale=NOISE_SHARE + (1 - NOISE_SHARE) / sensitivity,
        # A long training has shown the ordinary extremes, so a small new record says little.
        margin=TUNING.get("margin") * max(known.readings / SHORT_TRAINING, 1) ** 0.25 / sensitivity,
        upset=TUNING.get("upset") / (1 + learning),  # a learner follows what is left
        trained=known.readings,
        sampled=known.sampled,
        warm_up=WARM_UP * is_short(known),
        width=span,
        padded_states=program.width,
        columns=np.minimum(np.arange(span), channels - 1),
        usual_surprise=known.usual_surprise,
        fitted_centres=table(centres, np.nan),
        fitted_limits=table(limits, 1.0),
        allowances=table(known.allowances * (not known.sampled), 0.0),
        spreads=table(np.sqrt(summary[VARIANCE]), 0.0),
        # Held values repeat by design; a device that falls silent goes stale instead.
        run_steps=table((program.model.every is None) / known.longest_runs, 0.0),
        blamed=table(np.where(meanless.any(), meanless, 1.0), 0.0),
        everything=np.ones(span),
        verdicts=verdicts,
        **{name: buffer(span) for name in ("values", "residuals", "deviations", "inverses")},
        marks=buffer(span),
        before=buffer(span),
        status=program.memory.reserve("alarm/status", STATUS_SIZE),
        last=field("last", start=np.nan),
        repeats=field("repeats"),
        level=field("level"),
        distance=field("distance"),
        average=field("average", start=ranges[4] / 2 + ranges[5] / 2),
        experience=field("experience", start=0 if known.sampled else known.readings),
        condition=field("condition", 3),
        ranges=field("ranges", 8, start=ranges, padding=np.nan),
        patience=field("patience", start=1.0, padding=1.0),
        kinds=field("kinds"),
        hold=field("hold"),
        wait=field("wait", start=TUNING.get("hold"), padding=1.0),
        accepted=field("accepted", 2, start=np.nan, padding=np.nan),
    )
    if learning:
        stage.set(
            centres=field("centres", states, start=centres, padding=np.nan),
            limits=field("limits", states, start=limits, padding=1.0),
            origins=field("origins", states, start=centres),
            drifted=field("drifted"),
            visits=program.memory.reserve("alarm/visits", states),
        )
    program.block.set(doubtful=np.zeros(program.capacity, bool))
    program.stages.append(stage)


def _centres_and_limits(
    emission: Emission, means: Array, known: Calibration
) -> tuple[Array, Array]:
    centres, limits = np.column_stack([means, np.zeros(len(means))]), known.limits.copy()
    for family, _, span in families(emission):
        if isinstance(family, Autoregressive):  # it passes every level between its states
            low, high = (centres - limits)[:, span].min(0), (centres + limits)[:, span].max(0)
            centres[:, span], limits[:, span] = (high + low) / 2, (high - low) / 2
    return centres, np.maximum(limits, np.finfo(float).tiny ** 0.5)


def families(
    emission: Emission, prefix: str = "emission/", column: int = 0
) -> Iterator[tuple[Emission, str, slice]]:
    """Each family, what its parameters are named by, and its channels."""
    if not isinstance(emission, Product):
        yield emission, prefix, slice(column, column + emission.channel_count)
        return
    for number, part in enumerate(emission.parts):
        yield from families(part, f"{prefix}{number}/", column)
        column += part.channel_count
