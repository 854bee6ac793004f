"""A sensor's next model, in which the states that it already had keep their names."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.emissions.student import StudentT
from streamhmm.kernels.runtime.layout import Array
from streamhmm.learning.batch.fit import SLOWEST_FOR_WINDOWS, fit, with_fair_tails
from streamhmm.learning.discovery.memory import Stretch, values_of
from streamhmm.learning.windows.search import is_promising
from streamhmm.model.hmm import HMM

# Heavy tails, because a state is fitted before its surges and its full range have been seen.
FAMILY = "student"
ITERATIONS = 12  # readings wait, and after a search little but the tails still moves
FAR = 2.5  # standard deviations


@dataclass(frozen=True)
class Refit:
    """All that a fit depends on, so that it gives the same model in any thread, at any time."""

    model: HMM  # the one in force
    stretches: Sequence[Stretch]  # in order
    most_states: int
    may_regroup: bool  # two states may become one, to make room for a more distinct one

    def saved(self) -> dict[str, Any]:
        return vars(self) | {"model": self.model.to_bytes()}

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> Refit:
        stretches = [Stretch(*stretch) for stretch in saved["stretches"]]
        return replace(cls(**saved), model=HMM.from_bytes(saved["model"]), stretches=stretches)

    def run(self) -> HMM:
        """The model in force, if the readings are beyond fitting."""
        values, times = self._sequences()
        fit_these = partial(
            fit, values, times=times, channels=self.model.channels, max_iterations=ITERATIONS
        )
        try:
            with np.errstate(all="ignore"):
                if windowed := self._windowed(fit_these):
                    return windowed.replace(every=self.model.every)
                best = self._best(partial(fit_these, draft=True))
                # Any state's surges may be yet to come, so none may win them by its tails alone.
                widest = _family(best).scales.max(axis=0) ** 2
                best = best.replace(emission=with_fair_tails(best.emission, widest))
                found = fit_these(start=best, max_iterations=1)  # calibrates the alarm
        except ValueError:
            return self.model
        return found.replace(every=self.model.every)

    def _windowed(self, fit_these: Callable[..., HMM]) -> HMM | None:
        """None if the states are levels. A sensor that has a window keeps one."""
        own = self.model if self.model.window else None
        is_quick = (self.model.interval or 0.0) <= SLOWEST_FOR_WINDOWS
        if not (own or (is_quick and is_promising(values_of(self.stretches)))):
            return None
        found = fit_these(most_states=self.most_states)
        if not found.window:
            return own
        return self._named(found, self._inherited_names(found)) if own else found

    def _named(self, found: HMM, names: list[str]) -> HMM:
        unused = (str(number) for number in range(self.most_states) if str(number) not in names)
        return found.replace(states=[name or next(unused) for name in names])

    def _best(self, fit_these: Callable[..., HMM]) -> HMM:
        most, room = self.most_states, self.most_states - len(self.model.states)
        if self.model.anchored and not (room or self.may_regroup):
            return fit_these(start=self.model)
        found = fit_these(None if room else most, emission=FAMILY, most_states=most)
        if not self.model.anchored:  # a blank has no names to hand on
            return found
        names = self._inherited_names(found)
        if set(self.model.states) <= set(names) or (self.may_regroup and len(names) == most):
            return self._named(found, names)
        # The search has lost a state, so only what it adds is taken from it.
        added = [at for at, name in enumerate(names) if not name][:room]
        return fit_these(start=_extended(self.model, found, added) if added else self.model)

    def _inherited_names(self, found: HMM) -> list[str]:
        """Each name goes to the state that took most of its readings; "" where there is none."""
        values = values_of(self.stretches)
        values = values[~far_from_all(self.model, values)]
        shared = self.model.smooth(values).T @ found.smooth(values)
        shared[2 * shared < np.minimum.outer(shared.sum(axis=1), shared.sum(axis=0))] = 0.0
        names = [""] * len(found.states)
        while shared.max() >= 0.5:
            old, new = np.unravel_index(shared.argmax(), shared.shape)
            names[new] = self.model.states[old]
            shared[old] = shared[:, new] = 0.0
        return names

    def _sequences(self) -> tuple[list[Array], list[Array]]:
        """The values and the times, cut wherever readings have been left out."""
        indexes = np.concatenate([s.start + np.arange(len(s.times)) for s in self.stretches])
        times = np.concatenate([stretch.times for stretch in self.stretches])
        values = values_of(self.stretches)
        silent = np.isnan(values).all(axis=0)  # `fit` needs a value in every channel
        values[0, silent] = moments_of(self.model)[0][0, silent]
        cuts = np.flatnonzero(np.diff(indexes) > 1) + 1
        return np.split(values, cuts), np.split(times, cuts)


def blank_model(channels: Sequence[str], every: float | None) -> HMM:
    """What stands for a sensor until a fit has succeeded."""
    shape = (1, len(channels))
    emission = StudentT(np.zeros(shape), np.ones(shape))
    return HMM([1.0], [[1.0]], emission, channels=channels, every=every)


def moments_of(model: HMM) -> tuple[Array, Array]:
    """(K, D) means and standard deviations."""
    if model.portraits:
        return model.portraits.levels, model.portraits.spreads
    family = _family(model)
    return family.means, family.scales * np.sqrt(family.dof / (family.dof - 2))


def far_from_all(model: HMM, values: Array) -> NDArray[np.bool_]:
    """Which readings are far from each state in some channel."""
    means, deviations = moments_of(model)
    outside = abs(values[:, None] - means) > FAR * deviations
    return np.asarray(np.all(outside.any(axis=2), axis=1))


def _extended(model: HMM, other: HMM, added: list[int]) -> HMM:
    """A start for EM: the model's states, and some of another's."""
    own, new = _family(model).arguments(), _family(other).arguments()
    emission = StudentT(**{name: np.vstack([own[name], new[name][added]]) for name in own})
    count = emission.state_count
    names = [*model.states, *map(str, range(len(model.states), count))]
    shares = np.full(count, 1 / count)
    return HMM(shares, 0.9 * np.eye(count) + 0.1 * shares, emission, states=names)


def _family(model: HMM) -> StudentT:
    assert isinstance(model.emission, StudentT)
    return model.emission
