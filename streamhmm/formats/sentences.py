"""Records as sentences for people, and many of them as one summary."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from streamhmm.engine.recorder.record import Record, in_words
from streamhmm.formats.meters import meter
from streamhmm.presentation.terminal import printable

TYPES = frozenset(["alarm", "notice", "stale", "cycle", "change", "episode"])
_TOPICS = {  # how a summary counts them, the most urgent first
    "alarm": ("alarm", "alarms"),
    "changed": ("alarm changed", "alarms changed"),
    "stale": ("sensor silent", "sensors silent"),
    "notice": ("notice", "notices"),
    "normal": ("alarm ended", "alarms ended"),
    "finished": ("job finished", "jobs finished"),
    "started": ("job started", "jobs started"),
    "change": ("change of state", "changes of state"),
    "episode": ("stay ended", "stays ended"),
}
_IN_KWH = {"Wh": 1e-3, "kWh": 1.0}
_OUTDATES = {"alarm": "normal", "finished": "started"}
_LINES_A_TOPIC, _CHANNELS, _CHARACTERS = 5, 3, 400
_LATE_SECONDS = 300

# Chats read markup even in plain text, each in its own way, and no one escape suits them all.
_LOOKALIKES = str.maketrans("*`~|_", "\u2217\u02cb\u223c\u2223\u02cd")
_EMPHASIS = re.compile(r"[*`~|]|(?<![^\W_])_|_(?![^\W_])")
_TO_BREAK = re.compile(
    r"(?<=[@<#])(?=\S)"  # mentions, tags and channels
    r"|(?<=\])(?=[(\[:])|(?<=:)(?=//)|(?<=www)(?=\.)"  # links
    r"|(?<=:)(?=[\w+-]+:)|(?<=&)(?=\w+;)"  # emoji and entities
    r"|^(?=\W|\d+[.)] )"  # commands, headings, quotations and lists
)


class Sentence(NamedTuple):
    topic: str  # one of _TOPICS
    sensor: str
    headline: str
    text: str
    time: float | None  # epoch seconds


def sentence(record: Record, units: Mapping[str, str]) -> Sentence:
    """`units` are by channel, where they are known."""
    topic, rest, length = record.type, "", in_words(record.seconds)
    if record.type == "alarm" and not record.alarm:
        topic, what = "normal", "is no longer in alarm"
    elif record.type == "alarm" and record.previous:
        topic, what, rest = "changed", "is still in alarm", f": {record.message}"
    elif record.type == "alarm":
        what, rest = "is in alarm", f": {record.message}"
    elif record.type == "notice":
        what, rest = "did something unusual", f": {record.message}"
    elif record.type == "stale":
        what, rest = "has gone silent", f"; it was {_state(record.state)}" if record.state else ""
    elif record.type == "cycle" and record.running:
        topic = what = "started"
        rest = (left := in_words(record.remaining)) and f", about {left} left"
    elif record.type == "cycle":
        topic = what = "finished"
        rest = (length and f" after {length}") + _totals(record, units)
    elif record.type == "episode":
        what, rest = (
            f"was {_state(record.state)}",
            f" for {length or f'{record.readings} readings'}",
        )
    else:
        what = f"is {'now ' * bool(record.previous)}{_state(record.state)}"
    who = record.key if record.route is None else f"{record.key} ({record.route})"
    headline, time = printable(f"{who} {what}"), record.time.timestamp() if record.time else None
    return Sentence(topic, who, headline, headline + _cut(printable(rest)), time)


def message(sentences: Sequence[Sentence], now: float, *, for_chat: bool) -> tuple[str, str]:
    """A title and a body: one sentence, or a summary of several."""
    shown = inert if for_chat else str
    if len(sentences) == 1:
        [only] = sentences
        title = shown(only.headline).replace("=?", "=\u200b?")  # which starts a code in a header
        return title, shown(only.text) + _when(only, now)
    # A summary leaves lines out, so it must not keep "no longer in alarm" and lose the next alarm.
    outdated = {(x.sensor, _OUTDATES.get(x.topic)): at for at, x in enumerate(sentences)}
    counts = Counter(each.topic for each in sentences)
    listed: dict[str, list[str]] = {topic: [] for topic in _TOPICS}
    for at, each in enumerate(sentences):
        own = listed[each.topic]
        if len(own) < _LINES_A_TOPIC and at >= outdated.get((each.sensor, each.topic), 0):
            own.append(shown(each.text) + _when(each, now))
    lines = [line for own in listed.values() for line in own]  # a phone may show only the first
    title = ", ".join(
        f"{counts[topic]:,} {words[counts[topic] > 1]}"
        for topic, words in _TOPICS.items()
        if counts[topic]
    )
    if more := len(sentences) - len(lines):
        lines.append(f"and {more:,} more")
    return title, "\n".join(lines)


def inert(text: str) -> str:
    """It looks the same, but no chat finds a mention, a link or markup in it."""
    return _TO_BREAK.sub("\u200b", _EMPHASIS.sub(lambda at: at[0].translate(_LOOKALIKES), text))


def _state(name: str | None) -> str:
    return f"in state {name}" if name and name.isdigit() else str(name)


def _totals(record: Record, units: Mapping[str, str]) -> str:
    """The energy, where a channel is a power; else the first channels' means."""
    totals = {name: x for name, x in (record.integrals or {}).items() if math.isfinite(x)}
    meters = [meter([name], units) for name in totals]
    energies = {
        name: f"{_figure(totals[name] * factor * _IN_KWH[unit])} kWh"
        for name, unit, factor in meters
        if unit in _IN_KWH
    }
    if energies:
        parts = [f"{name} {x}" if len(energies) > 1 else x for name, x in energies.items()]
    elif record.seconds and record.seconds > 0:
        parts = [
            f"mean {name} {_figure(total * 3600 / record.seconds)} {units.get(name, '')}".strip()
            for name, total in totals.items()
        ]
    else:
        parts = []
    return "".join(f", {part}" for part in parts[:_CHANNELS])


def _figure(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.{2 + (abs(number) >= 1)}g}"


def _cut(text: str) -> str:
    return text if len(text) <= _CHARACTERS else text[:_CHARACTERS] + "..."


def _when(said: Sentence, now: float) -> str:
    """Old news says how old it is."""
    if said.time is None or now - said.time < _LATE_SECONDS:
        return ""
    return f" (at {datetime.fromtimestamp(said.time, UTC):%Y-%m-%d %H:%M} UTC)"
