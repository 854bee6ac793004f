"""The textbook recursions in log space, plain and slow. It imports nothing from the package."""

import itertools
import math

import numpy as np

from tests.oracle.densities import log_densities


def log(probabilities):
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def log_sum(logs, axis=-1):
    return np.logaddexp.reduce(logs, axis=axis)


def normalised(logs):
    lowered = logs - logs.max(axis=-1, keepdims=True)
    return lowered - log_sum(lowered)[..., None]


def log_power(logs, n):
    if n == 1:
        return logs
    half = log_power(logs, n // 2)
    square = log_sum(half[:, :, None] + half, axis=1)
    return normalised(log_sum(square[:, :, None] + logs, axis=1) if n % 2 else square)


def steps_of(times, interval, size):
    """The steps to each reading. The first has none before it; it is given 1."""
    if times is None or interval is None:
        return [1] * size
    elapsed = np.diff(times, prepend=math.nan)
    return [1 if math.isnan(seconds) else max(1, round(seconds / interval)) for seconds in elapsed]


def spelt_out(X, steps):
    """The readings with n - 1 missing ones in each gap, and where the given ones now are."""
    positions = np.cumsum(steps) - 1
    filled = np.full((positions[-1] + 1, X.shape[1]), np.nan)
    filled[positions] = X
    return filled, positions


class Trellis:
    """Filters (T, D) readings under one model, or under a list of the one in force at each."""

    def __init__(self, models, X, times=None):
        X = np.array(X, float).reshape(len(X), -1)
        models = models if isinstance(models, list) else [models] * len(X)
        self.steps = steps_of(times, models[0].interval, len(X))
        last = np.vstack([np.full(X.shape[1], np.nan), X[:-1]])
        last[np.array(self.steps) > 1] = np.nan
        scores, moves = [], []
        for _, run in itertools.groupby(range(len(X)), lambda t: id(models[t])):
            rows = list(run)
            model = models[rows[0]]
            scores.extend(log_densities(model.emission, X[rows], last[rows]))
            powers = {
                n: log_power(log(model.transitions), n) for n in {self.steps[t] for t in rows}
            }
            moves.extend(powers[self.steps[t]] for t in rows)
        self.start, self.moves, self.scores = (
            log(models[0].initial),
            np.array(moves),
            np.array(scores),
        )
        with np.errstate(over="ignore"):
            self._filter()

    def _filter(self):
        """`evidence` is the scores less the best reachable one, lest a wild one swamp the prior."""
        self.log_filtered, self.evidence = np.empty((2, *self.scores.shape))
        self.surprise = np.zeros(len(self.scores))
        for t, scores in enumerate(self.scores):
            prior = log_sum(self.log_filtered[t - 1] + self.moves[t].T) if t else self.start
            if not (np.isfinite(prior) & np.isfinite(scores)).any():
                scores[:], self.surprise[t] = 0.0, np.inf  # it counts as missing
            reachable = np.where(np.isfinite(prior), scores, -np.inf)
            self.evidence[t] = reachable - reachable.max()
            self.surprise[t] -= reachable.max() + log_sum(prior + self.evidence[t])
            self.log_filtered[t] = normalised(prior + self.evidence[t])
        self.filtered, self.log_likelihood = np.exp(self.log_filtered), -self.surprise.sum()

    def log_alpha(self):
        rows = [self.start + self.scores[0]]
        for move, scores in zip(self.moves[1:], self.scores[1:], strict=True):
            rows.append(log_sum(rows[-1] + move.T) + scores)
        return np.array(rows)

    def log_beta(self):
        rows = [np.zeros(len(self.start))]
        for move, scores in zip(self.moves[:0:-1], self.scores[:0:-1], strict=True):
            rows.append(log_sum(move + (scores + rows[-1])))
        return np.array(rows[::-1])

    def _scaled_beta(self, lag=None):
        """Row t is log p(the next `lag` readings, or all the rest | state t), less a constant."""
        beta = np.zeros_like(self.scores)
        if lag is None:
            for t in range(len(beta) - 1, 0, -1):
                beta[t - 1] = normalised(log_sum(self.moves[t] + (self.evidence[t] + beta[t])))
        for _ in range(min(lag or 0, len(beta))):
            beta[:-1] = normalised(log_sum(self.moves[1:] + (self.evidence + beta)[1:, None]))
        return beta

    def smoothed(self, lag=None):
        return np.exp(normalised(self.log_filtered + self._scaled_beta(lag)))

    def pairs(self):
        """(T - 1, K, K): P(states t and t + 1 | all the readings)."""
        after = (self.evidence + self._scaled_beta())[1:, None]
        joint = self.log_filtered[:-1, :, None] + self.moves[1:] + after
        return np.exp(normalised(joint.reshape(len(joint), -1))).reshape(joint.shape)

    def path_score(self, path):
        """log p(the path, its readings), less a constant."""
        path, t = np.asarray(path), np.arange(len(path))
        moves = self.moves[t[1:], path[:-1], path[1:]]
        return math.fsum([self.start[path[0]], *moves, *self.evidence[t, path]])

    def viterbi(self, size=None):
        """The likeliest path through the first `size` readings, or all."""
        best, pointers = self.start + self.evidence[0], []
        for move, evidence in zip(self.moves[1:size], self.evidence[1:size], strict=True):
            arrivals = (best - best.max())[:, None] + move
            best = arrivals.max(axis=0) + evidence
            pointers.append(arrivals.argmax(axis=0))
        path = [best.argmax()]
        for sources in reversed(pointers):
            path.append(sources[path[-1]])
        return np.array(path[::-1])

    def pruned(self, beam):
        """The filter that drops states below `beam` times the best, and what it drops."""
        rows, dropped = [], []
        for move, scores in zip(self.moves, self.scores, strict=True):
            prior = log_sum(rows[-1] + move.T) if rows else self.start
            row = normalised(prior + scores if np.isfinite(prior + scores).any() else prior)
            kept = row >= row.max() + math.log(beam)
            dropped.append(np.exp(row[~kept]).sum())
            rows.append(normalised(np.where(kept, row, -np.inf)))
        return np.exp(rows), np.array(dropped)
