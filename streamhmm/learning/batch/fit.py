"""Fit a model to recordings: find a good start, refine it by EM, and calibrate the alarm."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamhmm.emissions.base import Emission, shares_of
from streamhmm.emissions.guessing import moments
from streamhmm.emissions.student import StudentT
from streamhmm.features import Window
from streamhmm.kernels.runtime.layout import Array
from streamhmm.learning.batch import held_out, unlabelled
from streamhmm.learning.batch.baum_welch import Climb, Progress
from streamhmm.learning.batch.forms import Form
from streamhmm.learning.batch.jobs import jobs_of
from streamhmm.learning.batch.recordings import Recordings
from streamhmm.learning.batch.starts import Choice
from streamhmm.learning.batch.stays import with_stays
from streamhmm.learning.batch.training import LONG_GAP, Training
from streamhmm.learning.calibration import calibrate
from streamhmm.learning.windows import search as windows
from streamhmm.learning.windows.design import OVERLAP
from streamhmm.learning.windows.fitted import model_of
from streamhmm.learning.with_window import with_window
from streamhmm.model import arguments, inference
from streamhmm.model.hmm import HMM, Seed
from streamhmm.model.readings import Encoder
from streamhmm.model.report import FitReport

MOST_STATES = 1000
SLOWEST_FOR_WINDOWS = 1.0  # seconds between readings, beyond which "auto" keeps to levels
# What is added to every count, and the gain in nats a reading at which EM has converged.
# "free" is the textbook's maximum likelihood, with only enough prior to keep zeros out.
PRECISION = {"shares": (0.1, 1e-6), "free": (1e-5, 1e-8)}


def fit(
    X: Any,
    states: int | None = None,
    *,
    labels: Any = None,
    times: Any = None,
    emission: str | Sequence[str] | Mapping[str, str] = "auto",
    initial: str = "shares",
    rng: Seed = 0,
    channels: Sequence[str] | None = None,
    most_states: int = 16,
    components: int = 2,
    start: HMM | None = None,
    stays: str | bool | None = "auto",
    window: str | int | None = "auto",
    max_iterations: int = 500,
    progress: Progress | None = None,
    draft: bool = False,
) -> HMM:
    """What `streamhmm.fit` does once the recordings are split and held. That has the arguments.

    A `draft` is only to start another fit, and needs no stays, report, alarm or jobs.
    """
    if initial not in tuple(PRECISION):
        raise ValueError(f"initial is {initial!r}, but must be 'shares' or 'free'")
    (pseudocount, tolerance), tell = PRECISION[initial], progress or (lambda stage, share: None)
    if not (
        stays is None or isinstance(stays, bool) or (isinstance(stays, str) and stays == "auto")
    ):
        raise ValueError(f"stays is {stays!r:.40}, but must be 'auto', True or None")
    timed: bool | None = bool(stays)
    plain = start is not None or emission != "auto" or initial == "free"
    hop = None if window in (None, "auto") else _hop_of(window)
    if stays == "auto":
        timed = bool(getattr(start, "stays", None)) if plain else None
    arguments.whole("max_iterations", max_iterations, 1)
    arguments.whole("most_states", most_states, 1, MOST_STATES)
    recordings = Recordings(X, labels, times)
    if start is None:
        channels, columns = recordings.columns(channels)
        form = Form.asked(emission, channels, columns, arguments.whole("components", components, 1))
        like = form.blank()
    elif isinstance(start, HMM) and emission == "auto":
        if start.channels and channels is not None and start.channels != list(channels):
            raise ValueError(
                f"the starting model's channels are {start.channels}: leave channels out"
            )
        channels, like = start.channels or channels, start.raw_emission
    else:
        raise ValueError("start must be an HMM, and sets the family: give no emission with it")
    given, interval, known, names = recordings.encoded(
        Encoder(like, channels), start.interval if start else None, start.states if start else None
    )
    _check_count(states, names, len(given.values), start)
    titles = channels or range(like.channel_count)
    training = Training.of(given, known, Form.of(like).families, titles, pseudocount)
    wild = int(np.isfinite(given.values).sum() - np.isfinite(training.values).sum())

    if hop and (start or timed or set(form.families) - {"auto", "gaussian"}):
        raise ValueError("a window takes channels of numbers, and no other family, start or stays")
    generator, count = np.random.default_rng(rng), len(names) if names else states
    is_open = window == "auto" and not (plain or timed) and set(form.families) == {"auto"}
    found = None
    if hop or (is_open and (interval or 0.0) <= SLOWEST_FOR_WINDOWS):
        seed = rng if isinstance(rng, int) else int(generator.integers(2**31))
        found = windows.search(training, count, most_states, hop, seed, tell)
        if hop and not found:
            raise ValueError(f"X has too few readings in a row for a window of {window}")

    def windowed(model: HMM, front: Window, climb: Climb | None = None) -> HMM:
        model = with_window(
            model.replace(states=names), front, training.readings, channels, interval
        )
        summary = FitReport(
            converged=climb is None or climb.converged,
            iterations=len(climb.history) if climb else 0,
            log_likelihood=inference.log_likelihood(model.plain, _hops(front, training).readings),
            emission=str(Form.of(model.emission)),
            readings=len(training),
            wild=wild,
            window=front.size,
        )
        tell("done", 1.0)
        return model.replace(every=start.every if start else None, anchored=True, report=summary)

    choice = None
    if start is not None and start.front:
        choice = Choice(start.plain, _hops(start.front, training))
        climb = _refine(choice, False, max_iterations, tolerance, tell)
        return windowed(climb.model, start.front, climb)
    if start is not None:
        choice = Choice(start.replace(transitions=start.chain_edges, stays=None), training)
    elif not (found and (hop or found.sure)):
        choice = (
            held_out.search(training, form, len(names), tell)
            if names
            else unlabelled.search(training, form, states, most_states, generator, tell)
        )
    if found and not (choice and _levels_do(choice, found)):
        return windowed(model_of(found, ordered=not names), found.view.front)
    assert choice
    climb = _refine(choice, initial == "free", max_iterations, tolerance, tell)
    model = climb.model
    if initial == "shares":
        visits = climb.found.posteriors.sum(axis=0)
        model = model.replace(initial=shares_of(visits, model.initial, training.restraints))
    if not plain:
        floors = training.restraints.least_variances
        model = model.replace(emission=with_fair_tails(model.emission, floors))
    if names is None:
        model = _in_order(model, climb)
    if draft:
        return model.replace(states=names, channels=channels, interval=interval)
    model = with_stays(model, training, timed)
    report = FitReport(
        converged=climb.converged,
        iterations=len(climb.history),
        log_likelihood=inference.log_likelihood(model, training.readings),
        history=climb.history,
        emission=str(Form.of(model.emission)),
        readings=len(training),
        wild=wild,
        states_tried=choice.states_tried,
        accuracies=dict(choice.accuracies),
        muted=[str(titles[at]) for at in choice.muted],
    )
    model = model.replace(
        states=names,
        channels=channels,
        interval=interval,
        every=start.every if start else None,
        anchored=True,
        report=report,
    )
    model = model.replace(calibration=calibrate(model, training.readings))
    model = model.replace(jobs=jobs_of(model, given))
    tell("done", 1.0)
    return model


def _hop_of(window: Any) -> int:
    return max(1, round(arguments.whole("window", window, OVERLAP) / OVERLAP))


def _hops(front: Window, training: Training) -> Training:
    """The features, each with the label of the reading in the middle of its window."""
    values, steps, ends, _ = front.features(*training.readings)
    labels = None if training.labels is None else training.labels[(ends - front.delay).clip(0)]
    least = np.nan_to_num(np.nanvar(values, axis=0)) / 1e4 + 1e-12
    return Training(values, steps, labels, replace(training.restraints, least_variances=least))


def _levels_do(choice: Choice, found: windows.Found) -> bool:
    """With labels, a window must at least halve the errors, and by more than a few readings."""
    if found.states == 1:
        return len(choice.start.states) > 1
    return 1 - max(choice.accuracies.values(), default=1.0) < 2 * (1 - found.accuracy) + 0.02


def _check_count(
    states: int | None, names: Sequence[str] | None, readings: int, start: HMM | None
) -> None:
    if states is not None:
        arguments.whole("states", states, 1)
    if names is not None and states not in (None, len(names)):
        source = "the starting model has" if start else "the labels name"
        raise ValueError(f"states is {states}, but {source} {len(names)}: leave states out")
    count = len(names) if names else states
    if start is None and count and count > min(readings, MOST_STATES):
        raise ValueError(
            f"{count:,} states are too many: fit takes no more than the readings ({readings:,}), "
            f"and at most {MOST_STATES:,} without a starting model"
        )


def _refine(choice: Choice, free: bool, iterations: int, tolerance: float, tell: Progress) -> Climb:
    model, training = choice.start, choice.training
    climb = Climb(model, training, free)
    if not np.isfinite(climb.found.log_likelihood):
        raise ValueError("the starting model's zeros make these readings or labels impossible")
    if training.steps.max() > LONG_GAP and model.initial.all():
        # The moves that EM imagines inside a long gap outnumber the real ones, and hold it still.
        rough = Climb(model, training.broken_at_long_gaps()).run(iterations, tolerance, tell)
        climb = Climb(rough.model, training, free)
    return climb.run(iterations, tolerance, tell)


def with_fair_tails(emission: Emission, variances: Array) -> Emission:
    """A state that is as narrow as these, such as the floor, gets the heaviest tails.

    It has shown none of its own, and would lose every odd reading, however near, to a state that
    happened to surge: a fridge's lamp would pass for its compressor.
    """
    if not isinstance(emission, StudentT):
        return emission
    narrow = emission.scales**2 <= 1.001 * variances
    dof = np.where(narrow, emission.dof.min(axis=0), emission.dof)
    return StudentT(emission.means, emission.scales, dof)


def _in_order(model: HMM, climb: Climb) -> HMM:
    """States by their mean in the first channel, and where that ties, in the next."""
    means = moments(climb.training.values, climb.found.posteriors)[0]
    order = np.lexsort(means.T[::-1])
    transitions = model.transitions[np.ix_(order, order)]
    return HMM(model.initial[order], transitions, model.emission.of_states(order))
