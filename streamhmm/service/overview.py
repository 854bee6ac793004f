"""A pipeline's sensors as a table for people."""

import numpy as np

from streamhmm.engine.fleet import Fleet
from streamhmm.presentation.terminal import printable
from streamhmm.service.live_route import LiveRoute
from streamhmm.service.pipeline import Pipeline

_HEADER = ["sensor", "readings", "last reading", "state", "alarm", "learning", "largest drift"]


def overview(pipeline: Pipeline, name: str | None = None) -> str:
    routes = pipeline.known_routes() if name is None else {name: pipeline.route_of(None, name)}
    rows = [["route", *_HEADER]]
    for each, route in routes.items():
        shown = each if each in pipeline.routes else f"{each} (not in use)"
        rows += [[shown, *_row(route, key)] for key in sorted(route.tracker.keys())]
    rows = [row[1:] for row in rows] if list(routes) == [""] else rows
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _row(route: LiveRoute, key: str) -> list[str]:
    if not (last := route.tracker.last(key)):
        return [key, "", "", "no value yet" if route.route.model else "warming up", "", "", ""]
    fleet = route.fleet_of(key)
    time = f"{last.time:%Y-%m-%d %H:%M:%S}Z" if last.time else ""
    learning, drift = "on" if fleet.learn else "off", ""
    if fleet.learn and key in fleet:
        learning, drift = "frozen" if fleet.is_frozen(key) else "on", _drift(fleet, key)
    return [
        key,
        str(last.index + 1),
        time,
        last.state or "",
        "on" if last.alarm else "off",
        learning,
        drift,
    ]


def _drift(fleet: Fleet, key: str) -> str:
    drift, model = fleet.drift(key), fleet.model
    sizes = np.nan_to_num(abs(drift.deviations))
    state, channel = at = np.unravel_index(sizes.argmax(), sizes.shape)
    if not sizes[at]:
        return "none"
    name = model.channels[channel] if model.channels else f"channel {channel}"
    return (
        f"{drift.deviations[at]:+.2f} sd: {name} {drift.shift[at]:+.3g} when {model.states[state]}"
    )
