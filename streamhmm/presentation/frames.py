"""Columns as a data frame, of whichever library is installed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from typing import Any

LIBRARIES = ("pandas", "polars")


def by_name(field: str, names: Iterable[str], columns: Any) -> dict[str, Any]:
    return {f"{field}_{name}": column for name, column in zip(names, columns.T, strict=True)}


def frame_of(
    columns: dict[str, Any], library: str | None, texts: Sequence[str], times: Sequence[str] = ()
) -> Any:
    """The columns in `times` hold epoch seconds or NaN, and become datetimes in UTC."""
    if library not in (None, *LIBRARIES):
        raise ValueError(f"library is {library!r}, but must be 'pandas' or 'polars'")
    wanted = [library] if library else LIBRARIES
    backend: Any = next(filter(find_spec, wanted), None)
    if backend is None:
        raise ImportError(f"to_frame needs {' or '.join(wanted)}: pip install {wanted[0]}")
    import narwhals

    moments = {name: (columns[name] * 1e6).round().astype("M8[us]") for name in times}
    frame = narwhals.from_dict(columns | moments, backend=backend)
    if times:
        frame = frame.with_columns(narwhals.col(times).dt.replace_time_zone("UTC"))
    if texts and backend == "polars":  # which would not join nulls to the next batch's names
        frame = frame.with_columns(narwhals.col(texts).cast(narwhals.String))
    return frame.to_native()
