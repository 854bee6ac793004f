"""A route's sensors: readings in, records out."""

from collections.abc import Sequence

from streamhmm.engine.settings import FleetSettings
from streamhmm.learning.online.settings import OnlineEM
from streamhmm.model.hmm import HMM
from streamhmm.service.tracking.given import GivenModel
from streamhmm.service.tracking.tracker import Tracker


def new_tracker(
    model: HMM | None,
    *,
    states: int | None = None,
    lag: int = 0,
    learn: OnlineEM | None = None,
    sensitivity: float = 1.0,
    channels: Sequence[str] | None = None,
    every: float | None = None,
    route: str | None = None,
) -> Tracker:
    """It compiles the kernels that it needs, which takes seconds if none is cached."""
    settings = FleetSettings(lag, learn, sensitivity, None, None)
    if model is not None:
        tracker = GivenModel(model.replace(every=every) if every else model, settings, route)
        tracker.compile()
        return tracker
    # Fitting is slow to import, and a route with a model needs none of it.
    from streamhmm.service.tracking.cold_start import ColdStart
    from streamhmm.service.tracking.newcomer import Search

    return ColdStart(Search(states, channels and tuple(channels), every), settings, route)
