"""Estimates as a data frame."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any

import numpy as np

from streamhmm.presentation.describe import Shown, channel_names

LIBRARIES = ("pandas", "polars")


def to_frame(estimates: Any, model: Shown, lag: int, library: str | None) -> Any:
    if library not in (None, *LIBRARIES):
        raise ValueError(f"library is {library!r}, but must be 'pandas' or 'polars'")
    wanted = [library] if library else LIBRARIES
    backend: Any = next(filter(find_spec, wanted), None)
    if backend is None:
        raise ImportError(f"to_frame needs {' or '.join(wanted)}: pip install {wanted[0]}")
    import narwhals

    def by_name(field: str, names: Any, columns: Any) -> dict[str, Any]:
        return {f"{field}_{name}": column for name, column in zip(names, columns.T, strict=True)}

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
    frame = narwhals.from_dict(columns, backend=backend)
    if backend == "polars":  # which would not join a column of nulls to the next batch's names
        texts = ["state", "lagged_state"] if lag else ["state"]
        frame = frame.with_columns(narwhals.col(texts).cast(narwhals.String))
    return frame.to_native()
