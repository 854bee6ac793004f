"""`fit` with its defaults, beside the best of three starts of hmmlearn."""

from hmmlearn.hmm import GaussianHMM

from benchmarks.timing import print_table, race
from benchmarks.workloads import model_of, readings_of
from streamhmm import HMM, fit

STATES, CHANNELS, STARTS = 4, 3, 3
TARGETS = {500: 1, 20_000: 6}  # by the number of readings
LEEWAY = 4.0  # nats: `fit` has a prior, and does not learn the first reading's state


def three_starts(X):
    """Its defaults, but for iterations enough to converge."""
    models = [GaussianHMM(STATES, n_iter=100, random_state=seed).fit(X) for seed in range(STARTS)]
    return max(models, key=lambda model: model.monitor_.history[-1])


def rows():
    for size, target in TARGETS.items():
        X = readings_of(model_of(STATES, CHANNELS), size)
        runs = {
            "ours": lambda X=X: fit(X, STATES),
            "no count": lambda X=X: fit(X),
            "hmmlearn": lambda X=X: three_starts(X),
        }
        theirs = HMM.from_hmmlearn(runs["hmmlearn"]()).log_likelihood(X)
        lead = runs["ours"]().log_likelihood(X) - theirs
        assert lead > -LEEWAY
        assert len(runs["no count"]().states) == STATES
        seconds = race(runs, rounds=3)
        times = (f"{1000 * each:.0f}" for each in seconds.values())
        ratio = seconds["hmmlearn"] / seconds["ours"]
        yield f"{size:,}", *times, f"{ratio:.1f}", target, f"{lead:+.1f}"


def main():
    header = ["Readings", "`fit(X, 4)`, ms", "`fit(X)`", "hmmlearn", "Times faster", "Target"]
    print_table([*header, "Lead, nats"], rows())
