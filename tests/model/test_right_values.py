"""Values that can be worked out by hand, in batch and live."""

import numpy as np
import pytest
from scipy import sparse, stats

from streamhmm import HMM, Autoregressive, Categorical, Gaussian, LogLikelihoods, Stream
from tests.model.cases import CHAINS, ONE_WAY, M, cases, close
from tests.oracle.trellis import Trellis


def live(model, X, times=None):
    stream = Stream(model)
    return np.array([e.filtered for e in map(stream.update, X, times or [None] * len(X))])


@pytest.fixture(params=[HMM.filter, live], ids=["batch", "live"])
def filtered(request):
    return request.param


def test_no_future_reading_leaks_in(filtered):
    assert filtered(M, [0, 1.5, 3])[1, 1] == pytest.approx(0.1088, abs=5e-5)


def test_a_missing_reading_only_moves_the_chain(filtered):
    assert filtered(M, [0, np.nan])[1, 1] == pytest.approx(0.1088, abs=5e-5)


def test_a_gap_moves_the_chain_by_its_steps(filtered):
    rows = filtered(M.replace(interval=1), [0, np.nan], times=[0, 10])
    assert rows[1, 1] == pytest.approx(0.4475, abs=5e-5)


def test_a_reading_a_thousand_deviations_off_is_exact(filtered):
    close(filtered(M, [0, 1000, 0]), Trellis(M, [0, 1000, 0]).filtered)


def test_a_state_that_underflows_comes_back(filtered):
    assert filtered(ONE_WAY, [0, 1000] + [0] * 1000)[-1, 0] == pytest.approx(0.99875, abs=5e-6)


@pytest.mark.parametrize("lag", [3, 400, 900, 1001])
def test_the_smoother_too_brings_it_back(lag):
    X = [0, 1000] + [0] * 1000
    close(ONE_WAY.smooth(X, lag), Trellis(ONE_WAY, X).smoothed(lag))


@pytest.mark.parametrize("symbol", [3, -1, 0.5])
def test_an_unknown_symbol_is_named_with_those_allowed(symbol):
    stream = Stream(M.replace(emission=Categorical([[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]])), lag=2)
    stream.update(2)
    before = stream.snapshot()
    with pytest.raises(ValueError, match=f"{symbol} .* 0, 1, 2"):
        stream.update(symbol)
    assert stream.snapshot() == before


def test_a_symbol_that_no_state_gives_is_infinitely_surprising_and_else_missing():
    model = M.replace(emission=Categorical([[0.7, 0.3, 0], [0.2, 0.8, 0]]))
    results, missing = (Stream(model, lag=1).update_many([0, x, 1]) for x in (2, None))
    assert results.surprise[1] == -model.log_likelihood([0, 2, 1]) == np.inf
    assert results.alarm[1]
    close(results.filtered, missing.filtered)
    close(results.smoothed, missing.smoothed)
    close(results.surprise[2], missing.surprise[2])


def test_a_full_covariance_with_a_channel_missing_is_the_marginal():
    covariance = [[2, 0.9, 0.5], [0.9, 1, 0.3], [0.5, 0.3, 3]]
    model = HMM([1], [[1]], Gaussian([[1, 2, 3]], covariances=[covariance]))
    expected = stats.multivariate_normal.logpdf([0.2, 5], [1, 3], [[2, 0.5], [0.5, 3]])
    close(model.log_likelihood([[0.2, np.nan, 5]]), expected)


@pytest.mark.parametrize(
    ("initial", "transitions", "shares"),
    [
        ([1, 0], [[0.9, 0.1], [0.3, 0.7]], [0.75, 0.25]),
        ([1, 0], [[0, 1], [1, 0]], [0.5, 0.5]),
        ([1, 0], [[1, 1e-200], [3e-200, 1]], [0.75, 0.25]),
        ([0.2, 0.8], [[1, 0], [0, 1]], [0.2, 0.8]),
        ([0, 1, 0], [[1, 0, 0], [0.1, 0.6, 0.3], [0, 0, 1]], [0.25, 0, 0.75]),
    ],
)
def test_the_stationary_shares(initial, transitions, shares):
    close(HMM(initial, transitions, LogLikelihoods(len(initial))).stationary(), shares)


def test_the_expected_stay():
    close(ONE_WAY.expected_stay(), [10, np.inf])
    close(M.replace(transitions=[[0, 1], [1e-20, 1]]).expected_stay(), [1, 1e20])


@pytest.mark.parametrize("form", ["csr_matrix", "csc_array", "coo_array", "dia_array", "lil_array"])
def test_any_sparse_matrix_is_the_model_of_its_dense_one(form):
    matrix = CHAINS["one way"](np.random.default_rng(0), 6)
    dense = HMM(np.eye(6)[0], matrix, LogLikelihoods(6))
    assert dense.replace(transitions=getattr(sparse, form)(matrix)) == dense


def test_a_sparse_matrix_may_hold_zeros_and_repeats():
    matrix = sparse.coo_array(([0.4, 0.5, 0.1, 0.0, 1.0], ([0, 0, 0, 1, 1], [0, 0, 1, 0, 1])))
    assert ONE_WAY.replace(transitions=matrix) == ONE_WAY


@cases(31, ["autoregressive"], ["dense", "zeros", "one way"], size=9, sizes=[2, 3, 5], far=None)
@pytest.mark.parametrize("size", [0, 8, 9])
def test_an_autoregressive_forecast_has_the_moments_of_simulated_futures(case, size):
    model, X, rng, n = case.model, case.X[:size], np.random.default_rng(0), 40_000
    forecast, emission = model.forecast(X, 4), model.emission
    now = Trellis(model, X).filtered[-1] @ model.transitions if size else model.initial
    states, x = rng.choice(len(now), n, p=now), X[-1] if size else np.nan
    for step in range(4):
        means, slopes, known = emission.means[states], emission.coefficients[states], np.isfinite(x)
        spreads = np.sqrt(emission.variances[states] / np.where(known, 1, 1 - slopes**2))
        x = rng.normal(means + slopes * np.where(known, np.where(known, x, 0) - means, 0), spreads)
        assert forecast.mean[step] == pytest.approx(x.mean(axis=0), abs=0.025 * x.std(0).max())
        assert forecast.variance[step] == pytest.approx(x.var(axis=0), rel=0.06)
        states = (rng.random((n, 1)) > model.transitions.cumsum(axis=1)[states]).sum(axis=1)


def test_a_forecast_keeps_its_digits_far_from_zero():
    forecast = HMM([1], [[1]], Autoregressive([1e9], [3], [0.5])).forecast([1e9 + 8], 2)
    close(forecast.mean - 1e9, [[4], [2]])
    close(forecast.variance, [[3], [3.75]])
