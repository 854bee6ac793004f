"""Alarms and notices in words."""

from __future__ import annotations

import math
from itertools import compress
from typing import Literal, NamedTuple

from streamhmm.features.window import LEVEL, LOG_SPREAD
from streamhmm.kernels.alarms import findings as codes
from streamhmm.kernels.runtime.layout import Array
from streamhmm.model.hmm import HMM
from streamhmm.presentation import words
from streamhmm.presentation.describe import channel_names

KINDS = {
    codes.LEVEL: "level",
    codes.SPREAD: "spread",
    codes.STUCK: "stuck",
    codes.PATTERN: "pattern",
    codes.IMPOSSIBLE: "impossible",
    codes.DRIFT: "drift",
    codes.LONG_STAY: "long stay",
    codes.CYCLING: "cycling",
}
SENTENCES = {
    ("alarm", "level"): "{channel} is {value}, usually {low} to {high}{when}",
    ("alarm", "spread"): "{channel} swings widely, now to {value}, usually {low} to {high}{when}",
    ("alarm", "stuck"): "{channel} has been {value} for {low} readings, usually {high} at most",
    ("alarm", "pattern"): "the readings fit no usual pattern: their surprise is {value} nats, "
    "usually {high}{when}",
    ("alarm", "impossible"): "no state can give this reading of {channels}",
    ("alarm", "drift"): "{channel} has drifted to {value}, from {low}{when}",
    ("alarm", "long stay"): "it has {been} for {value}, usually {low} and at most {high}",
    ("alarm", "cycling"): "it has {been} {value} times in a row, every {low}; usually every {high}",
    ("notice", "pattern"): "the readings were more surprising than ever{when}",
}
NOTICES = [  # of a channel, by the figure that left its range
    "{channel} went to {value}, having kept to {low} to {high}",
    "{channel} went to {value}, having kept to {low} to {high}{when}",
    "{channel} has lately averaged {value}, having kept to {low} to {high}",
    "{channel} has lately been {value} from its usual level{when}, having kept to {low} to {high}",
]
# Behind a window, of any feature but a channel's level.
OF_FEATURES = {
    "pattern": "{channel} has a rhythm or texture unlike its usual one{when}",
    "spread": "{channel} has a spread of {value}, usually {low} to {high}{when}",
    "stuck": "{channel} has not changed for {low} readings, usually {high} at most",
    "drift": "{channel} has drifted from its usual spread or rhythm{when}",
}


class Finding(NamedTuple):
    """An alarm that starts, changes its kind or channels, or ends; or a notice."""

    row: int  # of the batch
    type: Literal["alarm", "notice"]
    on: bool  # false at an alarm's end, which has the kind and the channels that it last had
    kind: str
    channels: tuple[str, ...]
    message: str


def finding_size(channels: int) -> int:
    """The floats in which a kernel writes one."""
    return codes.FLAGS + channels


def findings_in(rows: Array, model: HMM) -> list[Finding]:
    return sorted(_finding(row, model) for row in rows.tolist())


def notice_rows(rows: Array) -> list[int]:
    return [int(row) for row in rows[rows[:, codes.EVENT] >= codes.NOTICE, codes.POSITION]]


def _finding(row: list[float], model: HMM) -> Finding:
    names, kind, position = channel_names(model), KINDS[int(row[codes.KIND])], row[codes.POSITION]
    channels = tuple(compress(names, row[codes.FLAGS :]))
    feature: float = LEVEL
    if model.front and kind not in ("long stay", "cycling"):
        row[codes.CHANNEL], feature = divmod(row[codes.CHANNEL], model.front.width)
        kind = _in_own_units(row, kind, feature, model.hop)
    if row[codes.EVENT] == codes.ALARM_OFF:
        subject = f"{_listed(channels)} {'is' if len(channels) == 1 else 'are'} " * bool(channels)
        return Finding(int(position), "alarm", False, kind, channels, f"{subject}back to normal")
    type_: Literal["alarm", "notice"] = "notice" if row[codes.EVENT] >= codes.NOTICE else "alarm"
    if kind in ("long stay", "cycling"):
        return Finding(int(position), type_, True, kind, channels, _of_timing(row, kind, model))
    value, low, high = _figures(row[codes.VALUE], row[codes.LOW], row[codes.HIGH])
    if kind == "stuck":  # the other two are counts
        value, low, high = f"{row[codes.VALUE]:.10g}", *(f"{n:.0f}" for n in row[codes.LOW :][:2])
    state, channel = model.states[int(row[codes.STATE])], int(row[codes.CHANNEL])
    sentence = SENTENCES.get((type_, kind)) or NOTICES[int(row[codes.EVENT]) - codes.NOTICE]
    if feature != LEVEL:
        sentence = OF_FEATURES.get(kind, OF_FEATURES["pattern"])
    message = sentence.format(
        channel=names[channel] if channel < len(names) else None,
        channels=_listed(channels),
        state=state,
        when=f" {'in state' if state.isdigit() else 'when'} {state}" * (len(model.states) > 1),
        value=value,
        low=low,
        high=high,
    )
    if channel < len(names) and (others := [name for name in channels if name != names[channel]]):
        message += f"; {_listed(others)} {'is' if len(others) == 1 else 'are'} off too"
    return Finding(int(position), type_, True, kind, channels, message)


def _in_own_units(row: list[float], kind: str, feature: float, hop: int) -> str:
    """Rewrite the figures of a finding about one of a window's features, and give its kind."""
    figures = slice(codes.VALUE, codes.HIGH + 1)
    if feature == LOG_SPREAD and kind != "stuck":
        row[figures] = [math.exp(min(each, 700)) for each in row[figures]]
    elif kind == "stuck":
        row[codes.LOW], row[codes.HIGH] = row[codes.LOW] * hop, row[codes.HIGH] * hop
    if feature == LEVEL or kind in ("drift", "stuck"):
        return kind
    return "spread" if feature == LOG_SPREAD else "pattern"


def _of_timing(row: list[float], kind: str, model: HMM) -> str:
    state, value = model.states[int(row[codes.STATE])], row[codes.VALUE]
    figures = abs(value), row[codes.LOW], row[codes.HIGH]
    length, low, high = (words.stay(steps * model.hop, model.interval) for steps in figures)
    return SENTENCES["alarm", kind].format(
        been=f"{'not ' * (value < 0)}been {'in state ' * state.isdigit()}{state}",
        value=f"{value:.0f}" if kind == "cycling" else length,
        low=low,
        high=high,
    )


def _listed(names: tuple[str, ...] | list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _figures(*numbers: float) -> list[str]:
    """Rounded alike, to two digits of the second least difference between them, or of the only.

    The first is the figure found, and gets the digits that it needs to differ from the others.
    """
    gaps = sorted(abs(a - b) for a in numbers for b in numbers if 0 < a - b < math.inf)
    decimals = 1 - math.floor(math.log10(gaps[min(1, len(gaps) - 1)])) if gaps else 3
    for other in numbers[1:]:
        if 0 < (gap := abs(numbers[0] - other)) < math.inf:
            decimals = max(decimals, -math.floor(math.log10(gap)))
    return [f"{round(number, max(decimals, 0)) + 0.0:.12g}" for number in numbers]
