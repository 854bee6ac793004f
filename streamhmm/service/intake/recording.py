"""A whole recording as the readings that `run` would make of it, for `fit` and `report`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import nan
from typing import Any

import numpy as np

from streamhmm.engine.readings import Readings
from streamhmm.formats.tables import Batch
from streamhmm.kernels.intake.reports import ENDED
from streamhmm.kernels.intake.silence import FACTOR
from streamhmm.service.intake.checking import empty_cells_unchanged
from streamhmm.service.intake.ledger import Ledger
from streamhmm.service.intake.patience import LEAST_STEPS, Patience

_MOST_READINGS = 20_000_000


def patience_for(sequences: Sequence[Batch], every: float) -> Patience:
    """The whole recording shows what silence is usual: one is, if there are two more as long."""
    gaps = np.concatenate([np.diff(each.times) for each in sequences])
    gaps = np.sort(gaps[gaps > 0])
    seconds = FACTOR * gaps[-3] if len(gaps) >= 3 else np.inf
    return Patience.holding(max(seconds, LEAST_STEPS * every), every)


def prepared(sequence: Batch, patience: Patience, every: float | None, step: float | None) -> Batch:
    """One sensor's rows with the times that are believed; with `every`, held, labels and all."""
    if every and np.isnan(sequence.times).any():
        line = sequence.lines[np.isnan(sequence.times).argmax()]
        raise ValueError(f"--every needs times, and line {line} has none: name them with --time")
    values, symbols = _as_numbers(sequence.values)
    ledger, owners = Ledger(values.shape[1], patience, every, step), np.zeros(len(values), int)
    ledger.add("")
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
    cells = values.ravel().tolist()
    positions = np.where(
        [cell == cell and cell is not None for cell in cells], range(len(cells)), nan
    )
    return positions.reshape(values.shape), np.array([*cells, nan], object)
