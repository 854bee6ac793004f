"""The alarm's scoreboard: one set of defaults on every recording, and what it costs a reading."""

import logging
import os
from pathlib import Path

import numpy as np

from benchmarks import alarm_scores as scores
from benchmarks.timing import print_table, race
from benchmarks.workloads import model_of, readings_of
from streamhmm import Fleet
from streamhmm.kernels.alarms.stage import Alarm

PEER_WINDOW, SENSORS = 10, 5000


def by_hmmlearn(recording):
    """An alarm when the last ten rows are less likely than any ten of the training rows."""
    from hmmlearn.hmm import GaussianHMM

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    X, training = recording.values, recording.training
    X = (X - X[:training].mean(axis=0)) / X[:training].std(axis=0)
    model = GaussianHMM(2, n_iter=100, random_state=0).fit(X[:training])
    ends = np.arange(PEER_WINDOW, len(X) + 1)
    found = np.array([model.score(X[end - PEER_WINDOW : end]) for end in ends])
    return found[ends > training] < found[ends <= training].min()


def _nab(detect):
    return scores.nab, lambda recordings: f"{scores.nab_score(recordings, detect):.1f}"


def _skab(score):
    return scores.skab, lambda recordings: "{:.3f}; {:.1%}".format(*score(recordings))


OURS = {
    "NAB": _nab(scores.detections),
    "Plugs: alarms; notices a day": (
        scores.plugs,
        lambda recordings: "{:.2f}; {:.2f}".format(*scores.daily(recordings)),
    ),
    "SKAB, frozen: F1; false alarms": _skab(lambda runs: scores.on_faults(runs, learns=False)),
    "SKAB, learning": _skab(lambda runs: scores.on_faults(runs, learns=True)),
    "SKAB's healthy run: most in alarm": (
        scores.healthy,
        lambda recordings: f"{scores.most_in_alarm(recordings):.1%}",
    ),
    "Slides caught": (scores.slides, lambda recordings: f"{scores.slides_caught(recordings):.0%}"),
}
BESIDE = {
    "NAB, streamed from the first row": _nab(lambda r: scores.detections(r, from_first=True)),
    "NAB, ARTime": _nab(scores.by_artime),
    "SKAB, hmmlearn": _skab(lambda runs: scores.pooled(runs, by_hmmlearn)),
    "SKAB, always in alarm": _skab(lambda runs: scores.pooled(runs, lambda r: r.labels | True)),
}


def scoreboard(data):
    halves = scores.CHOOSING, scores.CHECKING, scores.BOTH
    for name, (recordings, figure) in (OURS | BESIDE).items():
        yield name, *(figure(recordings(data)[half]) for half in halves)


def nanoseconds(states, channels, keys):
    """A frozen fleet's time for a reading, less its time with the alarm's stage left out."""
    model = model_of(states, channels)
    fleets, batches = (
        {n: Fleet(model.replace()) for n in "ab"},
        np.split(readings_of(model, 100_000), 20),
    )
    stages = fleets["b"]._program.stages
    stages[[type(stage) for stage in stages].index(Alarm) - 1].set(following=None)
    runs = {n: lambda f=f: [f.update_many(keys, X) for X in batches] for n, f in fleets.items()}
    seconds = race(runs, rounds=15)
    return f"{(seconds['a'] - seconds['b']) * 1e4:.0f}"


def costs():
    for size in (2, 1), (4, 3), (16, 8):
        yield *size, nanoseconds(*size, 0), nanoseconds(*size, np.arange(SENSORS))


def main():
    print_table(["K", "D", "The alarm, ns a reading: one sensor", "5,000 in turn"], costs())
    if data := os.environ.get("STREAMHMM_DATA"):
        print_table(["", "Choosing half", "Checking half", "All"], scoreboard(Path(data)))
    else:
        print("Skipped: STREAMHMM_DATA does not name the folder of real recordings.\n")
