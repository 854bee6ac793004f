"""The alarm's stage, and what a user can do to one sensor's alarm."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from streamhmm.emissions.autoregressive import Autoregressive
from streamhmm.emissions.base import Emission
from streamhmm.emissions.product import Product
from streamhmm.kernels.alarms.alarm import HOLD, LIVELY, WANDER_MULTIPLE, Alarm, raise_alarms
from streamhmm.kernels.runtime.layout import Array, buffer, padded, within
from streamhmm.kernels.scores.part import MEAN, VARIANCE
from streamhmm.learning.calibration import calibrate_from_samples
from streamhmm.model.calibration import Calibration
from streamhmm.model.hmm import HMM
from streamhmm.model.program import Program

if TYPE_CHECKING:
    from streamhmm.engine.sensor import Sensor

MOST_SURPRISE_ROOM = 1000.0  # nats

_SAMPLED: dict[int, Calibration] = {}  # by the model's identity, for as long as it lives


def calibration_of(model: HMM) -> Calibration:
    if model.calibration is not None:
        return model.calibration
    if id(model) not in _SAMPLED:
        _SAMPLED[id(model)] = calibrate_from_samples(model)
        weakref.finalize(model, _SAMPLED.pop, id(model), None)
    return _SAMPLED[id(model)]


def add_alarm(program: Program, sensitivity: float, learning: bool) -> None:
    """If `learning`, the learner must be the next stage."""
    known, states, channels = calibration_of(program.model), program.states, program.channels
    if not known.fits(states, channels):
        raise ValueError(
            f"the model's alarm was not calibrated for {states} states and {channels} channels: "
            "fit it again, or use model.replace(calibration=None)"
        )
    families = _families(program.model.emission, "emission/", 0)
    persistent = any(isinstance(family, Autoregressive) for family, _, _ in families)
    span = padded(channels + 1)
    columns = np.minimum(np.arange(span), channels - 1)

    def table(values: Array, padding: float) -> Array:
        rows = np.full((*values.shape[:-1], span), padding)
        rows[..., : values.shape[-1]] = values
        return rows

    def field(name: str, *rows: int, start: Array | float = 0.0, padding: float = 0.0) -> int:
        shape = (*rows, channels + 1)
        return program.memory.reserve(f"alarm/{name}", *shape, start=start, padding=padding)

    program.stages.append(
        Alarm(
            run=raise_alarms,
            learns=learning,
            part=program.part,
            persistent=persistent,
            sensitivity=sensitivity,
            span=span,
            columns=columns,
            cells=columns * program.width,
            usual_surprise=known.usual_surprise,
            least_units=table(known.units, 1.0),
            stretches=table(known.stretches, np.nan),
            least_limits=table(known.limits, 1.0),
            allowances=table(known.allowances, 0.0),
            # Held values repeat by design; a device that falls silent goes stale instead.
            run_steps=table((program.model.every is None) / known.longest_runs, 0.0),
            change_stride=span if known.sampled else 0,
            normal=buffer(2, span),
            limit=field("limit", start=known.limits, padding=1.0),
            wander=field("wander", start=known.wander),
            in_range=field("in_range", start=known.readings, padding=1.0),
            carried=field("carried", 2, start=np.nan) if persistent else 0,
            level=field("level"),
            distance=field("distance"),
            hold=field("hold"),
            wait=field("wait", start=HOLD),
            named=field("named"),
            last=field("last", start=np.nan),
            repeats=field("repeats"),
            patience=field("patience", start=1.0, padding=1.0),
            changes=field("changes", states) if known.sampled else field("changes", start=LIVELY),
            condition=field("condition", 3),
            accepted=field("accepted", 2, start=np.nan, padding=np.nan),
        )
    )


def reset_alarm(sensor: Sensor) -> None:
    """Forget what was learned and accepted. An alarm that is on goes on."""
    for name in ("alarm/wander", "alarm/patience", "alarm/accepted"):
        sensor.field(name)[:] = sensor.program.memory.view(sensor.program.template, name)


def accept(sensor: Sensor) -> None:
    """End the alarm, and take the values that its signals have had during it as normal."""
    fields = within(sensor.program.memory.views(sensor.row), "alarm/")
    counts, means, variances = fields["condition"]
    alarmed = fields["hold"] > 0
    described = alarmed & (counts > 0) & np.isfinite(variances)
    fields["accepted"][:, described] = means[described], np.sqrt(variances[described])
    fields["patience"][alarmed] = np.maximum(fields["patience"], fields["repeats"])[alarmed]
    if sensor.learns and described[:-1].any():
        _move_nearest_state(sensor, np.where(counts > 0, means, np.nan)[:-1], described[:-1])
        # The moved state has yet to learn its shape, so the surprise gets room, which wears off.
        room = min(means[-1], MOST_SURPRISE_ROOM) / WANDER_MULTIPLE
        fields["wander"][-1] = max(fields["wander"][-1], room**2)
    for name in ("level", "distance", "hold", "named", "condition"):
        fields[name][:] = 0.0


def _move_nearest_state(sensor: Sensor, levels: Array, moving: NDArray[np.bool_]) -> None:
    """Anchor and all, to the `moving` channels' levels: else they are too far to be learned."""
    program = sensor.program
    summary = program.summary(sensor.parameters)
    shifts = np.nan_to_num(levels - summary[MEAN])
    with np.errstate(all="ignore"):
        misfits = np.nan_to_num(shifts**2 / summary[VARIANCE])
        # The sound channels tell which state it is; the others only break ties.
        sound, faulty = misfits[:, ~moving].sum(axis=1), misfits[:, moving].sum(axis=1)
        state = int(np.argmin(sound + (faulty > faulty.min())))
    shifts[:, ~moving] = 0.0
    fields = program.parameters.views(sensor.parameters)
    cells = slice(state, None, program.states)  # a mixture has a mean for each component
    for _, prefix, span in _families(program.model.emission, "emission/", 0):
        shift = shifts[state, span, None]
        for name in within(fields, prefix):
            if name.rpartition("/")[2] == "means":
                stem = prefix + name.removesuffix("means")
                moved = fields[stem + "means"][:, cells] + shift
                for kind in ("means", "recent_means", "anchor_means"):
                    np.copyto(fields[stem + kind][:, cells], moved, where=shift != 0)
    program.prepare(sensor.parameters)
    sensor.field("learning/values")[:] = np.nan  # what waits to be learned is of the old normal


def _families(
    emission: Emission, prefix: str, column: int
) -> Iterator[tuple[Emission, str, slice]]:
    """Each family, what its parameters are named by, and its channels."""
    if not isinstance(emission, Product):
        yield emission, prefix, slice(column, column + emission.channel_count)
        return
    for number, part in enumerate(emission.parts):
        yield from _families(part, f"{prefix}{number}/", column)
        column += part.channel_count
