"""Whether a model fits a sensor: a few checks, of which the worst decides."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.learning.evaluation import Evaluation
from streamhmm.presentation import words

WELL, PARTLY, POORLY = range(3)
VERDICTS = "fits well", "fits in part", "fits poorly"
# Each check's figure, past which the model fits in part, and poorly.
ALARM_SHARE = 0.02, 0.2
VISITS = 3.0, 10.0  # times as many as expected, or as few
MISFIT = 0.25, 0.6  # of a channel's whole spread
ERRORS = 0.5, 0.9  # of those that the commonest label makes
FEWEST_READINGS = 30  # that are judged
_CHANCE_VISITS = 5  # that prove nothing, however few were expected


class Reason(NamedTuple):
    grade: int
    sentence: str


def grade_of(reasons: Sequence[Reason]) -> int | None:
    return max((reason.grade for reason in reasons), default=None)


def of_alarms(share: float) -> Reason:
    if not share:
        return Reason(WELL, "No time is spent in alarm.")
    grade, sentence = _graded(share, ALARM_SHARE), f"{words.share(share)} of the time is in alarm"
    return Reason(
        grade, sentence + (": a fault, or a mode that the model lacks." if grade else ".")
    )


def of_visits(states: Sequence[str], seen: IntArray, expected: Array) -> Reason:
    """How often each state is entered. Too seldom may be only a quiet week, and is never poor."""
    often, seldom = seen / (expected + _CHANCE_VISITS), expected / (seen + _CHANCE_VISITS)
    ratios = np.maximum(often, np.minimum(seldom, VISITS[1]))
    worst = int(ratios.argmax())
    if not (grade := _graded(ratios[worst], VISITS)):
        return Reason(WELL, "Each state comes about as often as is expected.")
    times = words.counted(seen[worst], "time")
    expects = f"the model expects {expected[worst]:,.0f}"
    return Reason(grade, f"State “{states[worst]}” is entered {times}, where {expects}.")


def of_readings(misfit: float, worst: str) -> Reason:
    grade = _graded(misfit, MISFIT)
    return Reason(grade, worst if grade else "Each state's readings lie where they are expected.")


def of_labels(scores: Evaluation) -> Reason:
    right, guessed = scores.matched_accuracy, scores.baseline
    grade = _graded((1 - right) / (1 - guessed), ERRORS) if guessed < 1 else WELL
    how = "against" if right > guessed else "no better than the"
    return Reason(
        grade,
        f"The states agree with {words.share(right)} of the labels, {how} "
        f"{words.share(guessed)} of always guessing “{scores.commonest}”.",
    )


def _graded(figure: float, limits: tuple[float, float]) -> int:
    return sum(bool(figure > limit) for limit in limits)
