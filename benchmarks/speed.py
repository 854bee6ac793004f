"""The table of ratios. Each contest checks that the answers agree, then times the rivals."""

from dataclasses import dataclass

import numpy as np
from numpy.testing import assert_allclose

from benchmarks import peers
from benchmarks.timing import print_table, race
from benchmarks.workloads import SIZES, banded_model, model_of, readings_of
from streamhmm import Fleet, OnlineEM, Stream
from streamhmm.emissions.base import Restraints
from streamhmm.learning.batch.baum_welch import Climb
from streamhmm.learning.batch.training import Training

LENGTHS = {4: 500_000, 16: 100_000, 64: 20_000}  # so that each run takes a similar time
KEYS = 10_000


@dataclass
class Result:
    work: str
    size: str
    ours: float  # ns a reading
    peer: str
    theirs: float
    target: float | None

    @property
    def ratio(self):
        return self.theirs / self.ours

    def row(self):
        target = "" if self.target is None else f"{self.target:g}"
        target += " (missed)" if self.ratio < (self.target or 0) else ""
        times = f"{self.ours:,.0f}", f"{self.theirs:,.0f}"
        return self.work, self.size, times[0], self.peer, times[1], f"{self.ratio:.1f}", target


def contest(work, model, count, target, ours, rivals, rounds=15):
    seconds = race({"ours": ours, **rivals}, rounds)
    peer = min(rivals, key=seconds.get)
    size = f"{len(model.states)}, {model.channel_count}" if model else ""
    nanoseconds = {name: taken / count * 1e9 for name, taken in seconds.items()}
    return Result(work, size, nanoseconds["ours"], peer, nanoseconds[peer], target)


def agree(ours, theirs, tolerance=1e-8):
    assert_allclose(ours, np.asarray(theirs), rtol=0, atol=tolerance)


def cases(family="diagonal", shorter=1):
    for states, channels in SIZES:
        model = model_of(states, channels, family)
        yield model, readings_of(model, LENGTHS[states] // shorter)


def batch(work, model, X, target, title=None, libraries=("hmmlearn", "dynamax"), tolerance=1e-8):
    rivals = {name: getattr(peers, name)(work, model, X) for name in libraries}
    ours = getattr(model, work)
    for name, rival in rivals.items():
        if (name, work) == ("hmmlearn", "filter"):
            assert_allclose(model.log_likelihood(X), rival(), rtol=1e-10)
        else:
            agree(ours(X), rival(), tolerance)
    return contest(title or f"`HMM.{work}`", model, len(X), target, lambda: ours(X), rivals)


def filtering():
    for (model, X), target in zip(cases(), (6, 7, 9), strict=True):
        yield batch("filter", model, X, target)


def smoothing():
    for (model, X), target in zip(cases(), (6, 6, 8), strict=True):
        yield batch("smooth", model, X, target)


def viterbi():
    for (model, X), target in zip(cases(), (4, 5, 12), strict=True):
        yield batch("viterbi", model, X, target)


def one_zero():
    for model, X in cases(shorter=5):
        transitions = model.transitions.copy()
        transitions[0, :2] = transitions[0, :2].sum(), 0.0
        title = "`HMM.filter`, one zero transition"
        # With a zero, dynamax is off by 2e-8. hmmlearn's score is still matched to 1e-10.
        yield batch("filter", model.replace(transitions=transitions), X, 3, title, tolerance=1e-6)


def short_inputs():
    model = model_of(*SIZES[0])
    peer, X = peers.hmmlearn_model(model), readings_of(model, 100_000)
    pieces = np.split(X[:25_000], 500)
    agree(model.smooth(pieces[1]), peer.predict_proba(pieces[1]))
    rivals = {"hmmlearn": lambda: [peer.predict_proba(piece) for piece in pieces]}
    title = "`HMM.smooth`, 50 readings a call"
    yield contest(title, model, 25_000, 8, lambda: [model.smooth(x) for x in pieces], rivals)

    sequences, lengths = np.split(X, 5000), np.full(5000, 20)
    assert_allclose(sum(model.log_likelihood(sequences)), peer.score(X, lengths), rtol=1e-10)
    rivals = {"hmmlearn": lambda: peer.score(X, lengths)}
    title = "`HMM.log_likelihood`, 5,000 sequences of 20"
    yield contest(title, model, len(X), 10, lambda: model.log_likelihood(sequences), rivals)


def iteration():
    for model, X in cases(shorter=2):
        steps = np.minimum(np.arange(len(X)), 1.0)
        training = Training(X, steps, None, Restraints(np.zeros(X.shape[1]), 1e-12))
        climb = Climb(model, training)

        def ours(climb=climb):  # an M-step and an E-step
            climb.converged = False
            return climb.run(1, 0.0).model

        def theirs(model=model, X=X):
            return peers.hmmlearn_model(model).fit(X)

        found, expected = ours(), theirs()
        agree(found.emission.means, expected.means_)
        agree(found.transitions, expected.transmat_)
        yield contest("A Baum-Welch iteration", model, len(X), 5, ours, {"hmmlearn": theirs})


def streaming(model, X, **settings):
    """A stream is made once: a service does not make one for each batch."""
    stream = Stream(model, **settings)
    return lambda: stream.update_many(X)


def fixed_lag():
    for lag, targets, shorter in ((16, (25, 20, 30), 10), (256, (150, 150), 20)):
        for (model, X), target in zip(cases(shorter=shorter), targets, strict=False):
            ours, theirs = streaming(model, X, lag=lag), peers.dynamax("lag", model, X, lag)
            smoothed, expected = ours().smoothed, theirs()
            if lag == 16:
                agree(smoothed[lag:], expected[lag:])
            else:  # dynamax underflows
                peer = peers.hmmlearn_model(model)
                for t in range(lag, len(X), len(X) // 10):
                    agree(smoothed[t], peer.predict_proba(X[: t + 1])[t - lag])
            title = f"`Stream.update_many`, lag {lag}"
            yield contest(title, model, len(X), target, ours, {"dynamax": theirs}, rounds=5)


def as_polars_online_starts(model):
    """It takes a step before the first reading."""
    return model.replace(initial=model.initial @ model.transitions)


def online_em():
    targets = (12, 20, 25) if peers.polars_online else ()
    for (given, X), target in zip(cases(shorter=4), targets, strict=False):
        model = as_polars_online_starts(given)
        # The two learn by different rules, so it is their filters that can be compared.
        agree(model.filter(X)[:-1], peers.polars_online_hmm(model, X, learn=False)()[1:], 1e-6)
        ours = streaming(model, X, learn=OnlineEM())
        rivals = {"polars-online": peers.polars_online_hmm(model, X, learn=True)}
        title = "`Stream.update_many`, learning"
        yield contest(title, model, len(X), target, ours, rivals, rounds=5)


def fleets():
    targets = (15, 20, 40) if peers.polars_online else ()
    for (states, channels), target in zip(SIZES, targets, strict=False):
        model = as_polars_online_starts(model_of(states, channels))
        X = readings_of(model, KEYS * (50 if states == 4 else 10))
        keys = np.random.default_rng(0).integers(KEYS, size=len(X))

        def ours(model=model, X=X, keys=keys):
            return Fleet(model).update_many(keys, X)

        theirs, rows = peers.polars_online_hmm(model, X, False, keys), np.flatnonzero(keys == 7)
        agree(ours().filtered[rows[:-1]], theirs()[rows[1:]], 1e-6)
        title = f"`Fleet.update_many`, {KEYS:,} keys"
        yield contest(title, model, len(X), target, ours, {"polars-online": theirs}, rounds=5)


def learning_fleets():
    for states, channels in SIZES[:1] if peers.polars_online else ():
        model = model_of(states, channels)
        X = readings_of(model, KEYS * 50)
        keys = np.random.default_rng(0).integers(KEYS, size=len(X))

        def ours(model=model, X=X, keys=keys):
            return Fleet(model, learn=OnlineEM()).update_many(keys, X)

        rivals = {"polars-online": peers.polars_online_hmm(model, X, True, keys)}
        title = f"`Fleet.update_many`, {KEYS:,} new keys, learning"
        yield contest(title, model, len(X), None, ours, rivals, rounds=5)


def one_reading():
    for model, X in list(cases(shorter=10))[:2]:
        readings, update, step = list(X), Stream(model).update, peers.numpy_step(model)
        agree([update(x).filtered for x in X[:100]], [step(x)[0] for x in X[:100]])

        def ours(update=update, readings=readings):
            for x in readings:
                update(x).filtered  # noqa: B018

        def theirs(step=step, readings=readings):
            for x in readings:
                step(x)

        yield contest("`Stream.update`", model, len(X), 6, ours, {"numpy": theirs})


def sparse():
    model = banded_model()
    title = "`HMM.filter`, 5 transitions a state"
    yield batch("filter", model, readings_of(model, 2000), 20, title, ["hmmlearn"])


def families():
    for family, title in (("full", "full covariance"), ("categorical", "categorical")):
        for model, X in cases(family, shorter=2):
            yield batch("filter", model, X, None, f"`HMM.filter`, {title}")
    for model, X in cases(shorter=2):
        X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
        yield batch("filter", model, X, None, "`HMM.filter`, 10% missing", ["dynamax"])


CONTESTS = [filtering, smoothing, viterbi, one_zero, short_inputs, iteration, fixed_lag, online_em]
CONTESTS += [fleets, one_reading, sparse, families, learning_fleets]


def main(only=()):
    results = []

    def rows():
        for each in CONTESTS:
            for result in each() if not only or each.__name__ in only else ():
                results.append(result)
                yield result.row()

    header = ["Work", "K, D", "Ours, ns a reading", "Beside", "Theirs", "Times faster", "Target"]
    print_table(header, rows())
    if not peers.polars_online:
        print("polars-online needs Python 3.12, so its rows are left out.\n")
    return results
