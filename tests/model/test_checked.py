"""One check says which rows of a table are no readings, and why."""

import numpy as np
import pytest

from streamhmm import HMM, Categorical, Gaussian, Poisson, Product

PARTS = [Gaussian([0], [1]), Poisson([1]), Categorical([[0.5, 0.5]], symbols=["on", "off"])]
MODEL = HMM([1], [[1]], Product(PARTS), channels=["amps", "starts", "switch"])


def test_each_refused_row_has_the_reason_that_it_would_get_alone():
    rows = [[1, 2, "off"], [1, 2.5, "on"], ["x", 1, "on"], [None, 0, "on"], [1, 1, "ajar"], [1]]
    values, refused = MODEL.encoder.checked(rows)
    assert list(refused) == [1, 2, 4, 5]
    for row, reason in refused.items():
        with pytest.raises(ValueError, match=r"channel") as alone:
            MODEL.encode(rows[row])
        assert reason == str(alone.value)
    np.testing.assert_array_equal(values[[0, 3]], [[1, 2, 1], [np.nan, 0, 0]])
    assert np.isnan(values[list(refused)]).all()


def test_the_array_that_was_given_is_left_as_it_was():
    given = np.array([[1.0], [-1.0]])
    assert list(HMM([1], [[1]], Poisson([1])).encoder.checked(given)[1]) == [1]
    assert given.tolist() == [[1], [-1]]
