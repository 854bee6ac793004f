"""What every emission family provides."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NoReturn, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamhmm.kernels.runtime.language import Routine
from streamhmm.kernels.runtime.layout import Array, Fields, IntArray, Layout, buffer, padded
from streamhmm.kernels.scores.following import Moments, Shares
from streamhmm.kernels.scores.part import REACH, SUMMARY_PLANES, Part
from streamhmm.kernels.scores.refitting import UNSEEN

Symbols: TypeAlias = tuple[str, ...] | tuple[int, ...]


Refusal: TypeAlias = tuple[NDArray[np.bool_], str]  # (T, D) which values, and what they are


class Immutable:
    def _hold(self, **attributes: object) -> None:
        vars(self).update(attributes)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} is immutable: make a new one")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)


@dataclasses.dataclass(frozen=True)
class Restraints:
    """What keeps a batch M-step away from zeros."""

    least_variances: Array  # (D,)
    pseudocount: float  # added to the count of everything that is possible


class Emission(Immutable, ABC):
    """The distribution of a reading in each state.

    Readings reach a family as floats, (T, D), with a symbol as its position and NaN for missing.
    """

    family: ClassVar[str]  # its name in a model file
    state_count: int
    channel_count: int

    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """The keywords that make it again."""

    @abstractmethod
    def bind(self, site: Site) -> Part:
        """Lay out its parameters and statistics, and name its kernels."""

    @abstractmethod
    def draw(self, states: IntArray, rng: np.random.Generator) -> Array:
        """A reading for each step of a path."""

    @abstractmethod
    def learned(self, parameters: Fields) -> Self:
        """The one that a row of parameters now holds."""

    def of_states(self, states: IntArray) -> Self:
        """The same with its states picked, repeated or reordered."""
        arguments = self.arguments()
        picked = {name: at[states] for name, at in arguments.items() if isinstance(at, np.ndarray)}
        return type(self)(**arguments | picked)

    @property
    def channel_symbols(self) -> Sequence[Symbols | None]:
        """For each channel its symbols, or None if it holds numbers."""
        return [None] * self.channel_count

    @property
    def takes_any_number(self) -> bool:
        return type(self).refusals is Emission.refusals

    def refusals(self, values: Array) -> Iterator[Refusal]:
        """The values that are no readings of this family, for each reason that it has."""
        return iter(())

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return False
        mine, theirs = self.arguments(), other.arguments()
        return mine.keys() == theirs.keys() and all(
            np.array_equal(mine[name], theirs[name]) for name in mine
        )

    def __hash__(self) -> int:
        return hash((self.family, self.state_count, self.channel_count))

    def __repr__(self) -> str:
        with np.printoptions(precision=4, threshold=64, linewidth=10_000):
            shown = [f"{name}={value!r}" for name, value in self.arguments().items()]
        return f"{type(self).__name__}({' '.join(', '.join(shown).split())})"


@dataclasses.dataclass(frozen=True)
class Site:
    """Where one family's arrays go. Each has the states as its last axis."""

    parameters: Layout
    statistics: Layout
    tallies: bool
    start_weight: float | None  # the readings that the starting values weigh as, if learning
    prefix: str = "emission/"
    column: int = 0
    summary: int = 0
    summary_plane: int = 0

    def with_summary(self, states: int, channels: int) -> Site:
        start = np.zeros((SUMMARY_PLANES, channels, states))
        start[:REACH], start[REACH] = np.nan, np.inf
        name = self.prefix + "summary"
        summary = self.parameters.reserve(name, *start.shape, start=start, derived=True)
        return dataclasses.replace(self, summary=summary, summary_plane=channels * padded(states))

    def inner(self, name: str, states: int = 0, skip: int = 0) -> Site:
        """For a family inside another, `skip` channels further on."""
        return dataclasses.replace(
            self,
            prefix=f"{self.prefix}{name}/",
            column=self.column + skip,
            summary=self.summary + skip * padded(states),
        )

    def parameter(self, name: str, start: Array, padding: float = 0.0) -> int:
        return self.parameters.add(self.prefix + name, start, padding)

    def derived(self, name: str, *shape: int, start: Array | float = 0.0) -> int:
        return self.parameters.reserve(self.prefix + name, *shape, start=start, derived=True)

    def statistic(self, name: str, *shape: int) -> int:
        return self.statistics.reserve(self.prefix + name, *shape)

    def place(
        self, part: Part, emission: Emission, tally: Routine, adapt: Routine, refit: Routine
    ) -> None:
        """Fill in the fields that every part has. The learning kernels compile only when used."""
        part.set(
            states=emission.state_count,
            width=padded(emission.state_count),
            channels=emission.channel_count,
            column=self.column,
            summary=self.summary,
            summary_plane=self.summary_plane,
        )
        if self.tallies:
            part.set(tally=tally)
        if self.start_weight is not None:
            part.set(adapt=adapt)
        elif self.tallies:
            part.set(refit=refit)

    def followed(self, name: str, start: Array, padding: float = 0.0) -> dict[str, int]:
        """A parameter with, if learning, its recent and anchor values."""
        names = [name] if self.start_weight is None else [name, f"recent_{name}", f"anchor_{name}"]
        return {each: self.parameter(each, start, padding) for each in names}

    def moments(self, part: Moments, means: Array, variances: Array) -> None:
        """Lay out the fields of `Moments`, from (K, D) arrays."""
        shape = means.T.shape
        part.set(**self.followed("means", means.T), **self.followed("variances", variances.T, 1.0))
        part.set(**{name: self.statistic(name, *shape) for name in ("counts", "sums", "squares")})
        if self.start_weight is not None:
            weights = self.parameter("weights", np.full(shape, self.start_weight))
            part.set(weights=weights, gains=buffer(shape[0]))

    def shares(self, part: Shares, shares: Array) -> None:
        """Lay out the fields of `Shares`, from a (groups, choices, K) array."""
        groups, choices, states = shares.shape
        part.set(choices=choices, counts=self.statistic("counts", *shares.shape))
        part.set(**self.followed("shares", shares))
        if self.start_weight is not None:
            weights = np.full((groups, states), self.start_weight)
            part.set(weights=self.parameter("weights", weights))


def mean_of(total: Array, count: Array, otherwise: Array | float) -> Array:
    """total / count, where there is a count."""
    return np.where(count > UNSEEN, total / np.maximum(count, UNSEEN), otherwise)


def shares_of(counts: Array, present: Array, restraints: Restraints) -> Array:
    """Rows of probabilities from rows of counts. What was impossible stays so."""
    counts = np.where(present > 0, counts + restraints.pseudocount, 0.0)
    return mean_of(counts, counts.sum(axis=-1, keepdims=True), present)
