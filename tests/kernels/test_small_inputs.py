"""Every family and kind of chain, on inputs small enough for the interpreter."""

import numpy as np
import pytest

from streamhmm import Fleet, OnlineEM, Stream
from tests.model.cases import cases, close, identical, table
from tests.oracle.trellis import Trellis, spelt_out

pytestmark = pytest.mark.interpreted
SMALL = {"size": 22, "sizes": [2, 3, 4, 5], "gaps": (2, 3, 40)}


@cases(21, chains=["dense", "zeros"], **SMALL)
def test_the_batch_algorithms_equal_the_oracle(case):
    model, X, times = case.model, case.X, case.times
    oracle, result = Trellis(model, X, times), model.forward_backward(X, times=times)
    close(model.filter(X, times=times), oracle.filtered)
    close(model.smooth(X, times=times), oracle.smoothed())
    close(result.log_beta, oracle.log_beta())
    close(result.transition_counts, Trellis(model, spelt_out(X, oracle.steps)[0]).pairs().sum(0))
    close(oracle.path_score(model.viterbi(X, times=times)), oracle.path_score(oracle.viterbi()))


@cases(22, ["gaussian"], size=40, sizes=[2, 4, 6, 17], gaps=(2, 3, 1000))
def test_smoothers_beams_samplers_and_forecasts_agree_with_the_oracle(case):
    model, X, times = case.model, case.X, np.cumsum(case.rng.choice([2, 2, 2, 6, 2000], 40))
    oracle = Trellis(model, X, times)
    for lag in (2, 30):
        close(model.smooth(X, lag, times=times), oracle.smoothed(lag))
    close(model.filter(X, times=times, beam=0.01).filtered, oracle.pruned(0.01)[0])
    paths = [
        *model.sample_posterior(X, 2, rng=0, times=times),
        model.viterbi(X, times=times, beam=0.01)[0],
    ]
    assert all(oracle.path_score(path) > -np.inf for path in paths)
    close(
        model.forecast(X, 1, times=times).probabilities[0], oracle.filtered[-1] @ model.transitions
    )


@cases(23, chains=["dense", "zeros"], **SMALL)
def test_a_learner_that_is_saved_and_loaded_goes_on_as_one_that_is_not(case):
    settings = {"lag": case.pick(2, 14), "learn": OnlineEM(every=8), "viterbi": 4}
    whole = Stream(case.model, **settings).update_many(case.X, case.times)
    first, second = Fleet(case.model, **settings), Fleet(case.model, **settings)
    start = first.update_many([7] * 17, case.X[:17], case.time(slice(17)))
    second.load(first.save([7]))
    rest = [second.update(7, case.X[t], case.time(t)) for t in range(17, len(case.X))]
    identical(table(start, *rest), table(whole))
    close(whole.filtered[:8], Trellis(case.model, case.X, case.times).filtered[:8])
