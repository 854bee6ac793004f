"""log p(reading | state) for every family, from the textbook formulas and SciPy.

An emission is anything with a family's class name and its arguments as attributes.
"""

import numpy as np
from scipy import special, stats


def log_densities(emission, X, last):
    """(T, K), from readings X and the values one step before each, both (T, D)."""
    with np.errstate(all="ignore"):
        return FORMULAS[type(emission).__name__](emission, X, last)


def _over_channels(logs, X):
    """Adds (T, K, D) terms over the channels that are present."""
    logs = np.where(np.isnan(logs), -np.inf, logs)  # an overflow
    return np.where(np.isfinite(X)[:, None], logs, 0.0).sum(axis=2)


def _normal(X, means, variances, covariances):
    if covariances is None:
        return _over_channels(stats.norm.logpdf(X[:, None], means, np.sqrt(variances)), X)
    logs, present = np.zeros((len(X), len(means))), np.isfinite(X)
    for pattern in np.unique(present[present.any(axis=1)], axis=0):
        rows, marginals = (present == pattern).all(axis=1), covariances[:, pattern][..., pattern]
        offsets = X[rows][:, None, pattern] - means[:, pattern]
        white = np.einsum("kij,tkj->tki", np.linalg.inv(np.linalg.cholesky(marginals)), offsets)
        logs[rows] = -((white**2).sum(axis=2) + np.linalg.slogdet(2 * np.pi * marginals)[1]) / 2
    return np.where(np.isnan(logs), -np.inf, logs)


def _gaussian(emission, X, last):
    return _normal(X, emission.means, emission.variances, emission.covariances)


def _mixture(emission, X, last):
    full, terms = emission.covariances, []
    for m, weights in enumerate(emission.weights.T):
        spreads = emission.variances[:, m], None if full is None else full[:, m]
        terms.append(np.log(weights) + _normal(X, emission.means[:, m], *spreads))
    return special.logsumexp(terms, axis=0)


def _student(emission, X, last):
    """SciPy's own squares the reading, and so overflows where this density is still finite."""
    dof, scales = emission.dof, emission.scales
    log_square = 2 * (np.log(abs(X[:, None] - emission.means)) - np.log(scales)) - np.log(dof)
    peaks = stats.t.logpdf(0, dof, scale=scales)
    return _over_channels(peaks - (dof + 1) / 2 * np.logaddexp(0, log_square), X)


def _autoregressive(emission, X, last):
    means, slopes, known = emission.means, emission.coefficients, np.isfinite(last)[:, None]
    centres = np.where(known, means + slopes * (last[:, None] - means), means)
    variances = np.where(known, emission.variances, emission.variances / (1 - slopes**2))
    return _over_channels(stats.norm.logpdf(X[:, None], centres, np.sqrt(variances)), X)


def _poisson(emission, X, last):
    return _over_channels(stats.poisson.logpmf(X[:, None], emission.rates), X)


def _bernoulli(emission, X, last):
    return _over_channels(stats.bernoulli.logpmf(X[:, None], emission.probabilities), X)


def _categorical(emission, X, last):
    positions = np.where(np.isfinite(X[:, 0]), X[:, 0], 0).astype(int)
    return _over_channels(np.log(emission.probabilities.T[positions, :, None]), X)


def _given(emission, X, last):
    return np.where(np.isnan(X), 0.0, X)


def _product(emission, X, last):
    ends = np.cumsum([part.channel_count for part in emission.parts])[:-1]
    pieces = zip(emission.parts, np.hsplit(X, ends), np.hsplit(last, ends), strict=True)
    return sum(log_densities(*piece) for piece in pieces)


FORMULAS = {
    "Autoregressive": _autoregressive,
    "Bernoulli": _bernoulli,
    "Categorical": _categorical,
    "Gaussian": _gaussian,
    "GaussianMixture": _mixture,
    "LogLikelihoods": _given,
    "Poisson": _poisson,
    "Product": _product,
    "StudentT": _student,
}
