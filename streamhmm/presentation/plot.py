"""Readings and their states, drawn with matplotlib."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.presentation import timeline
from streamhmm.presentation.describe import Shown, channel_names

_MARKS = 8000  # in a track: several for each pixel
_COLOURS = np.array(  # as on the pages
    ["#3b82d6", "#14a085", "#e69f00", "#9467d0", "#d670ad", "#8a9a2b", "#a9754f", "#74849a"]
)


def plot(model: Shown, values: Array, seconds: Array, likeliest: IntArray) -> Any:
    try:
        from matplotlib import dates, pyplot
    except ModuleNotFoundError as error:
        raise ImportError("plot needs matplotlib: pip install matplotlib") from error

    x, unit = timeline.positions(seconds)
    shown = timeline.Commonest(model.states, likeliest)
    state = shown.places[likeliest]
    channels = zip(
        channel_names(model), values.T, timeline.symbols_of(model.raw_emission), strict=True
    )
    tracks = [
        timeline.lanes("state", shown.names, x, state, state, _MARKS),
        *(timeline.track(name, x, at, state, symbols, _MARKS) for name, at, symbols in channels),
    ]

    inches = [0.3 + 0.2 * len(t.names) if isinstance(t, timeline.Strips) else 1.5 for t in tracks]
    figure, axes = pyplot.subplots(
        len(tracks),
        sharex=True,
        height_ratios=inches,
        figsize=(10, sum(inches) + 0.3 * len(tracks) + 0.5),
        layout="constrained",
    )
    for ax, track in zip(axes, tracks, strict=True):
        _draw(ax, track, unit)
    if unit == "date":
        axes[-1].xaxis.set_major_formatter(
            dates.ConciseDateFormatter(axes[-1].xaxis.get_major_locator())
        )
    axes[-1].set_xlabel("UTC" if unit == "date" else unit)
    return figure


def _draw(ax: Any, track: timeline.Curve | timeline.Strips, unit: str) -> None:
    def placed(x: Array) -> Any:
        return (x * 1e6).astype("datetime64[us]") if unit == "date" else x

    colours, as_text = _COLOURS[track.state % len(_COLOURS)], {"parse_math": False, "usetex": False}
    if isinstance(track, timeline.Curve):
        breaks = np.flatnonzero(~track.joined)
        x, y = np.insert(track.x, breaks, track.x[breaks]), np.insert(track.y, breaks, np.nan)
        ax.plot(placed(x), y, color="0.75", linewidth=0.6, zorder=1)
        ax.scatter(placed(track.x), track.y, s=6, c=colours, linewidths=0)
    else:
        for colour in np.unique(colours):  # outlined, so that the shortest bar still shows
            mine = colours == colour
            x = np.column_stack([track.x, track.end, track.end])[mine].ravel()
            y = (track.lane[mine, None] + [0, 0, np.nan]).ravel()
            ax.fill_between(placed(x), y - 0.35, y + 0.35, color=colour, linewidth=0.4)
        ax.set_yticks(range(len(track.names)), track.names, **as_text)
        ax.set_ylim(len(track.names) - 0.5, -0.5)
    ax.set_title(track.name, loc="left", fontsize="medium", **as_text)
    ax.spines[["top", "right"]].set_visible(False)
