"""A recording of changes as the steady readings that `run --every` would make of it."""

from dataclasses import replace

import numpy as np

from streamhmm.formats.messages.channels import Values
from streamhmm.formats.tables import Batch
from streamhmm.service.holding import MOST_STEPS, Hold, changes_in
from streamhmm.service.silence import FACTOR

_LEAST_STEPS = 500
_MOST_READINGS = 20_000_000


def held(sequence: Batch, every: float) -> Batch:
    """One sensor's values and labels, held from each row to the next but not through an outage."""
    if np.isnan(sequence.times).any():
        line = sequence.lines[np.isnan(sequence.times).argmax()]
        raise ValueError(f"--every needs times, and line {line} has none: name them with --time")
    # The whole recording shows what is usual: a silence is, if there are two more as long.
    gaps = np.diff(sequence.times)
    usual = np.sort(gaps)[-3] if len(gaps) >= 3 else np.inf
    longest = np.clip(FACTOR * usual, _LEAST_STEPS * every, MOST_STEPS * every)
    if np.clip(gaps, 0, longest).sum() / every > _MOST_READINGS:
        raise ValueError(f"--every would make over {_MOST_READINGS:,} readings: give a longer time")

    steps: list[tuple[float, Values]] = []
    last = float(sequence.times[0])
    hold = Hold(every, [np.nan] * (sequence.values.shape[1] + 1), last)
    for row, (time, values) in enumerate(
        zip(sequence.times.tolist(), sequence.values.tolist(), strict=True)
    ):
        steps += hold.before(min(time, last + longest))
        # The row's number rides along as one more channel, to bring its label.
        steps += hold.report(time, [*changes_in(values), row], afresh=time > last + longest)
        last = time
    times, rows = zip(*steps, *hold.finish(), strict=True)
    table = np.array(rows, sequence.values.dtype)
    taken = sequence.take(table[:, -1].astype(int))
    return replace(taken, times=np.array(times), values=table[:, :-1])
