"""Each error names its cause."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from streamhmm import (
    Autoregressive,
    Bernoulli,
    Categorical,
    Fleet,
    Gaussian,
    GaussianMixture,
    LogLikelihoods,
    OnlineEM,
    Poisson,
    Product,
    Stream,
    StudentT,
)
from tests.model.cases import M

PAIR = M.replace(emission=Gaussian([[0, 1], [3, 5]], 1), channels=["amps", "bar"])
DOOR = M.replace(emission=Categorical([[0.9, 0.1], [0.2, 0.8]], ["shut", "open"]))


def filter_with(emission, X):
    return M.replace(emission=emission).filter(X)


CAUSES = {
    "row 1 of transitions sums to 0.9": lambda: M.replace(transitions=[[1, 0], [0.5, 0.4]]),
    "row 0 of transitions sums to 0": lambda: M.replace(transitions=[[0, 0], [0, 1]]),
    "transitions[0, 1] is -0.5": lambda: M.replace(transitions=[[1.5, -0.5], [0, 1]]),
    "transitions[1, 1] is nan": lambda: M.replace(transitions=sparse.diags([1, np.nan])),
    "transitions has shape (3, 3)": lambda: M.replace(transitions=np.eye(3)),
    "transitions must be an array": lambda: M.replace(transitions=[[1, 0], [1]]),
    "initial sums to 1.1": lambda: M.replace(initial=[0.5, 0.6]),
    "initial has shape (0,)": lambda: M.replace(initial=[]),
    "emission has 3 states": lambda: M.replace(emission=Poisson([1, 2, 3])),
    "emission is a str": lambda: M.replace(emission="gaussian"),
    "states has 1 names": lambda: M.replace(states=["on"]),
    "'on' more than once": lambda: M.replace(states=["on", "on"]),
    "channels has 2 names": lambda: M.replace(channels=["a", "b"]),
    "interval is 0": lambda: M.replace(interval=0),
    "variances[1, 0] is -1": lambda: Gaussian([0, 3], [1, -1]),
    "variances[0, 0] is 0": lambda: Gaussian([0, 3], [0, 1]),
    "means[1] is inf": lambda: Gaussian([0, np.inf], [1, 1]),
    "variances has shape (3,)": lambda: Gaussian([0, 3], [1, 1, 1]),
    "variances or covariances": lambda: Gaussian([0, 3]),
    "[0] is not symmetric": lambda: Gaussian([[0, 0]], covariances=[[[1, 0.5], [0, 1]]]),
    "[0] is not positive definite": lambda: Gaussian([[0, 0]], covariances=[[[1, 2], [2, 1]]]),
    "row 0 of probabilities sums to 2": lambda: Categorical([[1, 1]]),
    "symbols must all differ": lambda: Categorical([[1, 0]], "aa"),
    "rates[0, 0] is -1": lambda: Poisson([-1]),
    "probabilities[0, 0] is 2": lambda: Bernoulli([2]),
    "dof[0, 0] is 0": lambda: StudentT([0], 1, 0),
    "coefficients[0, 0] is 1": lambda: Autoregressive([0], 1, 1),
    "row 0 of weights sums to 0.5": lambda: GaussianMixture([[0.5]], [[0]], 1),
    "numbers of states: [1, 2]": lambda: Product([Poisson([1]), Poisson([1, 2])]),
    "X has shape (3,)": lambda: PAIR.filter([1, 2, 3]),
    "X has shape (1, 1, 1)": lambda: M.filter(np.ones((1, 1, 1))),
    "reading 1: a reading has shape (1,)": lambda: PAIR.filter([[1, 2], [3]]),
    "reading 1: 'high' in channel 'bar'": lambda: PAIR.filter([[1, 2], [3, "high"]]),
    "no column 'bar'": lambda: PAIR.filter(pd.DataFrame({"amps": [1], "psi": [2]})),
    "none of the channels 'amps', 'bar'": lambda: Stream(PAIR).update({"volts": 1}),
    "channels have no names": lambda: Stream(M).update({"amps": 1}),
    "'ajar' in channel 0 is an unknown symbol: the symbols are 'shut', 'open'": lambda: DOOR.filter(
        ["ajar"]
    ),
    "1.5 in channel 0 is not a count": lambda: filter_with(Poisson([1, 2]), [1.5]),
    "2 in channel 0 is neither 0 nor 1": lambda: filter_with(Bernoulli([0, 1]), [2]),
    "no log-likelihood": lambda: filter_with(LogLikelihoods(2), [[0, np.nan]]),
    "times has shape (1,)": lambda: M.filter([1, 2], times=[0]),
    "the time 'noon'": lambda: M.filter([1], times=["noon"]),
    "lag is -1": lambda: M.smooth([1, 2], -1),
    "lag is 1.5": lambda: Stream(M, lag=1.5),
    "100,000": lambda: Stream(M, lag=10**9),
    "beam is 5": lambda: M.viterbi([1], beam=5),
    "n is -1": lambda: M.sample(-1),
    "steps is -1": lambda: Stream(M).forecast(-1),
    "every is 0": lambda: OnlineEM(every=0),
    "learn is True": lambda: Stream(M, learn=True),
    "model is a str": lambda: Stream("pump.model"),
    "does not learn": lambda: Stream(M).freeze(),
    "the key None": lambda: Fleet(M).update(None, 1),
    "keys has shape (1,)": lambda: Fleet(M).update_many(["a"], [1, 2]),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_the_error_says(cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        CAUSES[cause]()


def test_whatever_a_message_holds_is_a_reading_or_a_value_error():
    cells = [10**400, True, "", "1.5", b"\xff", [], [1], [[1], 2], {}, {b"k": 1}, {1}, 1j, None]
    readings = [*cells, *([cell, 1] for cell in cells), *({"amps": cell} for cell in cells)]
    for model in (M, PAIR, DOOR, PAIR.replace(emission=Poisson([[1, 2], [3, 4]]))):
        single, many = Stream(model), Stream(model)
        for reading in readings:
            outcomes = []
            for take, given in ((single.update, reading), (many.update_many, [reading])):
                try:
                    outcomes.append(take(given).filtered.ravel().tolist())
                except ValueError:
                    outcomes.append("refused")
            assert outcomes[0] == outcomes[1], reading
