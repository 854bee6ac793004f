"""The other libraries, set up with our models. Each function returns a call to time."""

import functools
import logging
import math

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import inference
from hmmlearn import hmm

from streamhmm import Categorical

try:
    import polars
    import polars_online
except ImportError:  # it needs Python 3.12
    polars_online = None

jax.config.update("jax_enable_x64", True)
logging.getLogger("hmmlearn").setLevel(logging.ERROR)


def hmmlearn_model(model):
    emission = model.emission
    options = {"implementation": "scaling", "init_params": "", "n_iter": 1}
    if isinstance(emission, Categorical):
        peer = hmm.CategoricalHMM(len(model.states), **options)
        peer.emissionprob_ = emission.probabilities
    else:
        full = emission.covariances is not None
        peer = hmm.GaussianHMM(len(model.states), "full" if full else "diag", **options)
        peer.covars_prior = 0.0
        peer.means_ = emission.means
        peer.covars_ = emission.covariances if full else emission.variances
    peer.startprob_, peer.transmat_ = model.initial, model.transitions
    return peer


def hmmlearn(work, model, X):
    """It has no public filter; `score` runs the forward pass and nothing more."""
    peer = hmmlearn_model(model)
    method = {"filter": peer.score, "smooth": peer.predict_proba, "viterbi": peer.predict}[work]
    return lambda: method(X)


def _jax_scores(emission, X, missing):
    if isinstance(emission, Categorical):
        return jnp.log(emission.probabilities).T[X[:, 0]]
    if emission.covariances is not None:
        whiten = np.linalg.inv(np.linalg.cholesky(emission.covariances))
        z = jnp.einsum("kij,tj->tki", whiten, X) - np.einsum("kij,kj->ki", whiten, emission.means)
        constant = -np.linalg.slogdet(2 * math.pi * emission.covariances)[1] / 2
        return constant - (z * z).sum(axis=2) / 2
    precision, means = 1 / emission.variances, emission.means
    constants = np.log(2 * math.pi * emission.variances) + means**2 * precision
    if missing:
        present, X = jnp.isfinite(X), jnp.nan_to_num(X)
    constant = present @ constants.T if missing else constants.sum(axis=1)
    # As matrix products, which is the fastest form for XLA.
    return X @ (means * precision).T - ((X * X) @ precision.T + constant) / 2


def dynamax(work, model, X, lag=None):
    """Compiled with its emissions, and returning only the array that we return."""
    missing = bool(np.isnan(X).any())

    @jax.jit
    def compiled(X):
        chain = jnp.asarray(model.initial), jnp.asarray(model.transitions)
        scores = _jax_scores(model.emission, X, missing)
        if work == "filter":
            return inference.hmm_filter(*chain, scores).filtered_probs
        if work == "smooth":
            return inference.hmm_smoother(*chain, scores).smoothed_probs
        if work == "viterbi":
            return inference.hmm_posterior_mode(*chain, scores)
        return inference.hmm_fixed_lag_smoother(*chain, scores, lag + 1).smoothed_probs[:, 0]

    on_device = jnp.asarray(X)
    return lambda: compiled(on_device).block_until_ready()


def polars_online_hmm(model, X, learn, keys=None):
    """The call returns the filtered rows as a frame. Each is the one before its reading."""
    features = [f"x{channel}" for channel in range(X.shape[1])]
    frame = polars.DataFrame(X, schema=features)
    if keys is not None:
        frame = frame.with_columns(key=keys)
    covariances = model.emission.variances[:, None] * np.eye(X.shape[1])
    spec = polars_online.spec.hmm(
        "hmm",
        features=features,
        n_components=len(model.states),
        covariance_type="diag",
        precision_prior=1e-12,
        learn=learn,
        means=model.emission.means.ravel().tolist(),
        covs=covariances.ravel().tolist(),
        transition=model.transitions.ravel().tolist(),
        half_life=4000.0,
        min_weight=0.0,
        **({} if keys is None else {"group": "key"}),
    )
    columns = [f"filtered_state{state}" for state in range(len(model.states))]
    return lambda: polars_online.ModelBank([spec]).fit_predict(frame).unnest("hmm").select(columns)


def numpy_step(model):
    """One step of the filter as a numpy user would write it: (x) -> (filtered, surprise)."""
    means, transitions = model.emission.means, model.transitions
    halves = -0.5 / model.emission.variances
    constants = -0.5 * np.log(2 * math.pi * model.emission.variances).sum(axis=1)

    def step(predicted, x):
        scores = constants + ((x - means) ** 2 * halves).sum(axis=1)
        best = scores.max()
        joint = predicted * np.exp(scores - best)
        total = joint.sum()
        filtered = joint / total
        np.dot(filtered, transitions, out=predicted)
        return filtered, -(math.log(total) + best)

    return functools.partial(step, model.initial.copy())
