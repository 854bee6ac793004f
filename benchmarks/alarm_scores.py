"""The recordings that judge the alarm, each by its own protocol.

Of each data set, every other series in order of name is in the choosing half, from the first.
"""

import dataclasses
import functools
from pathlib import Path

import numpy as np

from streamhmm import HMM, Autoregressive, OnlineEM, Stream, fit
from streamhmm.learning.batch import scales
from streamhmm.learning.calibration import calibrate
from streamhmm.model.inference import Series

CHOOSING, CHECKING, BOTH = slice(0, None, 2), slice(1, None, 2), slice(None)
DAY, PLUG_STEP = 8640, 10
SKAB_TRAINING, SKAB_CHANNELS = 400, 8
HEALTHY_TRAININGS = (300, 350, 400, 450, 500, 550, 600, 700, 800)
STEADY = 2000  # readings before a slide


@dataclasses.dataclass
class Recording:
    values: np.ndarray
    training: int
    labels: np.ndarray | None = None
    every: float | None = None

    @functools.cached_property
    def model(self):
        times = self.every and self.every * np.arange(self.training)
        return fit(self.values[: self.training], times=times).replace(every=self.every)

    def recalibrate(self):
        """For a change of the tuning, at far less cost than a new fit."""
        values = self.values[: self.training].copy()
        for column in values.T:
            column[scales.wild(column)] = np.nan  # as `fit` does
        self.model = self.model.replace(calibration=calibrate(self.model, Series(values, None)))

    def judged(self, learns=True, from_first=False):
        """The alarm and the notices after the training, wherever the stream starts."""
        start = 0 if from_first else self.training
        stream = Stream(self.model, learn=OnlineEM() if learns else None)
        estimates = stream.update_many(self.values[start:])
        return estimates.alarm[self.training - start :], estimates.notice[self.training - start :]


def starts(alarm):
    return np.diff(alarm, prepend=False) & alarm


def _columns(path, columns, delimiter=","):
    return np.loadtxt(path, delimiter=delimiter, skiprows=1, usecols=columns, ndmin=2)


@functools.cache
def nab(data: Path):
    """The labels are each row's window, and whether ARTime detected something there."""
    tables = [_columns(path, (1, 2, 3)) for path in sorted(data.glob("nab/*.gz"))]
    return [Recording(t[:, :1], int(min(0.15 * len(t), 750)), t[:, 1:].astype(int)) for t in tables]


@functools.cache
def plugs(data: Path):
    paths = sorted(data.glob("plugs/*.gz"))
    return [Recording(_columns(path, 1), 3 * DAY, every=PLUG_STEP) for path in paths]


@functools.cache
def skab(data: Path):
    tables = [_columns(path, range(1, 10), ";") for path in sorted(data.glob("skab/*/[0-9]*.csv"))]
    return [Recording(t[:, :-1], SKAB_TRAINING, t[SKAB_TRAINING:, -1] > 0) for t in tables]


@functools.cache
def healthy(data: Path):
    """One run, so its halves are only lengths of training."""
    run = _columns(data / "skab/anomaly-free/anomaly-free.csv", range(1, 1 + SKAB_CHANNELS), ";")
    return [Recording(run, training) for training in HEALTHY_TRAININGS]


@functools.cache
def slides(data=None):
    """A slow, noisy temperature that ends three quarters of its range below its lowest."""
    recordings = []
    for seed in range(20):
        persistence, training = (0.99, 0.97)[seed // 2 % 2], (2000, 2000, 400, 750, 2000)[seed % 5]
        slow = HMM([1], [[1]], Autoregressive([70], [1 - persistence**2], [persistence]))
        values = slow.sample(STEADY + 600, rng=seed)[1]
        values += np.random.default_rng([1, seed]).normal(0, 0.3, values.shape)
        steady, duration = values[:STEADY], (30, 100, 300, 500)[seed // 5]
        depth = steady.mean() - steady.min() + 0.75 * np.ptp(steady)
        values[STEADY:, 0] -= depth * np.minimum(np.arange(600) / duration, 1)
        recordings.append(Recording(values, training))
    return recordings


def nab_score(recordings, detect):
    """NAB's standard profile: 100 for catching every window at its start, 0 for saying nothing."""

    def reward(position):
        """By the position past a window's end, in lengths of it."""
        return 2 / (1 + np.exp(5 * position)) - 1 if position <= 3 else -1.0

    total = count = 0
    for recording in recordings:
        window, rows = (
            recording.labels[:, 0],
            recording.training + np.flatnonzero(detect(recording)),
        )
        spans = [np.flatnonzero(window == n + 1)[[0, -1]] for n in range(window.max())]
        for number, (first, last) in enumerate(spans, 1):
            if len(hits := rows[window[rows] == number]):
                total += 1 + reward((hits[0] - last - 1) / (last - first + 1)) / reward(-1)
        for row in rows[window[rows] == 0]:
            since = [(row - last) / (last - first) for first, last in spans if last < row]
            total += 0.11 * reward(since[-1] if since else np.inf)
        count += len(spans)
    return 50 * total / count


def detections(recording, from_first=False):
    alarm, notice = recording.judged(from_first=from_first)
    return starts(alarm) | notice


def by_artime(recording):
    return recording.labels[recording.training :, 1]


def daily(recordings):
    """Alarms and notices a day."""
    alarms, notices = zip(*(recording.judged() for recording in recordings), strict=True)
    days = sum(map(len, alarms)) / DAY
    return sum(starts(alarm).sum() for alarm in alarms) / days, sum(map(np.sum, notices)) / days


def pooled(recordings, detect):
    """F1, and the share of the healthy rows in alarm."""
    alarms = np.concatenate([detect(recording) for recording in recordings])
    faults = np.concatenate([recording.labels for recording in recordings])
    return 2 * (alarms & faults).sum() / (alarms.sum() + faults.sum()), alarms[~faults].mean()


def on_faults(recordings, learns):
    """The worse F1 and the worse share of the two starts."""
    scores, shares = zip(
        *(pooled(recordings, lambda r, f=first: r.judged(learns, f)[0]) for first in (False, True)),
        strict=True,
    )
    return min(scores), max(shares)


def most_in_alarm(recordings):
    return max(r.judged(from_first=first)[0].mean() for r in recordings for first in (False, True))


def slides_caught(recordings):
    """The share, frozen and learning, that is in alarm at the end and was not as it began."""
    alarms = [r.judged(learns)[0] for r in recordings for learns in (False, True)]
    return np.mean([alarm[-1] and not alarm[-600] for alarm in alarms])
