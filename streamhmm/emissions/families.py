"""Every family, by its name in a model file."""

from collections.abc import Callable

from streamhmm.emissions.autoregressive import Autoregressive
from streamhmm.emissions.base import Emission
from streamhmm.emissions.bernoulli import Bernoulli
from streamhmm.emissions.categorical import Categorical
from streamhmm.emissions.gaussian import Gaussian
from streamhmm.emissions.guessing import Evidence
from streamhmm.emissions.log_likelihoods import LogLikelihoods
from streamhmm.emissions.mixture import GaussianMixture
from streamhmm.emissions.poisson import Poisson
from streamhmm.emissions.product import Product
from streamhmm.emissions.student import StudentT

_ALL: list[type[Emission]] = [
    Autoregressive,
    Bernoulli,
    Categorical,
    Gaussian,
    GaussianMixture,
    LogLikelihoods,
    Poisson,
    Product,
    StudentT,
]
FAMILIES = {kind.family: kind for kind in _ALL}

# By the name that `fit` knows each form of a family by.
GUESSES: dict[str, Callable[[Evidence], Emission]] = {
    "gaussian": Gaussian.guess,
    "full": Gaussian.guess_full,
    "student": StudentT.guess,
    "mixture": GaussianMixture.guess,
    "autoregressive": Autoregressive.guess,
    "poisson": Poisson.guess,
    "bernoulli": Bernoulli.guess,
    "categorical": Categorical.guess,
}
