"""Whether the states are rhythms, and if so the window and the states.

A window that is too short takes the phases of a rhythm for states, and one too long blurs stays.
So windows of many lengths vote, and the states that most of them agree on are taken.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamhmm.emissions.gaussian import Gaussian
from streamhmm.emissions.guessing import moments
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.learning.batch import ladder
from streamhmm.learning.batch.baum_welch import Progress
from streamhmm.learning.batch.held_out import FOLDS
from streamhmm.learning.batch.training import Training
from streamhmm.learning.windows import signs
from streamhmm.learning.windows.design import OVERLAP, View, filled, view_of
from streamhmm.model import inference

HOPS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
FEWEST_WINDOWS = 8  # end to end in the readings
FEWEST_READINGS, AMPLE_READINGS = 200, 1000  # between the two, a period must show
STRETCH, STRETCHES = 8192, 16  # of the excerpt of a long recording
MINOR = 0.07  # of the main division's evidence: a division with less is a state's variety
ALIKE = 0.9  # the agreement of two paths that are the same but for their edges
AMPLE_HOP, WINDOWS_A_STAY = 16, 16  # how far a window is lengthened without need
MOSTLY, WHOLLY = 0.8, 0.95  # shares of a channel that two levels explain
LIKELY, UNLIKELY = 1.4, 1.8  # times the evidence of chance, that states need
SPOTS = 500  # readings at which two paths are compared


class Found(NamedTuple):
    view: View
    path: Array  # the state of each of its points, or NaN
    states: int
    sure: bool = True  # if not, it stands only if the readings show no levels
    accuracy: float = 0.0  # held out, with labels


class _Vote(NamedTuple):
    view: View
    rung: ladder.Rung
    weight: float


def search(
    training: Training, states: int | None, most: int, hop: int | None, seed: int, tell: Progress
) -> Found | None:
    """None if levels will do. With a `hop`, they never will."""
    training = training.excerpt(STRETCH, STRETCHES)
    values = _standardised(training.values)
    if not hop and (len(values) < FEWEST_READINGS or not values.size):
        return None
    period, is_ample = 0 if hop else signs.period_of(values), len(values) >= AMPLE_READINGS
    has_levels = not hop and _has_levels(values)
    fine, coarse = (not (hop or has_levels) and _has_rhythm(values, pooled) for pooled in (1, 4))
    rhythmic = bool(hop or fine or coarse)
    if not (rhythmic or _may_have_patterns(values, period, has_levels)):
        return None
    hops = [hop] if hop else [n for n in HOPS if FEWEST_WINDOWS * OVERLAP * n <= len(values)]
    needed = min(period, OVERLAP * hops[-1])
    views = _views(training, [n for n in hops if 4 * OVERLAP * n >= needed], seed, tell)
    if training.labels is not None and states and states > 1:
        return _from_labels(views, training.labels, states)
    if not (hop or period or is_ample):
        return None
    votes, mains = _votes(views, states, most, needed, seed)
    if not votes:
        return None
    view, rung, *_ = _elected(votes, len(values))
    found = Found(view, rung.path.astype(np.float64), states or rung.states)
    if rung.states > 1:
        path = rung.path[_nearest(view, np.arange(len(values)))]
        # A short hum's beats, and the timing of noisy levels, most easily pass for states.
        likely = is_ample if fine else coarse and _on_or_off(values) < MOSTLY
        may_be_levels = not rhythmic and _are_levels(values, path)
        clear = _are_clear(mains, bool(hop) or likely, view.front.channel_count)
        if clear and not (may_be_levels or _are_beats(values, path, period)):
            return found
    if not states:
        found = Found(view, np.zeros(len(rung.path)), 1)
    if hop:
        return found
    is_hum = rhythmic and 0 < period <= view.front.size and is_ample
    return found._replace(sure=fine) if is_hum and found.states == 1 else None


def is_promising(values: Array) -> bool:
    """Whether these are ample readings of a rhythm, at a glance."""
    if len(values) < AMPLE_READINGS or _has_levels(values := _standardised(values)):
        return False
    return _has_rhythm(values, 1) or _has_rhythm(values, 4)


def _has_rhythm(values: Array, pooled: int) -> bool:
    return any(signs.has_rhythm(each, pooled) for each in values.T)


def _on_or_off(values: Array) -> float:
    return max(map(signs.share_of_two_levels, values.T))


def _may_have_patterns(values: Array, period: int, has_levels: bool) -> bool:
    """Levels have no texture to search, unless they come round like a waveform's phases."""
    if has_levels:
        return 0 < period <= signs.STRETCH and _on_or_off(values) < WHOLLY
    is_mostly_level = max(signs.running_median(each).var() for each in values.T) > 1 / 3
    return bool(not is_mostly_level or period or _has_rhythm(values, 16))


def _standardised(values: Array) -> Array:
    """The channels that vary."""
    values = filled(values)
    values = values[:, np.ptp(values, axis=0) > 0]
    return np.asarray((values - values.mean(axis=0)) / values.std(axis=0))


def _are_clear(mains: list[ladder.Rung], likely: bool, channels: int) -> bool:
    """Whether two windows see more than noise gives, or one twice that: among so many, one may.

    With more channels, noise has more ways to differ.
    """
    evidence = sorted(main.in_all / LIKELY if likely else main.by_stay / UNLIKELY for main in mains)
    return bool(max(evidence[-2:][0], evidence[-1] / 2) > ladder.EVIDENCE * channels**0.75)


def _has_levels(values: Array) -> bool:
    """A coarse reading of a slow channel, such as a temperature beside a vibration, is none."""
    steps = [np.ptp(each) / 4 < abs(each[OVERLAP:] - each[:-OVERLAP]).max() for each in values.T]
    return not values.size or any(map(signs.holds_levels, values.T[steps]))


def _views(training: Training, hops: Sequence[int], seed: int, tell: Progress) -> Iterator[View]:
    for at, hop in enumerate(hops):
        tell("trying windows", at / len(hops))
        if len((view := view_of(training, hop, seed + hop)).centres) > 2 * OVERLAP:
            yield view


def _votes(
    views: Iterator[View], states: int | None, most: int, period: int, seed: int
) -> tuple[list[_Vote], list[ladder.Rung]]:
    """The votes, and each window's main division: its rung of two states.

    A window's vote is shared among its rungs, and a longer one weighs a little more.
    Windows longer than all that see states have no vote, so a recording's length adds none.
    """
    votes, mains, counted, blind = list[_Vote](), list[ladder.Rung](), 0, 0
    for view in views:
        points = view.points - view.points.mean(axis=0)
        rungs = ladder.rungs_of(
            points, OVERLAP, max(16, states or most), np.random.default_rng(seed)
        )
        main = rungs[-2] if len(rungs) > 1 else rungs[0]._replace(by_stay=0.0, in_all=0.0)
        ways = view.front.channel_count**0.25  # in which states may differ by chance
        bar = ways * ladder.EVIDENCE
        if view.front.size < period and not (
            main.by_stay > 2 * bar and _usual_stay(main.path) * view.front.hop > 2 * period
        ):
            continue  # it sees the phases of the rhythm, or too little of it
        mains.append(main)
        left = whole = view.front.hop**0.25
        for rung in (rung for rung in rungs if rung.states <= (states or most)):
            minor = ways * MINOR * main.in_all / rung.steady if rung.states > 2 else 0.0
            doubt = bar / rung.by_stay + minor
            share = 1.0 if states else 1 / (1 + doubt**4)
            if weight := left * share:
                votes.append(_Vote(view, rung, weight))
                left -= weight
        if votes[-1].rung.states > 1 or votes[-1].weight < whole / 2:
            counted, blind = len(votes), 0
        elif counted and (blind := blind + 1) == 2:
            break
    return votes[: counted or None], mains


def _usual_stay(path: IntArray) -> float:
    return len(path) / (1 + np.count_nonzero(np.diff(path))) if path.any() else 0.0


def _elected(votes: list[_Vote], size: int) -> _Vote:
    """The path whose mutual information with the others, as a share of their entropy, is most.

    Of the windows that see that path, a longer one costs less and gives a keener alarm, but one
    that is long beside the stays tells changes late.
    """
    heaviest = max(vote.weight for vote in votes)
    votes = [vote for vote in votes if vote.weight > heaviest / 100]
    spots = (np.arange(SPOTS) * (np.sqrt(5) - 1) / 2 % 1 * size).astype(np.int64)
    paths = [vote.rung.path[_nearest(vote.view, spots)] for vote in votes]
    joint = np.array([[_entropy(a * (b.max() + 1) + b) for b in paths] for a in paths])
    apart = joint.diagonal() + joint.diagonal()[:, None]
    agreement = 1 - (2 * joint - apart) / (apart + 1e-9)
    best = int(np.argmax(agreement @ [vote.weight for vote in votes]))
    path, hop = votes[best].rung.path, votes[best].view.front.hop
    stay = hop * _usual_stay(path) or size
    limit = stay / WINDOWS_A_STAY / OVERLAP
    fitting = [
        vote
        for vote, agrees in zip(votes, agreement[best] > ALIKE, strict=True)
        if agrees
        and vote.rung.states == votes[best].rung.states
        and vote.view.front.hop <= min(max(AMPLE_HOP, hop), limit)
    ]
    return max(fitting, key=lambda vote: vote.view.front.hop, default=votes[best])


def _entropy(path: IntArray) -> float:
    shares = np.bincount(path) / len(path)
    return float(-shares @ np.log(shares + 1e-300))


def _nearest(view: View, readings: IntArray) -> IntArray:
    return np.searchsorted(view.centres, readings - view.front.hop // 2).clip(
        max=len(view.centres) - 1
    )


def _are_levels(values: Array, path: IntArray) -> bool:
    """Whether the states differ in some channel's mean or spread."""
    means, variances = moments(values, np.eye(path.max() + 1)[path])
    deviations = np.sqrt(variances) + 1e-9
    return bool(max(np.ptp(means, axis=0).max(), np.ptp(np.log(deviations), axis=0).max()) > 0.4)


def _are_beats(values: Array, path: IntArray, period: int) -> bool:
    """Whether they are one quick, clean rhythm, which slips past the instants of the readings."""
    if not 0 < period <= 4 * signs.LAGS:
        return False
    weights = np.eye(path.max() + 1)[path[signs.LAGS :]]
    products = ((values * np.roll(values, lag, 0))[signs.LAGS :] for lag in range(signs.LAGS))
    echoes = (moments(each, weights)[0] for each in products)
    return bool(max(np.ptp(echo, axis=0).max() for echo in echoes) < 0.025)


def _from_labels(views: Iterator[View], labels: Array, states: int) -> Found | None:
    """The window that best tells, live, the labels of stretches that it has not seen."""
    found = []
    for view in views:
        path, right = labels[view.centres], 0
        now = labels[view.centres + OVERLAP * view.front.hop // 2]
        weights, known = path[:, None] == np.arange(states), np.flatnonzero(np.isfinite(now))
        if len(known) < FOLDS or not weights.any(axis=0).all():
            break
        for tested in np.array_split(known, FOLDS):
            others = weights.astype(np.float64)
            others[max(tested[0] - OVERLAP, 0) : tested[-1] + OVERLAP] = 0.0
            means = moments(view.points, others)[0]
            model = ladder.sticky(Gaussian(means, np.full(means.shape, float(OVERLAP))))
            told = inference.filtered(model, inference.Series(view.points))[tested].argmax(axis=1)
            right += int(np.count_nonzero(told == now[tested]))
        found.append(Found(view, path, states, sure=False, accuracy=right / len(known)))
    best = max(found, key=lambda each: each.accuracy, default=None)
    near = [f for f in found if best and f.accuracy > best.accuracy - 0.015]
    longer = [f for f in near if f is best or f.view.front.hop <= AMPLE_HOP]
    return longer[-1] if longer else None
