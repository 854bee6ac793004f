"""Puts the report's parts into one file."""

from pathlib import Path
from string import Template

from streamhmm.presentation import words
from streamhmm.presentation.describe import describe_in_html
from streamhmm.presentation.markup import Markup, html, tag
from streamhmm.presentation.timeline import MOST_NAMES
from streamhmm.web import assets
from streamhmm.web.report import charts, tables
from streamhmm.web.report.findings import Findings

_HERE = Path(__file__).parent
_STYLES = (assets.STATIC / "theme.css", _HERE / "page.css")
_SCRIPTS = (
    assets.PLOTLY,
    assets.STATIC / "plot.js",
    *(_HERE / name for name in ("timeline.js", "histograms.js", "page.js")),
)


def page(findings: Findings, title: str, model_name: str) -> str:
    ranked = sorted(findings.sensors, key=lambda sensor: -sensor.alarms)
    drawn = charts.timelines(findings, ranked)
    sensors = tables.sensors(findings, ranked) if len(ranked) > 1 else ""
    confusion = tables.confusion(findings) if findings.labels else ""
    return Template((_HERE / "page.html").read_text("utf-8")).substitute(
        title=html(title),
        model_name=html(model_name),
        period=html(_period(findings)),
        tiles=tables.tiles(findings),
        left_out=html(_left_out(findings, len(drawn))),
        sensors=_card("Sensors", "sensors", sensors),
        confusion=_card("Confusion matrix", "confusion", confusion),
        states=tables.states(findings),
        transitions=tables.transitions(findings),
        alarms=tables.alarms(findings),
        model=describe_in_html(findings.model),
        data=charts.as_json(findings, drawn),
        styles="".join(path.read_text("utf-8") for path in _STYLES),
        scripts="".join(tag("script", Markup(path.read_text("utf-8"))) for path in _SCRIPTS),
    )


def _card(heading: str, name: str, content: str) -> str:
    return content and tag("section", tag("h2", heading), content, class_="card", id=name)


def _period(findings: Findings) -> str:
    if any(sensor.unit != "date" for sensor in findings.sensors):
        return ""
    start, end = findings.x.min(), findings.x.max()
    return f"{words.moment(start, 'date')} to {words.moment(end, 'date')} UTC, "


def _left_out(findings: Findings, drawn: int) -> str:
    notes = []
    if drawn < len(findings.sensors):
        notes.append(
            f"There is room for {drawn:,} of {len(findings.sensors):,} sensors, those with most "
            "alarms first: name any other with --sensor."
        )
    if len(findings.states.kept) < len(findings.model.states):
        notes.append(f"The tables and histograms have the {MOST_NAMES} commonest states.")
    if len(findings.channels) > charts.MOST_CHANNELS:
        notes.append(f"The first {charts.MOST_CHANNELS} channels are drawn.")
    return " ".join(notes)
