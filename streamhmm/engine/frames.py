"""Estimates as a data frame."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamhmm.presentation.describe import Shown, channel_names
from streamhmm.presentation.frames import by_name, frame_of


def to_frame(estimates: Any, model: Shown, lag: int, library: str | None, index: Any) -> Any:
    names = np.array([*model.states, None], object)
    columns = {"index": estimates.index, "state": names[estimates.state].tolist()}
    columns |= by_name("filtered", model.states, estimates.filtered)
    if lag:  # `smoothed` is about an earlier reading than its row's, so say which
        likeliest = np.where(estimates.index < lag, -1, estimates.smoothed.argmax(axis=1))
        columns |= {
            "lagged_index": estimates.index - lag,
            "lagged_state": names[likeliest].tolist(),
        }
    columns |= by_name("smoothed", model.states, estimates.smoothed)
    columns |= {"surprise": estimates.surprise, "alarm": estimates.alarm}
    columns |= by_name("alarm", channel_names(model), estimates.alarm_channels)
    columns["notice"] = estimates.notice
    frame = frame_of(columns, library, ["state", "lagged_state"] if lag else ["state"])
    return frame if index is None or library == "polars" else frame.set_axis(index)
