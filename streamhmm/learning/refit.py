"""A sensor's next model, in which the states that it already had keep their names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.emissions.student import StudentT
from streamhmm.kernels.layout import Array
from streamhmm.learning.fit import fit
from streamhmm.learning.memory import Stretch, values_of
from streamhmm.model.hmm import HMM

# Heavy tails, because a state is fitted before its surges and its full range have been seen.
FAMILY = "student"
FAR = 2.5  # standard deviations


@dataclass(frozen=True)
class Refit:
    """All that a fit depends on, so that it gives the same model in any thread, at any time."""

    model: HMM  # the one in force
    stretches: Sequence[Stretch]  # in order
    most_states: int | None
    may_regroup: bool  # two states may become one, to make room for a more distinct one

    def saved(self) -> dict[str, Any]:
        return vars(self) | {"model": self.model.to_bytes()}

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> Refit:
        stretches = [Stretch(*stretch) for stretch in saved["stretches"]]
        return cls(**saved | {"model": HMM.from_bytes(saved["model"]), "stretches": stretches})

    def run(self) -> HMM:
        """The model in force, if the readings are beyond fitting."""
        try:
            return self._fitted().replace(every=self.model.every)
        except ValueError:
            return self.model

    def _fitted(self) -> HMM:
        if not self.model.anchored:  # a blank
            return self._afresh()
        if len(self.model.states) != self.most_states or self.may_regroup:
            found = self._afresh()
            names = self._inherited_names(found)
            regrouped = self.may_regroup and len(names) == self.most_states
            if regrouped or set(self.model.states) <= set(names):
                unused = (str(n) for n in range(len(names)) if str(n) not in names)
                return found.replace(states=[name or next(unused) for name in names])
        values, times = self._sequences()
        return fit(values, times=times, start=self.model)

    def _afresh(self) -> HMM:
        values, times = self._sequences()

        def with_count(count: int | None) -> HMM:
            return fit(values, count, times=times, emission=FAMILY, channels=self.model.channels)

        most = self.most_states
        if len(self.model.states) == most:
            return with_count(most)
        chosen = with_count(None)
        return with_count(most) if most and len(chosen.states) > most else chosen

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
    family = model.emission
    assert isinstance(family, StudentT)
    return family.means, family.scales * np.sqrt(family.dof / (family.dof - 2))


def far_from_all(model: HMM, values: Array) -> NDArray[np.bool_]:
    """Which readings are far from each state in some channel."""
    means, deviations = moments_of(model)
    return np.asarray((abs(values[:, None] - means) > FAR * deviations).any(axis=2).all(axis=1))
