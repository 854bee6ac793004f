"""How well a model's states agree with known labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np

from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.learning.batch.recordings import Recordings
from streamhmm.model.hmm import HMM
from streamhmm.presentation import words
from streamhmm.presentation.frames import by_name, frame_of


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Every figure is of the readings that have a label."""

    labels: Sequence[str]
    states: Sequence[str]
    confusion: IntArray  # (labels, states): the readings with that label in that state

    @classmethod
    def of(cls, labels: Sequence[str], known: Array, states: Sequence[str], path: IntArray) -> Self:
        """`known` has each reading's position in `labels`, or NaN."""
        labelled = ~np.isnan(known)
        cells = known[labelled].astype(np.int64) * len(states) + path[labelled]
        counts = np.bincount(cells, minlength=len(labels) * len(states))
        return cls(labels, states, counts.reshape(len(labels), len(states)))

    @property
    def readings(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        """The share in the state that their label names. Case counts only between two states."""
        columns = {name.casefold(): at for at, name in enumerate(self.states)}
        exact = {name: at for at, name in enumerate(self.states)}
        named = (exact.get(label, columns.get(label.casefold())) for label in self.labels)
        right = sum(self.confusion[row, at] for row, at in enumerate(named) if at is not None)
        return int(right) / self.readings

    @property
    def commonest(self) -> str:
        return self.labels[int(self.confusion.sum(axis=1).argmax())]

    @property
    def baseline(self) -> float:
        """The accuracy of always guessing the commonest label."""
        return int(self.confusion.sum(axis=1).max()) / self.readings

    @property
    def matches(self) -> dict[str, str]:
        """The commonest label in each state that was visited."""
        columns = zip(self.states, self.confusion.T, strict=True)
        return {state: self.labels[counts.argmax()] for state, counts in columns if counts.any()}

    @property
    def matched_accuracy(self) -> float:
        """The accuracy if each state stands for its match. It is never below the baseline."""
        return int(self.confusion.max(axis=0).sum()) / self.readings

    @property
    def adjusted_rand(self) -> float:
        """1 if states and labels group the readings alike, and about 0 by chance."""
        both, down, across, every = (
            sum(n * (n - 1) // 2 for n in np.ravel(self.confusion.sum(axis)).tolist())
            for axis in ((), 1, 0, None)
        )
        most = (down + across) * every - 2 * down * across
        return 2 * (both * every - down * across) / most if most else 1.0

    @cached_property
    def adjusted_mutual_information(self) -> float:
        """On the same scale, but rare labels weigh more. It is normalised by the mean entropy."""
        down, across = self.confusion.sum(axis=1), self.confusion.sum(axis=0)
        if np.count_nonzero(self.confusion) == np.count_nonzero(down) == np.count_nonzero(across):
            return 1.0
        entropies, chance = _entropy(down) + _entropy(across), _chance_information(down, across)
        return (entropies - _entropy(self.confusion) - chance) / (entropies / 2 - chance)

    def to_frame(self, library: str | None = None) -> Any:
        """The confusion matrix for "pandas" or "polars", with a row for each label."""
        counts = by_name("state", self.states, self.confusion)
        return frame_of({"label": list(self.labels), **counts}, library, ["label"])

    def __repr__(self) -> str:
        return (
            f"<Evaluation of {words.counted(self.readings, 'reading')}: "
            f"accuracy {words.share(self.accuracy)}, matched {words.share(self.matched_accuracy)}, "
            f"always guessing {self.commonest!r} {words.share(self.baseline)}>"
        )


def evaluate(
    model: HMM, X: Any, labels: Any, *, times: Any = None, lag: int | None = None
) -> Evaluation:
    """Compare each reading's likeliest state, as from `model.smooth(X, lag)`, with its label.

    X, `labels` and `times` are as for `fit`, so they may be lists of several sequences. A reading
    whose label is None or NaN is not counted.
    """
    recordings = Recordings(X, labels, times)
    paths = [model.smooth(each, lag, times=at).argmax(axis=1) for each, at in recordings]
    known, names = recordings.known(list(map(len, paths)), None)
    if known is None or names is None:
        raise ValueError("labels is None: give one for each reading")
    return Evaluation.of(names, known, model.states, np.concatenate(paths))


def _entropy(counts: IntArray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares))


def _chance_information(down: IntArray, across: IntArray) -> float:
    """The mean mutual information of tables with these sums, whose cells are hypergeometric."""
    total, mean = int(down.sum()), 0.0
    log_factorials = np.r_[0, np.log(np.arange(1, total + 1)).cumsum()]
    sizes = (zip(*np.unique(s[s > 0], return_counts=True), strict=True) for s in (down, across))
    for (a, rows), (b, columns) in product(*sizes):
        usual = a * b / total
        reach = 12 * usual**0.5 + 40  # no cell is further from its mean, in floats
        n = np.arange(max(0, a + b - total, int(usual - reach)), min(a, b, int(usual + reach)) + 1)
        logs = -log_factorials[np.array([n, a - n, b - n, total - a - b + n])].sum(axis=0)
        weights = np.exp(logs - logs.max())
        mean += rows * columns * np.average(n * np.log(n.clip(1) / usual), weights=weights)
    return float(mean / total)
