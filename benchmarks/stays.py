"""What stays cost and gain, and the alarms of timing."""

import itertools
import os
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table, race
from benchmarks.workloads import model_of, readings_of
from streamhmm import OnlineEM, Stays, Stream, fit

SIZE = 100_000
DAY, STEP, TRAINING_DAYS, RUNNING = 8640, 10, 3, 30  # readings, seconds, days, watts
STARTS, TIMING = (0, 2.4, 4.7), ("long stay", "cycling")  # days
LAWS = {"100 ± 30": (100, 30), "100 ± 10": (100, 10), "10,000 ± 1,000": (10_000, 1000)}
GAPS = np.random.default_rng(0).choice([1.0, 2.0, 3.0], SIZE, p=[0.9, 0.07, 0.03]).cumsum()
WORK = {
    "`filter`": lambda model, X: model.filter(X),
    "`filter`, a tenth after gaps": lambda model, X: model.filter(X, times=GAPS),
    "`smooth`": lambda model, X: model.smooth(X),
    "`viterbi`": lambda model, X: model.viterbi(X),
    "`Stream`": lambda model, X: Stream(model).update_many(X),
    "`Stream`, lag 16": lambda model, X: Stream(model, lag=16).update_many(X),
    "`Stream`, lag 64": lambda model, X: Stream(model, lag=64).update_many(X),
    "`Stream`, learning": lambda model, X: Stream(model, learn=OnlineEM()).update_many(X),
}


def costs():
    """Each plain model has the same mean stays, and the same readings."""
    base, pairs, header = model_of(4, 3).replace(interval=1.0), [], []
    for name, (mean, deviation) in LAWS.items():
        timed = base.replace(stays=Stays([mean] * 4, [deviation] * 4))
        pairs.append((timed, base.replace(transitions=timed.chain_edges), readings_of(timed, SIZE)))
        header.append(f"{name}: {timed.stays.clocks.counts[0]} phases")
    rows = []
    for name, work in WORK.items():
        rows.append([name])
        for timed, plain, X in pairs:
            runs = {"timed": timed, "plain": plain}
            best = race({key: lambda m=m, X=X, work=work: work(m, X) for key, m in runs.items()}, 3)
            rows[-1].append(
                f"{best['timed'] / SIZE * 1e9:.0f} ({best['timed'] / best['plain']:.1f})"
            )
    print_table(["ns a reading (times a plain model's)", *header], rows)


def three_states(size, seed):
    """In turn, a step apart under noise of 1.5, for 60, 30 and 100 steps give or take a tenth."""
    rng, states = np.random.default_rng(seed), np.arange(size // 20) % 3
    lengths = np.array([60, 30, 100])[states] * rng.normal(1, 0.1, len(states))
    path = states.repeat(lengths.round().astype(int))[37 : 37 + size]
    return path, path + 1.5 * rng.standard_normal(size)


def gains():
    (path, X), (truth, later), rows = three_states(10_000, 0), three_states(SIZE, 1), []
    for name, labels in ("From labels", path), ("With no labels", None):
        models = [fit(X, 3, labels=labels, stays=stays) for stays in (None, "auto")]
        told = [tell(later) for model in models for tell in (model.filter, model.smooth)]
        rows.append(
            [name, *(f"{100 * np.mean(each.argmax(axis=1) == truth):.1f}" for each in told)]
        )
    print_table(["% right", "Plain, filtered", "smoothed", "Stays, filtered", "smoothed"], rows)


def faults_of(training):
    """A run and a rest four times the longest, and ten cycles of 2 minutes on and 2 off."""
    running = training > RUNNING
    stays = [(on, len(list(run))) for on, run in itertools.groupby(running)]
    on, off = training[running], training[~running]
    longest = [max(length for state, length in stays if state == side) for side in (False, True)]
    cycles = np.hstack([on[:120].reshape(10, 12), off[:120].reshape(10, 12)]).ravel()
    return {
        "run": np.resize(on, 4 * longest[1]),
        "rest": np.resize(off, 4 * longest[0]),
        "cycles": cycles,
    }


def timing_starts(estimates):
    return [found.row for found in estimates.findings if found.on and found.kind in TIMING]


def judge_plug(watts, learn, fitted=fit):
    """False alarms of timing in the judged days, and how far into each fault its alarm starts."""
    training, judged = np.split(watts, [TRAINING_DAYS * DAY])
    model = fitted(training, times=np.arange(len(training)) * STEP)
    stream = Stream(model, learn=learn)
    false, shares = len(timing_starts(stream.update_many(judged))), {}
    for name, fault in faults_of(training).items():
        copy = Stream.restore(stream.snapshot())
        # Each fault begins where a healthy stay of the other kind ends.
        ends = np.flatnonzero(np.diff((training > RUNNING) * (-1 if name == "rest" else 1)) > 0)
        copy.update_many(training[: ends[min(2, len(ends) - 1)] + 1])
        shares[name] = min(timing_starts(copy.update_many(fault)), default=np.inf) / len(fault)
    return false, len(judged) / DAY, shares


def alarms(data):
    rows = []
    for path in sorted(data.glob("plugs/*.csv.gz")):
        watts = np.loadtxt(path, delimiter=",", skiprows=1)[:, 1]
        results = [judge_plug(np.roll(watts, -int(day * DAY)), OnlineEM()) for day in STARTS]
        false, days, shares = zip(*results, strict=True)
        latest = [max(each[name] for each in shares) for name in ("run", "rest", "cycles")]
        told = [f"{share:.0%}" if share <= 1 else "no alarm" for share in latest]
        rows.append([path.name.split(".")[0], f"{sum(false)} in {sum(days):.0f} days", *told])
    print_table(["Plug", "False alarms of timing", "Long run", "Long rest", "Ten cycles"], rows)


def main():
    costs()
    gains()
    if data := os.environ.get("STREAMHMM_DATA"):
        alarms(Path(data))
