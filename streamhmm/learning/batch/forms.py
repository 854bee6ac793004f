"""Which family each channel has."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.emissions.base import Emission, Symbols
from streamhmm.emissions.categorical import Categorical
from streamhmm.emissions.families import GUESSES
from streamhmm.emissions.gaussian import Gaussian
from streamhmm.emissions.guessing import Evidence
from streamhmm.emissions.mixture import GaussianMixture
from streamhmm.emissions.product import Product
from streamhmm.learning.batch.symbols import holds_text, symbols_in

AUTOMATIC = ("gaussian", "full", "student")  # what "auto" may become, the plainest first
CONTINUOUS = (*AUTOMATIC, "mixture", "autoregressive")
NAMES = ("auto", *GUESSES)
MOST_FULL_CHANNELS = 32  # "auto" tries no larger covariance: it costs their square a reading


@dataclass(frozen=True)
class Form:
    """An emission without its parameters."""

    families: tuple[str, ...]  # for each channel
    symbols: tuple[Symbols, ...]  # for each channel; empty unless it is categorical
    components: int  # of a mixture

    @classmethod
    def asked(
        cls,
        emission: Any,
        names: Sequence[str] | None,
        columns: list[NDArray[Any]],
        components: int,
    ) -> Form:
        """From `fit`'s `emission`: one family's name, a list by channel, or a mapping by name."""
        families, symbols = _for_each_channel(emission, names, len(columns)), []
        for at, (name, column) in enumerate(
            zip(names or range(len(columns)), columns, strict=True)
        ):
            if families[at] not in NAMES:
                raise ValueError(f"emission is {families[at]!r}, not one of {', '.join(NAMES)}")
            if families[at] == "auto" and holds_text(column, name):
                families[at] = "categorical"
            symbols.append(symbols_in(column, name) if families[at] == "categorical" else ())
        return cls(tuple(families), tuple(symbols), components)

    @classmethod
    def of(cls, emission: Emission) -> Form:
        if isinstance(emission, Product):
            parts = [cls.of(part) for part in emission.parts]
            families = tuple(family for part in parts for family in part.families)
            symbols = tuple(each for part in parts for each in part.symbols)
            return cls(families, symbols, max(part.components for part in parts))
        full = isinstance(emission, Gaussian) and emission.covariances is not None
        return cls(
            ("full" if full else emission.family,) * emission.channel_count,
            (emission.symbols if isinstance(emission, Categorical) else (),)
            * emission.channel_count,
            emission.weights.shape[1] if isinstance(emission, GaussianMixture) else 1,
        )

    def __str__(self) -> str:
        return self.families[0] if len(set(self.families)) == 1 else ",".join(self.families)

    def of_channels(self, channels: list[int]) -> Form:
        families = tuple(self.families[at] for at in channels)
        return Form(families, tuple(self.symbols[at] for at in channels), self.components)

    def candidates(self) -> list[Form]:
        """The forms that this one leaves open."""
        joint = max((s.stop - s.start for name, s in self._spans() if name == "auto"), default=0)
        choices = [name for name in AUTOMATIC if name != "full" or 1 < joint <= MOST_FULL_CHANNELS]
        return [
            replace(self, families=tuple(choice if f == "auto" else f for f in self.families))
            for choice in (choices if joint else choices[:1])
        ]

    def guess(self, evidence: Evidence) -> Emission:
        """A start for EM."""
        parts = [
            GUESSES[family](evidence.of_channels(span, self.symbols[span.start], self.components))
            for family, span in self._spans()
        ]
        return parts[0] if len(parts) == 1 else Product(parts)

    def blank(self) -> Emission:
        """Any emission of this form: enough to encode and check readings."""
        count = len(self.families)
        evidence = Evidence.of(np.zeros((1, count)), np.ones((1, 1)), np.ones(count))
        return self.candidates()[0].guess(evidence)

    def _spans(self) -> Iterator[tuple[str, slice]]:
        start = 0
        for family, run in itertools.groupby(self.families):
            count = len(list(run))
            for width in [1] * count if family == "categorical" else [count]:
                yield family, slice(start, start := start + width)


def parameter_count(emission: Emission) -> int:
    if isinstance(emission, Product):
        return sum(map(parameter_count, emission.parts))
    count = -emission.state_count * isinstance(emission, Categorical | GaussianMixture)  # sum to 1
    for name, array in emission.arguments().items():
        if isinstance(array, np.ndarray):
            mirrored = array.size - array.size // array.shape[-1] if name == "covariances" else 0
            count += array.size - mirrored // 2
    return count


def _for_each_channel(emission: Any, names: Sequence[str] | None, count: int) -> list[Any]:
    if isinstance(emission, Mapping):
        families = ["auto"] * count
        spelt = {name.casefold(): at for at, name in enumerate(names or ())}
        spelt |= {name: at for at, name in enumerate(names or ())}
        for name, family in emission.items():
            if (at := spelt.get(name, spelt.get(str(name).casefold()))) is None:
                raise ValueError(f"emission names {name!r}, but the channels are {names}")
            families[at] = family
        return families
    if isinstance(emission, Emission):
        raise ValueError("emission is a family's name: to start from parameters, give start=HMM(…)")
    families = list(emission) if isinstance(emission, list | tuple) else [emission] * count
    if len(families) != count:
        raise ValueError(f"emission lists {len(families)} families, but there are {count} channels")
    return families
