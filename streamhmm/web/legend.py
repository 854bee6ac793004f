"""How the pages show a model's states: their colours, typical levels, and which are rest."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from streamhmm.kernels.runtime.layout import Array
from streamhmm.kernels.scores.part import MEAN, VARIANCE
from streamhmm.model import inference
from streamhmm.model.hmm import HMM
from streamhmm.presentation.describe import channel_names


class LegendEntry(Struct):
    state: str
    name: str | None  # that an operator gave it
    colour: int  # which stays when a state is added
    rest: bool | None  # None if nothing tells rest from work
    level: float  # in the channel that tells the states apart best
    channel: str


class Levels(NamedTuple):
    """(K, D), NaN for a channel of symbols."""

    means: Array
    deviations: Array


def legend_of(
    model: HMM, rest: Sequence[str] | None, names: Mapping[str, str]
) -> list[LegendEntry]:
    (means, deviations), load = (_fitted_levels(model), model.workload)
    with np.errstate(all="ignore"):
        apart = np.nan_to_num(np.ptp(means, axis=0) / deviations.mean(axis=0), nan=-1)
    channel = load.channel if load.channel >= 0 else int(apart.argmax())
    # Found states are numbered as they come, and listed by level.
    numbered = set(model.states) == set(map(str, range(len(model.states))))

    def rests(state: str, level: float) -> bool | None:
        if rest:
            return state in rest
        return level <= load.floor + load.line if load.channel >= 0 else None

    label = channel_names(model)[channel]
    return [
        LegendEntry(
            state, names.get(state), int(state) if numbered else n, rests(state, x), x, label
        )
        for n, (state, x) in enumerate(zip(model.states, means[:, channel].tolist(), strict=True))
    ]


def levels_of(model: HMM) -> Levels:
    if model.portraits:
        return Levels(model.portraits.levels, model.portraits.spreads)
    if model.window:
        return Levels(*np.full((2, len(model.states), model.channel_count), np.nan))
    summary = inference.moments(model)
    numbers = np.where([each is None for each in model.raw_emission.channel_symbols], 1, np.nan)
    return Levels(summary[MEAN] * numbers, np.sqrt(summary[VARIANCE]) * numbers)


_fitted_levels = lru_cache(maxsize=256)(levels_of)
