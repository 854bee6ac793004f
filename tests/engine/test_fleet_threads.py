import numpy as np
import pytest
from numpy.testing import assert_array_equal

from benchmarks.workloads import model_of, readings_of
from streamhmm import Fleet, OnlineEM


@pytest.mark.parametrize("threads", [2, 5])
def test_threads_change_no_result(threads):
    model = model_of(6, 3).replace(interval=1.0)
    X, rng = readings_of(model, 20_000), np.random.default_rng(0)
    keys = np.minimum(rng.geometric(0.4, len(X)), 9)  # shares of very different sizes
    times = np.cumsum(rng.exponential(0.5, len(X)))
    settings = {"lag": 20, "learn": OnlineEM(every=50), "viterbi": 8}
    alone, shared = Fleet(model, **settings), Fleet(model, threads=threads, **settings)
    expected, found = alone.update_many(keys, X, times), shared.update_many(keys, X, times)
    for name in ("index", "state", "filtered", "smoothed", "surprise", "alarm", "alarm_channels"):
        assert_array_equal(getattr(found, name), getattr(expected, name))
    for name, column in vars(expected.path).items():
        assert_array_equal(getattr(found.path, name), column)
    assert shared.snapshot() == alone.snapshot()
