"""Tells, live, which hidden state each sensor is in."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamhmm.emissions.autoregressive import Autoregressive as Autoregressive
    from streamhmm.emissions.bernoulli import Bernoulli as Bernoulli
    from streamhmm.emissions.categorical import Categorical as Categorical
    from streamhmm.emissions.gaussian import Gaussian as Gaussian
    from streamhmm.emissions.log_likelihoods import LogLikelihoods as LogLikelihoods
    from streamhmm.emissions.mixture import GaussianMixture as GaussianMixture
    from streamhmm.emissions.poisson import Poisson as Poisson
    from streamhmm.emissions.product import Product as Product
    from streamhmm.emissions.student import StudentT as StudentT
    from streamhmm.engine.estimates import Estimate as Estimate
    from streamhmm.engine.estimates import Estimates as Estimates
    from streamhmm.engine.fleet import Fleet as Fleet
    from streamhmm.engine.recorder.record import RecordType as RecordType
    from streamhmm.engine.stream import Stream as Stream
    from streamhmm.formats.records import Record as Record
    from streamhmm.learning.evaluation import Evaluation as Evaluation
    from streamhmm.learning.evaluation import evaluate as evaluate
    from streamhmm.learning.online.settings import OnlineEM as OnlineEM
    from streamhmm.model.durations.columns import Cycles as Cycles
    from streamhmm.model.durations.columns import Episodes as Episodes
    from streamhmm.model.hmm import HMM as HMM
    from streamhmm.model.hmm import load as load
    from streamhmm.model.stays import Stays as Stays
    from streamhmm.service.config import Output as Output
    from streamhmm.service.config import Route as Route
    from streamhmm.service.fitting import fit as fit
    from streamhmm.service.monitor import Live as Live
    from streamhmm.service.monitor import monitor as monitor

__version__ = "0.2.0"

# Each name loads at its first use, so that `--help` and programs that need little start quickly.
_HOMES = {
    "HMM": "model.hmm",
    "Autoregressive": "emissions.autoregressive",
    "Bernoulli": "emissions.bernoulli",
    "Categorical": "emissions.categorical",
    "Cycles": "model.durations.columns",
    "Episodes": "model.durations.columns",
    "Estimate": "engine.estimates",
    "Estimates": "engine.estimates",
    "Evaluation": "learning.evaluation",
    "Fleet": "engine.fleet",
    "Gaussian": "emissions.gaussian",
    "GaussianMixture": "emissions.mixture",
    "Live": "service.monitor",
    "LogLikelihoods": "emissions.log_likelihoods",
    "OnlineEM": "learning.online.settings",
    "Output": "service.config",
    "Poisson": "emissions.poisson",
    "Product": "emissions.product",
    "Record": "formats.records",
    "RecordType": "engine.recorder.record",
    "Route": "service.config",
    "Stays": "model.stays",
    "Stream": "engine.stream",
    "StudentT": "emissions.student",
    "evaluate": "learning.evaluation",
    "fit": "service.fitting",
    "load": "model.hmm",
    "monitor": "service.monitor",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'streamhmm' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"streamhmm.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
