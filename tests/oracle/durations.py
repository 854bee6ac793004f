"""Explicit-duration recursions over (state, length so far), in log space.

They know a stay only by the table of its lengths, and import nothing from the package.
"""

import itertools

import numpy as np

from tests.oracle.densities import log_densities
from tests.oracle.trellis import log, log_sum, spelt_out, steps_of

TAIL = 20_000  # steps, past those that the readings span: any test's stays have ended by then


class Durations:
    """Arrays are (step, state, steps since the stay began). Gaps are spelt out.

    The first stay is met at a random moment: it has d steps left with P(length >= d) / mean.
    """

    def __init__(self, model, X, times=None):
        X = np.array(X, float).reshape(len(X), -1)
        X, self.read = spelt_out(X, steps_of(times, model.interval, len(X)))
        last = np.vstack([np.full(X.shape[1], np.nan), X[:-1]])
        self.scores, self.size = np.array(log_densities(model.emission, X, last)), len(X)
        own = np.diag(model.transitions)
        others = model.transitions - np.diag(own)
        self.jumps = log(others / others.sum(axis=1, keepdims=True))
        lengths = model.stays.distribution(self.size + TAIL)
        geometric = (1 - own[:, None]) * own[:, None] ** np.arange(lengths.shape[1])
        self.exactly = log(np.where(np.isnan(lengths), geometric, lengths))
        self.at_least = tails(self.exactly)
        self.first_exactly = self.at_least - log_sum(self.at_least)[:, None]
        self.first_at_least = tails(self.first_exactly)
        self.start = log(model.initial)
        self.alpha = self._forwards(log_sum)
        joint = log_sum(self.alpha + [self._open(t) for t in range(self.size)])
        self.log_alpha, self.log_likelihood = joint[self.read], log_sum(joint[-1])
        self.filtered = np.exp(joint - log_sum(joint)[:, None])[self.read]

    def _by_age(self, later, first, t):
        table = later[:, : self.size].copy()
        table[:, t] = first[:, t]
        return table

    def _open(self, t):
        return self._by_age(self.at_least, self.first_at_least, t)

    def _ending(self, t):
        return self._by_age(self.exactly, self.first_exactly, t)

    def _forwards(self, total):
        """All but the present stay's own length."""
        rows = np.full((self.size, len(self.start), self.size), -np.inf)
        rows[0, :, 0] = self.start + self.scores[0]
        for t in range(1, self.size):
            ended = total(rows[t - 1] + self._ending(t - 1), axis=1)
            rows[t, :, 0] = total(ended[:, None] + self.jumps, axis=0)
            rows[t, :, 1:] = rows[t - 1, :, :-1]
            rows[t] += self.scores[t][:, None]
        return rows

    def _backwards(self, last, first=0):
        rows = np.full_like(self.alpha, -np.inf)
        rows[last] = self._open(last)
        for t in range(last - 1, first - 1, -1):
            ahead = rows[t + 1] + self.scores[t + 1][:, None]
            rows[t] = self._ending(t) + log_sum(self.jumps + ahead[:, 0])[:, None]
            rows[t, :, :-1] = np.logaddexp(rows[t, :, :-1], ahead[:, 1:])
        return rows

    def smoothed(self, lag=None):
        if lag is None:
            joint = log_sum(self.alpha + self._backwards(self.size - 1))[self.read]
        else:
            lasts = self.read[np.minimum(np.arange(len(self.read)) + lag, len(self.read) - 1)]
            pairs = zip(self.read, lasts, strict=True)
            joint = np.array([log_sum(self.alpha[t] + self._backwards(u, t)[t]) for t, u in pairs])
        return np.exp(joint - log_sum(joint)[:, None])

    def changes(self):
        """(K, K): the expected moves from one state to another."""
        beta = self._backwards(self.size - 1)
        ended = log_sum(self.alpha + [self._ending(t) for t in range(self.size)])[:-1]
        begun = (beta[:, :, 0] + self.scores)[1:]
        return np.exp(ended[:, :, None] + self.jumps + begun[:, None] - self.log_likelihood).sum(0)

    def remaining(self):
        """The mean steps after the last reading until its state is left."""
        beyond = self._by_age(tails(self.at_least), tails(self.first_at_least), self.size - 1)
        return np.exp(self.alpha[-1] + beyond - self.log_likelihood).sum()

    def best_score(self):
        return (self._forwards(np.max)[-1] + self._open(self.size - 1)).max()

    def path_score(self, path):
        """log p(a state for every step, the readings)."""
        stays = [(state, len(list(run))) for state, run in itertools.groupby(path)]
        total = self.start[path[0]] + self.scores[np.arange(self.size), path].sum()
        for number, (state, length) in enumerate(stays):
            ends = number < len(stays) - 1
            tables = [[self.first_at_least, self.first_exactly], [self.at_least, self.exactly]]
            total += tables[number > 0][ends][state, length - 1]
            total += self.jumps[state, stays[number + 1][0]] if ends else 0.0
        return total


def tails(logs):
    return np.logaddexp.accumulate(logs[:, ::-1], axis=1)[:, ::-1]
