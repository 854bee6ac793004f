"""Reads the parameters of an hmmlearn model, without importing hmmlearn."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from streamhmm.emissions.base import Emission
from streamhmm.emissions.categorical import Categorical
from streamhmm.emissions.gaussian import Gaussian
from streamhmm.emissions.mixture import GaussianMixture
from streamhmm.emissions.poisson import Poisson


def converted(model: Any) -> tuple[Any, Any, Emission]:
    """The initial distribution, the transitions and the emission."""
    kinds = [kind.__name__ for kind in type(model).__mro__]
    reader = next((_READERS[kind] for kind in kinds if kind in _READERS), None)
    if reader is None:
        raise ValueError(f"a {kinds[0]} cannot be converted, only a {', '.join(_READERS)}")
    try:
        return model.startprob_, model.transmat_, reader(model)
    except AttributeError as error:
        raise ValueError(f"the {kinds[0]} is not fitted: {error}") from None


def _gaussian(model: Any) -> Emission:
    # `covars_` repeats a fitted spherical model's matrices, and fails before the first use.
    means, spread = np.asarray(model.means_), np.asarray(model._covars_)
    if model.covariance_type in ("spherical", "diag"):
        return Gaussian(means, np.broadcast_to(spread.reshape(len(means), -1), means.shape))
    return Gaussian(means, covariances=np.broadcast_to(spread, (*means.shape, means.shape[-1])))


def _mixture(model: Any) -> Emission:
    means, spread = np.asarray(model.means_), np.asarray(model.covars_)
    if model.covariance_type in ("spherical", "diag"):
        variances = np.broadcast_to(spread.reshape(*means.shape[:2], -1), means.shape)
        return GaussianMixture(model.weights_, means, variances)
    spread = spread[:, None] if model.covariance_type == "tied" else spread
    covariances = np.broadcast_to(spread, (*means.shape, means.shape[-1]))
    return GaussianMixture(model.weights_, means, covariances=covariances)


_READERS: dict[str, Callable[[Any], Emission]] = {
    "GaussianHMM": _gaussian,
    "GMMHMM": _mixture,
    "CategoricalHMM": lambda model: Categorical(model.emissionprob_),
    "PoissonHMM": lambda model: Poisson(model.lambdas_),
}
