"""Puts the report's parts into one file."""

from collections.abc import Sequence
from datetime import timezone, tzinfo
from pathlib import Path
from string import Template
from typing import Any

import msgspec
import numpy as np

from streamhmm import __version__
from streamhmm.presentation.describe import describe_in_html
from streamhmm.presentation.markup import Markup, html, tag
from streamhmm.web import assets
from streamhmm.web.report import answer, charts, evidence, overview
from streamhmm.web.report.account import MOST_CHANNELS, Account, Subject
from streamhmm.web.report.pieces import card, columns
from streamhmm.web.report.recording import RecordedAccount

_HERE = Path(__file__).parent
_STYLES = assets.STATIC / "theme.css", assets.STATIC / "chart.css", _HERE / "page.css"
_SCRIPTS = assets.STATIC / "chart.js", _HERE / "page.js"

# The sensors that have parts of their own share the marks and the rows, within these bounds.
_MOST_PARTS, _PARTS_BYTES = 100, 3_500_000
_PAGE_MARKS, _TRACK_MARKS = 60_000, (600, 12_000)  # up to enough for zooming in
_PAGE_ROWS, _TABLE_ROWS = 1500, (30, 300)
_STRIP_MARKS = 400


def page(subject: Subject) -> str:
    accounts = overview.ranked(subject.accounts)
    chosen = accounts[:_MOST_PARTS]
    tracks = sum(min(len(account.channels), MOST_CHANNELS) + 2 for account in chosen)
    marks = int(np.clip(_PAGE_MARKS / tracks, *_TRACK_MARKS))
    rows = int(np.clip(_PAGE_ROWS / len(chosen), *_TABLE_ROWS))

    parts, drawn, room = list[Markup](), list[msgspec.Raw](), _PARTS_BYTES
    for account in chosen:
        alarms, notices = answer.listed(account, rows)
        part, chart = _part(account, rows), _json(charts.chart(account, alarms + notices, marks))
        if (room := room - len(part) - len(chart)) < 0 and parts:
            break
        parts.append(part)
        drawn.append(msgspec.Raw(chart))
    data: dict[str, Any] = {"zone": _zone_name(subject.zone), "sensors": drawn, "strips": None}
    if len(accounts) > 1:
        data["strips"] = [charts.strip(each, _STRIP_MARKS) for each in accounts[: len(parts)]]
        parts.insert(0, _overview(accounts, len(parts), rows))

    method = [*subject.cautions, *subject.method, f"Made by streamhmm {__version__}."]
    return Template((_HERE / "page.html").read_text("utf-8")).substitute(
        title=html(subject.title),
        period=html(_period(subject)),
        cautions=html(*(tag("p", each, class_="caution") for each in subject.cautions)),
        first=parts[0],
        others=html(*(tag("template", part) for part in parts[1:])),
        method=html(*(tag("li", sentence) for sentence in method)),
        data=_json(data).decode().replace("<", "\\u003c"),
        styles="".join(path.read_text("utf-8") for path in _STYLES),
        scripts="".join(tag("script", Markup(path.read_text("utf-8"))) for path in _SCRIPTS),
    )


def _part(account: Account, rows: int) -> Markup:
    if not len(account.lengths):
        return tag("div", answer.verdict(account), class_="part")
    drawn = f"Of {len(account.channels):,} channels, {MOST_CHANNELS} are drawn. "
    lists = answer.cycles(account, rows), answer.alarms(account, rows)
    cards: list[str] = [
        answer.verdict(account),
        answer.tiles(account),
        answer.states(account),
        columns(*lists) if account.alarms else html(*lists),
        _chart("Readings", drawn * (len(account.channels) > MOST_CHANNELS)),
    ]
    if isinstance(account, RecordedAccount):
        scores, shown = account.recording.scores(account.rows), account.recording.shown
        cards += [
            columns(answer.episodes(account, rows), evidence.confusion(scores, shown)),
            evidence.channels(account),
            columns(evidence.stays(account), evidence.transitions(account)),
        ]
    else:
        cards.append(answer.episodes(account, rows))
    if account.model:
        tables = tag("div", Markup(describe_in_html(account.model)), class_="scrolling")
        summary = tag("summary", tag("h2", "The model's parameters"))
        cards.append(tag("details", summary, tables, class_="card", id="model"))
    return tag("div", *cards, class_="part")


def _overview(accounts: Sequence[Account], drawn: int, rows: int) -> Markup:
    cards: list[str] = [
        overview.verdict(accounts),
        overview.tiles(accounts),
        overview.sensors(accounts, drawn),
        overview.alarms(accounts, drawn, rows),
        _chart("States over time"),
    ]
    if isinstance(first := accounts[0], RecordedAccount):
        heading, recording = "Labels of all the sensors together", first.recording
        cards.append(evidence.confusion(recording.scores(), recording.shown, heading))
    return tag("div", *cards, class_="part")


def _chart(heading: str, note: str = "") -> Markup:
    return card(
        "readings",
        heading,
        tag("noscript", tag("p", "The chart needs JavaScript.")),
        tag("p", id="chosen"),
        tag("div", id="timeline"),
        note=f"{note}Drag or pinch to zoom. Alarms are hatched.",
    )


def _period(subject: Subject) -> str:
    dated = [account for account in subject.accounts if account.wording.unit == "date"]
    if not dated:
        return ""
    start, end = min(each.extent[0] for each in dated), max(each.extent[1] for each in dated)
    moment = dated[0].wording.moment
    return f"{moment(start)} to {moment(end, start)}, {subject.zone}"


def _zone_name(zone: tzinfo) -> str:
    """As browsers know it. The older ones take an offset only by these names, of whole hours."""
    if not isinstance(zone, timezone):
        return str(zone)
    hours = zone.utcoffset(None).total_seconds() / 3600
    return f"Etc/GMT{-hours:+.0f}" if hours % 1 == 0 and -12 <= hours <= 14 else str(zone)[3:]


def _json(content: object) -> bytes:
    return msgspec.json.encode(content, enc_hook=lambda array: array.tolist())
