"""A list of sequences gives what each would give alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamhmm import HMM, Autoregressive, Categorical, Stays
from tests.model.cases import ONE_WAY, M

MODELS = {
    "dense": M,
    "with a zero": ONE_WAY,
    "with stays": M.replace(stays=Stays([10, 12], [4, 4])),
    "autoregressive": M.replace(emission=Autoregressive([0, 3], [1, 1], [0.5, 0.9])),
    "symbols": M.replace(emission=Categorical([[0.8, 0.2], [0.3, 0.7]], symbols=["a", "b"])),
}
SIZES = [20, 1, 0, 300, 2, 3000, 7, 0]


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_each_result_is_that_of_its_sequence_alone(model, timed):
    model, rng = model.replace(interval=1), np.random.default_rng(0)
    tables = [model.sample(size, rng)[1] for size in SIZES]
    times = [rng.integers(1, 4, size).cumsum() if timed else None for size in SIZES]
    for method in model.log_likelihood, model.filter, model.smooth, model.viterbi:
        results = method(tables, times=times if timed else None)
        for result, X, own in zip(results, tables, times, strict=True):
            assert_allclose(result, method(X, times=own), rtol=1e-12, atol=1e-12)


def test_a_lag_or_a_beam_stays_within_each_sequence():
    tables = [M.sample(size, rng=size)[1] for size in SIZES]
    pruned, lagged = M.filter(tables, beam=0.1), M.smooth(tables, 3)
    for number, X in enumerate(tables):
        assert_array_equal(lagged[number], M.smooth(X, 3))
        assert_array_equal(pruned[number].dropped, M.filter(X, beam=0.1).dropped)


def test_frames_and_nested_lists_are_sequences_but_rows_are_not():
    model, X = M.replace(channels=["amps"]), M.sample(6, rng=0)[1]
    expected = [model.log_likelihood(X[:2]), model.log_likelihood(X[2:])]
    frames = [pd.DataFrame({"other": 0, "amps": part[:, 0]}) for part in (X[:2], X[2:])]
    assert_allclose(model.log_likelihood(frames), expected)
    assert_allclose(model.log_likelihood([X[:2].tolist(), X[2:].tolist()]), expected)
    assert model.log_likelihood(list(X)) == model.log_likelihood(X)


def test_a_fault_names_its_sequence():
    counts = HMM([1], [[1]], Categorical([[0.5, 0.5]]))
    with pytest.raises(ValueError, match="sequence 1: reading 2: 7 in"):
        counts.filter([np.zeros((5, 1)), np.array([[0], [1], [7]])])
    with pytest.raises(ValueError, match=r"sequence 1: X has shape \(3, 2\)"):
        M.filter([np.zeros((5, 1)), np.zeros((3, 2))])
    with pytest.raises(ValueError, match="times must be a list of 2"):
        M.filter([np.zeros((5, 1))] * 2, times=np.arange(10))


def test_a_short_result_is_not_written_over_by_the_next():
    for method in M.filter, M.smooth:
        first = method([0.0, 0.0])
        kept = first.copy()
        method([3.0, 3.0])
        assert_array_equal(first, kept)
