"""Which family each channel has, and a first guess at such an emission's parameters."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.emissions.autoregressive import Autoregressive
from streamhmm.emissions.base import Emission, Symbols, mean_of
from streamhmm.emissions.bernoulli import Bernoulli
from streamhmm.emissions.categorical import Categorical
from streamhmm.emissions.gaussian import Gaussian
from streamhmm.emissions.mixture import GaussianMixture
from streamhmm.emissions.poisson import Poisson
from streamhmm.emissions.product import Product
from streamhmm.emissions.student import StudentT
from streamhmm.kernels.runtime.layout import Array
from streamhmm.learning.batch.symbols import holds_text, symbols_in

AUTOMATIC = ("gaussian", "full", "student")  # what "auto" may become, the plainest first
CONTINUOUS = (*AUTOMATIC, "mixture", "autoregressive")
NAMES = ("auto", *CONTINUOUS, "poisson", "bernoulli", "categorical")
MOST_FULL_CHANNELS = 32  # "auto" tries no larger covariance: it costs their square a reading
BLUR = 0.05  # of a first guess at probabilities, since EM is slow to leave one near zero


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

    def guess(self, values: Array, weights: Array, least_variances: Array) -> Emission:
        """A start for EM, where (T, K) `weights` say which readings each state has."""
        parts = [
            self._guess_part(family, span, values[:, span], weights, least_variances[span])
            for family, span in self._spans()
        ]
        return parts[0] if len(parts) == 1 else Product(parts)

    def blank(self) -> Emission:
        """Any emission of this form: enough to encode and check readings."""
        count = len(self.families)
        return self.candidates()[0].guess(np.zeros((1, count)), np.ones((1, 1)), np.ones(count))

    def _spans(self) -> Iterator[tuple[str, slice]]:
        start = 0
        for family, run in itertools.groupby(self.families):
            count = len(list(run))
            for width in [1] * count if family == "categorical" else [count]:
                yield family, slice(start, start := start + width)

    def _guess_part(
        self, family: str, span: slice, values: Array, weights: Array, least: Array
    ) -> Emission:
        if family == "categorical":
            return _guess_categorical(values[:, 0], weights, self.symbols[span.start])
        means, variances = moments(values, weights)
        variances = np.maximum(variances, least)
        match family:
            case "full":
                return Gaussian(means, covariances=variances[:, None] * np.eye(len(least)))
            case "student":
                return StudentT(means, np.sqrt(np.maximum(variances / 2, least)), 4.0)
            case "autoregressive":
                return Autoregressive(means, variances, 0.0)
            case "mixture":
                return _guess_mixture(values, weights, means, variances, self.components)
            case "poisson":
                return Poisson(np.maximum(means, BLUR))
            case "bernoulli":
                return Bernoulli(np.clip(means, BLUR, 1 - BLUR))
        return Gaussian(means, variances)


def moments(values: Array, weights: Array) -> tuple[Array, Array]:
    """(K, D) means and variances. A state with no values in a channel gets those of them all."""
    present = np.isfinite(values)
    origin = np.nan_to_num(values[present.argmax(axis=0), np.arange(values.shape[1])])
    centred = np.where(present, values - origin, 0.0)
    weights = np.column_stack([weights, np.ones(len(values))]).T
    counts = weights @ present
    sums = [weights @ power for power in (centred, centred**2)]
    means, squares = (
        mean_of(at[:-1], counts[:-1], mean_of(at[-1], counts[-1], 0.0)) for at in sums
    )
    return origin + means, np.maximum(squares - means**2, 0.0)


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


def _guess_categorical(positions: Array, weights: Array, symbols: Symbols) -> Categorical:
    present = np.isfinite(positions)
    seen = positions[present].astype(np.int64)
    counts = np.array([np.bincount(seen, own, len(symbols)) for own in weights[present].T], float)
    overall = (counts.sum(axis=0) + 1) / (counts.sum() + len(symbols))
    shares = mean_of(counts, counts.sum(axis=1, keepdims=True), overall)
    return Categorical((1 - BLUR) * shares + BLUR * overall, symbols)


def _guess_mixture(
    values: Array, weights: Array, means: Array, variances: Array, components: int
) -> GaussianMixture:
    """Each state's components lie along the direction in which its readings vary most."""
    centres = []
    for own, mean, deviation in zip(weights.T, means, np.sqrt(variances), strict=True):
        scaled = np.nan_to_num((values - mean) / deviation)
        spreads, axes = np.linalg.eigh((scaled.T * own) @ scaled / max(own.sum(), 1.0))
        reach = axes[:, -1] * np.sqrt(spreads[-1]) * deviation
        centres.append(mean + np.linspace(-1, 1, components)[:, None] * reach)
    shares = np.full((len(means), components), 1 / components)
    return GaussianMixture(shares, centres, np.repeat(variances[:, None] / 4, components, axis=1))
