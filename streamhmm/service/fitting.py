"""`fit` as users call it: recordings are split, put in order and held, and then learned from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from streamhmm.learning.batch import fit as learning
from streamhmm.learning.batch.recordings import Recordings

if TYPE_CHECKING:
    from streamhmm.learning.batch.baum_welch import Progress
    from streamhmm.model.hmm import HMM, Seed


def fit(
    X: Any,
    states: int | None = None,
    *,
    labels: Any = None,
    times: Any = None,
    key: Any = None,
    every: Any = None,
    emission: str | Sequence[str] | Mapping[str, str] = "auto",
    initial: str = "shares",
    rng: Seed = 0,
    channels: Sequence[str] | None = None,
    units: Sequence[str] | None = None,
    most_states: int = 16,
    components: int = 2,
    start: HMM | None = None,
    stays: str | bool | None = "auto",
    window: str | int | None = "auto",
    max_iterations: int = 500,
    progress: Progress | None = None,
) -> HMM:
    """A model of the readings, whose `report` says what was chosen and whether EM converged.

    X is an array, a frame, a mapping of columns, or a list of those for several sequences; then
    `labels` and `times` are lists too. `states` is a count, or None to choose up to `most_states`.
    With `labels` (None or NaN where unknown), the states are the sorted labels, as text.

    A frame's time and key are found as a file's are, and a DatetimeIndex is the times. `key` is a
    column's name or an array, and each key's rows are a sequence. `every` holds each value and
    takes a reading that often, which a log written on change gets unasked. False turns either off.
    `units` are the channels', to which files and messages are later converted.

    `emission` is "auto", "gaussian", "full", "student", "mixture" (of `components`),
    "autoregressive", "poisson", "bernoulli" or "categorical", or one for each channel as a list or
    by name. `initial` is the states' "shares" of the time, or "free" to learn the first reading's.
    `channels` names an array's columns, or picks a frame's. `start` is a model to refine, which
    keeps its family, names and zeros. `progress(stage, share)` is called as the work goes on.

    How long the states last is always noted, as `lengths`. With `stays` "auto", inference uses it
    if held-out readings say that it helps, unless an `emission`, a `start` with no stays or a
    "free" `initial` is named. True uses it regardless, and None never.

    `window` is for states that are rhythms: "auto" chooses one where levels will not do, unless
    the plain model is named as above; a number of readings fixes it; None keeps to levels.
    """
    X, labels, times = (list(x) if isinstance(x, Iterator) else x for x in (X, labels, times))
    recordings, held = Recordings(X, labels, times), dict[str, Any]()
    if key is not None or every or not recordings.are_bare:
        from streamhmm.service.intake.frames import arranged  # which bare arrays need not load

        every = getattr(start, "every", None) if every is None else every
        if found := arranged(recordings, key, every, channels or getattr(start, "channels", None)):
            X, labels, times, channels, held = found
    model = learning.fit(
        X,
        states,
        labels=labels,
        times=times,
        emission=emission,
        initial=initial,
        rng=rng,
        channels=channels,
        most_states=most_states,
        components=components,
        start=start,
        stays=stays,
        window=window,
        max_iterations=max_iterations,
        progress=progress,
    )
    units = start.units if start and units is None else units
    return model.replace(units=units, **held) if units or held else model
