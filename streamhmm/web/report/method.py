"""How a recording's page was made, in sentences."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from streamhmm.engine.recorder.record import in_words
from streamhmm.formats.tables import BadRow
from streamhmm.presentation import words
from streamhmm.service.config import Route
from streamhmm.web.report.recording import Recording

_BAD_ROWS = 5


def cautions(
    route: Route, live: bool, sensor: str | None, sensors: int, bad: Sequence[BadRow]
) -> Iterator[str]:
    """What a reader would not assume."""
    if sensor is not None:
        yield f"Only the sensor “{sensor}” is shown, of {sensors:,} in the recording (--sensor)."
    if route.sensitivity != 1:
        yield f"The alarm's sensitivity is {route.sensitivity:g}, not 1 (--sensitivity)."
    if bad:
        yield f"{words.counted(len(bad), 'bad row')} {'were' if bad[1:] else 'was'} left out."
    if live:
        flags = f"--lag {route.lag}" + " --no-learn" * (not route.learn)
        yield f"These are the figures of streamhmm run {flags}."


def of_recording(
    recording: Recording, route: Route, model: str, labels: str | None, bad: Sequence[BadRow]
) -> Iterator[str]:
    missing = ~np.isfinite(recording.values)
    lacking = f", with {words.share(missing.mean())} of the values missing" if missing.any() else ""
    yield f"The model {model} was run on {words.counted(len(missing), 'reading')}{lacking}."
    if route.step:
        yield f"Each last value is held, and read every {in_words(route.step)}."
    if recording.live:
        later = words.counted(route.lag, "later reading")
        yield f"A reading's state is the likeliest given the earlier ones and {later}."
    else:
        yield (
            "A reading's state is the likeliest given the whole recording. streamhmm run sees "
            "only a little ahead, so its states may differ: --lag gives its figures."
        )
    yield "Each sensor learns as it goes." if route.learn else "The model does not learn."
    if route.rest:
        yield f"The states of rest between cycles are {', '.join(route.rest)}."
    if route.wait:
        yield f"A rest of {in_words(cast(float, route.wait))} ends a cycle."
    if labels is not None:
        empty = "" if recording.labels else ", which is empty"
        yield f"The labels are in the column {labels}{empty}."
    if others := len(recording.model.states) - len(recording.shown.kept):
        yield f"The {others:,} rarest states are taken together."
    yield "Time with no data belongs to no state, and to no alarm."
    yield from (f"Line {line:,} was left out: {reason}" for line, reason in bad[:_BAD_ROWS])
