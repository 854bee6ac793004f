"""Different families over different channels of one reading."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from streamhmm.emissions.base import Emission, Refusal, Site, Symbols
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import Floats, Struct, call, routine
from streamhmm.kernels.runtime.layout import Array, Fields, IntArray, within
from streamhmm.kernels.scores.part import Part, Rules
from streamhmm.kernels.scores.refitting import Prior


class Product(Emission):
    """Each of `parts` takes the next channels in turn; given the state they are independent."""

    family = "product"
    parts: tuple[Emission, ...]

    def __init__(self, parts: Iterable[Emission]) -> None:
        listed = () if isinstance(parts, Emission) else tuple(parts)
        if not listed or not all(isinstance(part, Emission) for part in listed):
            raise ValueError("a Product takes a list of emissions, such as [Gaussian(...), ...]")
        counts = [part.state_count for part in listed]
        if len(set(counts)) > 1:
            raise ValueError(f"the parts of a Product differ in their numbers of states: {counts}")
        channels = sum(part.channel_count for part in listed)
        self._hold(parts=listed, state_count=counts[0], channel_count=channels)

    def _spans(self) -> Iterator[tuple[int, Emission, slice]]:
        ends = itertools.accumulate(part.channel_count for part in self.parts)
        for number, (part, end) in enumerate(zip(self.parts, ends, strict=True)):
            yield number, part, slice(end - part.channel_count, end)

    def arguments(self) -> dict[str, Any]:
        return {"parts": self.parts}

    def of_states(self, states: IntArray) -> Self:
        return type(self)(part.of_states(states) for part in self.parts)

    @property
    def channel_symbols(self) -> Sequence[Symbols | None]:
        return [symbols for part in self.parts for symbols in part.channel_symbols]

    @property
    def takes_any_number(self) -> bool:
        return all(part.takes_any_number for part in self.parts)

    def refusals(self, values: Array) -> Iterator[Refusal]:
        for _, part, span in self._spans():
            for wrong, reason in part.refusals(values[:, span]):
                among_all = np.zeros(values.shape, bool)
                among_all[:, span] = wrong
                yield among_all, reason

    def bind(self, site: Site) -> Part:
        factor = None
        for number, part, span in reversed(list(self._spans())):
            inner = part.bind(site.inner(str(number), self.state_count, span.start))
            factor = Factor(part=inner, following=factor)
        product = Factors(prepare=prepare_product, score=score_product, first=factor)
        site.place(product, self, tally_product, adapt_product, refit_product)
        return product

    def draw(self, states: IntArray, rng: np.random.Generator) -> Array:
        return np.hstack([part.draw(states, rng) for part in self.parts])

    def learned(self, parameters: Fields) -> Self:
        return type(self)(
            part.learned(within(parameters, f"{number}/")) for number, part, _ in self._spans()
        )


class Factor(Struct):
    part: Part
    following: Factor


class Factors(Part):
    first: Factor


@routine
def prepare_product(product: Factors, parameters: Floats) -> None:
    factor = product.first
    while factor:
        call(factor.part.prepare, factor.part, parameters)
        factor = factor.following


@routine
def score_product(product: Factors, block: Block, scores: Floats) -> None:
    factor = product.first
    while factor:
        call(factor.part.score, factor.part, block, scores)
        factor = factor.following


@routine
def tally_product(product: Factors, block: Block, weights: Floats) -> None:
    factor = product.first
    while factor:
        call(factor.part.tally, factor.part, block, weights)
        factor = factor.following


@routine
def adapt_product(product: Factors, parameters: Floats, statistics: Floats, rules: Rules) -> None:
    factor = product.first
    while factor:
        call(factor.part.adapt, factor.part, parameters, statistics, rules)
        factor = factor.following


@routine
def refit_product(product: Factors, parameters: Floats, statistics: Floats, prior: Prior) -> None:
    factor = product.first
    while factor:
        call(factor.part.refit, factor.part, parameters, statistics, prior)
        factor = factor.following
