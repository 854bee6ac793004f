"""The data behind a sensor's chart, in a number of marks that no recording can exceed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamhmm.presentation import timeline
from streamhmm.web.report.account import MOST_CHANNELS, Account, Envelope, Incident
from streamhmm.web.report.answer import sentence_of
from streamhmm.web.report.pieces import colour_of, spoken


def strip(account: Account, most: int) -> dict[str, Any]:
    """Its states and its alarms."""
    pieces = np.concatenate([np.empty((0, 2)), *map(account.pieces, account.alarms)])
    marks = timeline.stacked(pieces[:, 0], pieces[:, 1], np.zeros(len(pieces), np.int64), most)
    start, end, state, height = timeline.stacked(*account.visits, most)
    return {
        "name": account.name,
        "extent": account.extent,
        "unit": account.wording.unit,
        "states": list(map(spoken, account.states)),
        "colours": list(map(colour_of, range(len(account.states)))),
        "bars": np.column_stack([start, end, state, height]).round(3),
        "marks": np.column_stack(marks[:2]).round(3),
    }


def chart(account: Account, listed: Sequence[Incident], most: int) -> dict[str, Any]:
    """With its channels too, and all that a listed alarm's row leads to."""
    blamed = [name for each in listed for name in each.channels if name in account.channels]
    room = list(dict.fromkeys([*blamed, *account.channels]))[:MOST_CHANNELS]
    channels = [name for name in account.channels if name in room]
    incidents = [_incident(account, each) for each in listed]
    tracks = list(account.tracks(channels, most, [each["range"] for each in incidents]))
    ends = ((job.start, account.extent[1] if job.end is None else job.end) for job in account.jobs)
    start, end = np.array(list(ends)).reshape(-1, 2).T
    jobs = timeline.stacked(start, end, np.zeros(len(start), np.int64), most)
    return strip(account, most) | {
        "jobs": np.column_stack(jobs[:2]).round(3),
        "tracks": [lane for track in tracks for lane in _lanes(track)],
        "incidents": incidents,
    }


def _incident(account: Account, incident: Incident) -> dict[str, Any]:
    """It is shown up to its first outage, with as long again on each side."""
    pieces = account.pieces(incident)
    start, end = pieces[0].tolist() if len(pieces) else (incident.start, incident.start)
    margin = max(end - start, account.closest)
    return {
        "range": (max(start - margin, account.extent[0]), min(end + margin, account.extent[1])),
        "span": (start, end),
        "channels": incident.channels,
        "sentence": f"{account.wording.moment(incident.start)}: {sentence_of(incident)}",
    }


def _lanes(track: timeline.Curve | timeline.Strips | Envelope) -> list[dict[str, Any]]:
    if isinstance(track, timeline.Strips):
        spans = np.column_stack([track.x, track.end]).round(3)
        return [
            {"name": track.name, "symbol": name, "spans": spans[track.lane == lane]}
            for lane, name in enumerate(track.names)
            if lane in track.lane
        ]
    breaks = np.flatnonzero(~track.joined[1:]) + 1
    line = {"x": np.insert(track.x, breaks, track.x[breaks]).round(6)}
    for name in "y", "low", "high":
        if (values := getattr(track, name, None)) is not None:
            line[name] = np.insert(values, breaks, np.nan)
    return [{"name": track.name, "line": line, "symbols": getattr(track, "symbols", None)}]
