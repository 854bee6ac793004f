"""Reports' values as the floats that the kernels take. A reading is checked here, and only here."""

from collections.abc import Sequence
from math import inf, nan
from typing import Any

import numpy as np

from streamhmm.kernels.intake.desk import UNCHANGED
from streamhmm.kernels.runtime.layout import Array
from streamhmm.model.readings import to_number
from streamhmm.service.config import Route
from streamhmm.service.intake.ledger import Ledger

MOST_FIELDS = 128  # of a sensor with no model and no channels


def checked(rows: Any, route: Route, holds: bool) -> tuple[Any, dict[int, str]]:
    """The values, and why each refused row is. Dicts of a sensor's own fields stay dicts."""
    model, absent = route.model, None
    if model is None and not route.channels:
        return list(rows), {n: why for n, row in enumerate(rows) if (why := _objection(row))}
    table = rows
    if not isinstance(rows, np.ndarray):
        table = np.array(
            rows, object if model and any(model.raw_emission.channel_symbols) else float
        )
        if holds and any(None in row for row in rows):
            absent = np.array([[cell is None for cell in row] for row in rows])
    if model:
        values, refused = model.encoder.checked(table)
    elif table.dtype == object:
        objections = (_objection(dict(enumerate(row))) for row in table.tolist())
        refused = {row: why for row, why in enumerate(objections) if why}
        values = np.full(table.shape, nan)
        for row in set(range(len(table))) - refused.keys():
            values[row] = list(map(to_number, table[row]))
    else:
        values, refused = table, {}
    if table is rows:
        values = np.where(values == inf, nan, values) if holds else values
    elif absent is not None:
        values = np.where(absent, UNCHANGED, values)
    return values, refused


def own_columns(rows: Sequence[dict[str, Any]], owners: Any, ledger: Ledger, holds: bool) -> Array:
    """Each sensor's fields in its own columns. Those that come after it has too many are left."""
    assert ledger.fields is not None
    table, blank = [], UNCHANGED if holds else nan
    for owner, row in zip(list(owners), rows, strict=True):
        names = ledger.fields[owner]
        if (given := list(row)) != names and len(names) < MOST_FIELDS and not _objection(row):
            names += [name for name in given if name not in names][: MOST_FIELDS - len(names)]
        cells = (row.get(name, blank) for name in names)
        table.append([cell if type(cell) is float else nan for cell in cells])
    width = max([ledger.held.shape[1], *map(len, table)])
    if width > ledger.held.shape[1]:
        ledger.resize(len(ledger.rows), width)
    return np.array([row + [blank] * (width - len(row)) for row in table]).reshape(-1, width)


def empty_cells_unchanged(values: Array) -> Array:
    """In a table an empty cell has not changed, unless the whole row is empty."""
    has_value = np.isfinite(values).any(axis=1, keepdims=True)
    return np.where(np.isnan(values) & has_value, UNCHANGED, values)


def _objection(row: dict[Any, Any]) -> str | None:
    if len(row) > MOST_FIELDS:
        return f"the reading has over {MOST_FIELDS} numbers: choose with --channels"
    if str in set(map(type, row.values())):
        return f"{row!r:.100} is not numbers: for other readings, fit a model and give that"
    return None
