"""A whole recording as the readings that `run` would make of it, for `fit` and `report`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import nan
from typing import Any

import numpy as np

from streamhmm.engine.readings import Readings
from streamhmm.formats.tables import Batch
from streamhmm.kernels.intake.desk import ECHOES
from streamhmm.kernels.intake.echoes import MOMENT, PAUSE, SURE
from streamhmm.kernels.intake.reports import ENDED
from streamhmm.kernels.intake.silence import FACTOR
from streamhmm.service.intake.checking import empty_cells_unchanged
from streamhmm.service.intake.ledger import Ledger
from streamhmm.service.intake.patience import LEAST_STEPS, Patience

log = logging.getLogger(__name__)

_MOST_READINGS = 20_000_000


def for_fitting(
    sequences: Sequence[Batch], every: float | None
) -> tuple[list[Batch], dict[str, Any]]:
    """The readings, and what a model must remember of how they were held."""
    patience = _patience_for(sequences, every) if every else Patience.of(None)
    readings = [prepared(each, patience, every, None, has_echoes(each)) for each in sequences]
    if not every and (copies := sum(map(len, sequences)) - sum(map(len, readings))):
        log.info("%s copies of readings are left out", f"{copies:,}")
    return readings, {
        "every": every,
        "interval": every,
        "patience": patience.least,
    } if every else {}


def has_echoes(sequence: Batch) -> bool:
    """Whether it shows that the sensor sends copies, so that even the first need not count."""
    gaps = np.diff(sequence.times)
    if not len(soon := np.flatnonzero(gaps <= MOMENT)) or (gaps >= PAUSE).mean() < 0.04:
        return False
    before, after = sequence.values[soon], sequence.values[soon + 1]
    copies = ((before == after) | ((before != before) & (after != after))).all(axis=1)
    return bool(copies.mean() > 0.9 and copies.sum() >= max(3, len(gaps) / 10))


def _patience_for(sequences: Sequence[Batch], every: float) -> Patience:
    """The whole recording shows what silence is usual: one is, if there are two more as long."""
    gaps = np.concatenate([np.diff(each.times) for each in sequences])
    gaps = np.sort(gaps[gaps > 0])
    seconds = FACTOR * gaps[-3] if len(gaps) >= 3 else np.inf
    return Patience.holding(max(seconds, LEAST_STEPS * every), every)


def prepared(
    sequence: Batch,
    patience: Patience,
    every: float | None,
    step: float | None,
    echoes: bool = False,
) -> Batch:
    """One sensor's rows with the times that are believed; with `every`, held, labels and all."""
    if every and np.isnan(sequence.times).any():
        line = sequence.lines[np.isnan(sequence.times).argmax()]
        raise ValueError(f"--every needs times, and line {line} has none: name them with --time")
    values, symbols = _as_numbers(sequence.values)
    ledger, owners = Ledger(values.shape[1], patience, every, step), np.zeros(len(values), int)
    ledger.rows[ledger.add(""), ECHOES] = SURE * echoes
    values = empty_cells_unchanged(values) if every else values
    pieces, rows = [], []
    for take in (
        partial(ledger.take, owners, values, sequence.times, nan, 0, patient=False),
        partial(ledger.pass_time, [0], nan, ENDED),
    ):
        items = take()
        reports, lengths = ledger.last_runs()
        if every and lengths.sum() > _MOST_READINGS:
            raise ValueError(
                f"--every would make over {_MOST_READINGS:,} readings: give a longer time"
            )
        rows.append(np.repeat(reports, lengths))
        pieces += [item for item in items if isinstance(item, Readings)]
    taken = sequence.take(np.concatenate(rows))
    times = np.concatenate([piece.times for piece in pieces])
    if not every:
        return replace(taken, times=times)
    held: Any = np.concatenate([piece.values for piece in pieces])
    if symbols is not None:
        held = symbols[np.nan_to_num(held, nan=-1).astype(int)]
    return replace(taken, times=times, values=held)


def _as_numbers(values: Any) -> tuple[Any, Any]:
    """With symbols among them, each cell becomes its position in a list that ends with NaN."""
    if values.dtype != object:
        return values, None
    known: dict[Any, int] = {}
    positions = np.array(
        [
            nan if c is None or c != c else known.setdefault(c, len(known))
            for c in values.ravel().tolist()
        ]
    )
    return positions.reshape(values.shape), np.array([*known, nan], object)
