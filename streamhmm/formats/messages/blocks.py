"""A message whose channels are arrays of samples, which is that many readings."""

from collections.abc import Mapping, Sequence
from math import inf, nan
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from streamhmm.formats.messages.channels import AnyChannels, KnownChannels, find, is_empty_list
from streamhmm.formats.messages.fields import flattened
from streamhmm.kernels.runtime.layout import Array
from streamhmm.model.readings import Encoder

ARRAYS = frozenset([list, tuple, np.ndarray])
_NESTED = ARRAYS | {dict}
_RATES = 1e-6, 1e9


class Samples(NamedTuple):
    values: Array  # (n, D), checked; NaN is missing
    rate: float | None  # a second
    names: Sequence[str] = ()  # of the columns, with no model and no channels

    def first(self) -> Any:
        """A report's values that have these channels."""
        return dict.fromkeys(self.names, nan) if self.names else [nan] * self.values.shape[1]


def samples_in(
    fields: Mapping[Any, Any],
    channels: KnownChannels | AnyChannels,
    others: Sequence[str],
    encoder: Encoder | None,
) -> Samples | None:
    """None unless every channel that the message has is an array. `others` are no channels."""
    if _NESTED.isdisjoint(map(type, fields.values())):
        return None
    rate, names = find(fields, "rate"), list[str]()
    rate = None if type(rate) in _NESTED else rate
    if isinstance(channels, KnownChannels) and channels.names:
        cells = [find(fields, name, None, channels.names) for name in channels.names]
    else:
        # Devices list one value for each phase or relay beside their single ones: `rate` tells.
        found = {
            name: cell
            for name, cell in flattened(fields)
            if name not in others
            and (_holds_numbers(cell) or (rate is None and isinstance(cell, Real)))
        }
        cells, names = list(found.values()), list(found) * isinstance(channels, AnyChannels)
    cells = [None if is_empty_list(cell) else cell for cell in cells]
    given = [cell for cell in cells if cell is not None]
    if not given or not ARRAYS.issuperset(map(type, given)):
        return None
    lengths = [len(cell) for cell in given]
    if len(set(lengths)) > 1 or not lengths[0]:
        raise ValueError(f"a block's channels must have one length, from 1, not {lengths!r:.100}")
    if rate is not None and (type(rate) is bool or not _is_rate(rate)):
        raise ValueError(f"the rate {rate!r:.60} is not a number of samples a second")
    cells = [np.full(lengths[0], nan) if cell is None else cell for cell in cells]
    try:
        table = np.array(cells, object if encoder and encoder.has_symbols else float).T
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"a block's samples must be numbers or null: {error!s:.100}") from None
    if table.ndim != 2:
        raise ValueError("a block's samples must be numbers or null, not arrays")
    values = encoder.many(table) if encoder else table
    return Samples(np.where(values == inf, nan, values), rate and float(rate), names)


def _holds_numbers(cell: Any) -> bool:
    return type(cell) in ARRAYS and len(cell) > 0 and isinstance(cell[0], Real | None)


def _is_rate(given: Any) -> bool:
    return isinstance(given, int | float | np.number) and bool(_RATES[0] <= given <= _RATES[1])
