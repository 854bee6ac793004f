"""A route's sensors: readings in, records out."""

from collections.abc import Collection, Sequence

from streamhmm.engine.recorder.record import RECORD_TYPES
from streamhmm.engine.recorder.rule import RecorderSettings
from streamhmm.engine.settings import FleetSettings
from streamhmm.learning.online.settings import OnlineEM
from streamhmm.model.durations.rules import rest_names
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
    types: Collection[str] = RECORD_TYPES,
    rest: Sequence[str] | None = None,
    wait: float | None = None,
) -> Tracker:
    """It compiles the kernels that it needs, which takes seconds if none is cached.

    Episodes and cycles are followed only if they are among the `types` that may ever be wanted.
    """
    settings = FleetSettings(lag, learn, sensitivity, None, None)
    recording = RecorderSettings(
        types, rest_names(rest, model.states if model else None), wait, by_hop=True
    )
    if model is not None:
        tracker = GivenModel(
            model.replace(every=every) if every else model, settings, route, recording
        )
        tracker.compile()
        return tracker
    # Fitting is slow to import, and a route with a model needs none of it.
    from streamhmm.service.tracking.cold_start import ColdStart
    from streamhmm.service.tracking.newcomer import Search

    return ColdStart(
        Search(states, channels and tuple(channels), every), settings, route, recording
    )
