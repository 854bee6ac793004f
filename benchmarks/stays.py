"""What stays cost and gain, and the alarms of timing."""

import numpy as np

from benchmarks.timing import print_table, race
from benchmarks.workloads import model_of, readings_of
from streamhmm import OnlineEM, Stays, Stream

SIZE = 100_000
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


def main():
    costs()
