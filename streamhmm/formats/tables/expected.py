"""What is known of a table's channels before it is read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from streamhmm.formats.tables.grid import fold
from streamhmm.formats.tables.names import without_unit
from streamhmm.formats.tables.options import TableOptions

if TYPE_CHECKING:
    from streamhmm.model.hmm import HMM


class Expected(NamedTuple):
    names: Sequence[str]  # of the columns, in the model's order; empty if unknown
    words: Sequence[frozenset[str]]  # each of the model's channels' text symbols; empty if no model

    @classmethod
    def of(cls, model: HMM | None, options: TableOptions) -> Expected:
        if model is None:
            return cls(options.channels, ())
        given, own = options.channels, model.channels or ()
        others = given and set(map(fold, given)) != set(map(fold, own))
        words = [
            frozenset(symbol for symbol in symbols or () if isinstance(symbol, str))
            for symbols in model.raw_emission.channel_symbols
        ]
        return cls(given if others else own, words)


def wanted_units(model: HMM | None, options: TableOptions) -> Sequence[str]:
    """Each channel's, or none at all."""
    if model is None:
        return options.units
    return model.units or [without_unit(name)[1] for name in model.channels or ()]
