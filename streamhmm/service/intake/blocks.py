"""Gives each sample of a block a row of its own, behind the first, which alone is dated."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

import numpy as np

from streamhmm.formats.messages.blocks import Samples
from streamhmm.kernels.intake.desk import FOLLOWS, LEADS


def with_samples(
    blocks: Mapping[int, Samples],
    step: float,
    fields: Sequence[Sequence[str]] | None,
    *columns: Any,
) -> tuple[Any, ...]:
    """The reports' owners, values, times, arrivals and flags. A follower's time is an offset."""
    sizes = np.ones(len(columns[0]), np.int64)
    sizes[list(blocks)] = [len(each.values) for each in blocks.values()]
    owners, values, times, arrivals, flags = (np.repeat(each, sizes, axis=0) for each in columns)
    starts = np.cumsum(sizes) - sizes
    for row, (samples, rate, names) in blocks.items():
        first, end = starts[row], starts[row] + sizes[row]
        if fields is None:
            values[first:end] = samples
        else:
            own = fields[owners[first]]
            values[first:end] = nan
            for name, column in zip(names, samples.T, strict=True):
                if name in own:
                    values[first:end, own.index(name)] = column
        counted = np.arange(1, sizes[row])
        times[first + 1 : end] = counted / rate if rate else counted * step
        flags[first + 1 : end] |= FOLLOWS
        flags[first] |= LEADS * (sizes[row] > 1)
    return owners, values, times, arrivals, flags
