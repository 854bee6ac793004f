"""A converted model gives hmmlearn's own results."""

import numpy as np
import pytest
from hmmlearn import hmm

from streamhmm import HMM
from tests.model.cases import close, covariances, shares
from tests.oracle.trellis import Trellis

COVARIANCE_TYPES = ["spherical", "diag", "tied", "full"]


def same_results(theirs, X):
    ours = HMM.from_hmmlearn(theirs)
    close(ours.log_likelihood(X), theirs.score(X))
    close(ours.smooth(X), theirs.predict_proba(X))
    score = Trellis(ours, X).path_score  # with symbols, paths can tie
    close(score(ours.viterbi(X)), score(theirs.predict(X)))


def with_chain(model, rng):
    states = model.n_components
    model.startprob_, model.transmat_ = (
        shares(rng.random(states)),
        shares(rng.random((states,) * 2)),
    )
    return model


@pytest.mark.parametrize("kind", COVARIANCE_TYPES)
@pytest.mark.parametrize("channels", [1, 2, 3])
@pytest.mark.parametrize("components", [None, 1, 2])
def test_gaussians_and_mixtures_set_by_hand_and_fitted(kind, channels, components):
    rng, cells = np.random.default_rng(0), (3, components) if components else (3,)
    model = hmm.GMMHMM(3, components) if components else hmm.GaussianHMM(3)
    model.set_params(covariance_type=kind, n_iter=2, init_params="", random_state=0)
    with_chain(model, rng).means_ = rng.normal(0, 3, (*cells, channels))
    model.weights_ = shares(1 + rng.random(cells))
    model.covars_ = {
        "spherical": rng.uniform(1, 2, cells),
        "diag": rng.uniform(1, 2, (*cells, channels)),
        "tied": covariances(rng, *cells[:-1], channels),
        "full": covariances(rng, *cells, channels),
    }[kind]
    unused = HMM.from_hmmlearn(model)
    X = unused.sample(200, rng=0)[1]
    same_results(model, X)
    assert HMM.from_hmmlearn(model) == unused
    same_results(model.fit(X), X)


@pytest.mark.parametrize(
    ("kind", "name", "values"),
    [
        (hmm.CategoricalHMM, "emissionprob_", [[0.7, 0.3, 0], [0.1, 0.3, 0.6]]),
        (hmm.PoissonHMM, "lambdas_", [[1.0, 30], [6, 22]]),
    ],
)
def test_symbols_and_counts_set_by_hand_and_fitted(kind, name, values):
    model = with_chain(kind(2), np.random.default_rng(0))
    setattr(model, name, np.array(values))
    X = HMM.from_hmmlearn(model).sample(200, rng=0)[1].astype(int)
    same_results(model, X)
    same_results(kind(3, random_state=0).fit(X), X)


@pytest.mark.parametrize(
    ("model", "cause"),
    [(hmm.GaussianHMM(2), "not fitted"), (hmm.MultinomialHMM, "cannot be converted")],
)
def test_what_cannot_be_converted_is_named(model, cause):
    with pytest.raises(ValueError, match=cause):
        HMM.from_hmmlearn(model)
