"""The data behind the report's charts, within a size that no recording can exceed."""

from typing import Any

import msgspec
import numpy as np

from streamhmm.presentation import timeline
from streamhmm.web.report import histograms
from streamhmm.web.report.findings import Findings, ReportedSensor

MOST_CHANNELS = 48
_PAGE_MARKS = 72_000  # at up to 50 bytes each, beside Plotly's 5 MB
_TRACK_MARKS = (1200, 12_000)  # from a mark for each pixel to enough for zooming in


def timelines(findings: Findings, ranked: list[ReportedSensor]) -> list[dict[str, Any]]:
    """For as many of the sensors as there is room for."""
    tracks_in_all = len(ranked) * (min(len(findings.channels), MOST_CHANNELS) + 3)
    most = int(np.clip(_PAGE_MARKS / tracks_in_all, *_TRACK_MARKS))
    drawn: list[dict[str, Any]] = []
    room = _PAGE_MARKS
    for sensor in ranked:
        tracks = _tracks(findings, sensor.rows, most)
        room -= sum(len(track.x) + 20 for track in tracks)  # the names take room too
        if drawn and room < 0:
            break
        fields = [track._asdict() for track in tracks]
        thinned = len(findings.x[sensor.rows]) > most
        drawn.append({"key": sensor.key, "unit": sensor.unit, "thinned": thinned, "tracks": fields})
    return drawn


def as_json(findings: Findings, drawn: list[dict[str, Any]]) -> str:
    """Safe inside a script element."""
    stays, channels = histograms.of_stays(findings), histograms.of_channels(findings, MOST_CHANNELS)
    content = {
        "states": findings.states.names,
        "sensors": drawn,
        "channels": [_rounded(each) for each in channels],
        "stays": _rounded(stays),
    }
    encoded = msgspec.json.encode(content, enc_hook=lambda array: array.tolist())
    return encoded.decode().replace("<", "\\u003c")


def _tracks(findings: Findings, rows: slice, most: int) -> list[timeline.Curve | timeline.Strips]:
    x, state, live = findings.x[rows].round(6), findings.state[rows], findings.live
    alarm, surprise = live.alarm[rows].astype(np.int64), live.surprise[rows]
    # An impossible reading is infinitely surprising, and is drawn as high as the highest.
    surprise = np.minimum(surprise, surprise[np.isfinite(surprise)].max(initial=0)).round(3)
    channels = zip(findings.channels, findings.values[rows].T, findings.symbols, strict=True)
    return [
        timeline.lanes("likeliest state", findings.states.names, x, state, state, most),
        timeline.lanes("alarm", ["off", "on"], x, alarm, alarm, most),
        *(
            timeline.track(name, x, values, state, symbols, most)
            for name, values, symbols in list(channels)[:MOST_CHANNELS]
        ),
        timeline.track("surprise, in nats", x, surprise, state, None, most),
    ]


def _rounded(rows: histograms.Histograms) -> dict[str, Any]:
    return rows._asdict() | {"seen": rows.seen.round(5), "expected": rows.expected.round(5)}
