"""Sensors' rows, each compressed by itself, so that an idle one is carried along unopened."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from streamhmm.kernels.runtime.layout import Fields

Table = dict[str, Fields]  # columns, in groups, with a row for each sensor

_CODEC = pa.Codec("lz4_raw")  # Spark takes far longer over a byte of state than this does


@dataclass
class Shelf:
    # Each column's group, name, type and shape, in the order that a row holds them.
    columns: list[Any] = field(default_factory=list)
    rows: dict[str, bytes] = field(default_factory=dict)

    def put(self, keys: list[str], table: Table) -> None:
        self.columns = self.columns or [
            [group, name, column.dtype.newbyteorder("<").str, column.shape[1:]]
            for group, columns in table.items()
            for name, column in columns.items()
        ]
        rows = np.empty(len(keys), self._row_type())
        for group, name, *_ in self.columns:
            rows[f"{group}.{name}"] = table[group][name]
        for key, row in zip(keys, rows.view(np.uint8).reshape(len(keys), -1), strict=True):
            self.rows[key] = _CODEC.compress(row.data, asbytes=True)

    def get(self, keys: Iterable[str]) -> Table:
        row_type = self._row_type()
        opened = (_CODEC.decompress(self.rows[key], row_type.itemsize) for key in keys)
        rows = np.frombuffer(b"".join(opened), row_type)
        table: Table = {}
        for group, name, *_ in self.columns:
            table.setdefault(group, {})[name] = rows[f"{group}.{name}"]
        return table

    def _row_type(self) -> np.dtype[np.void]:
        return np.dtype(
            [(f"{group}.{name}", kind, tuple(shape)) for group, name, kind, shape in self.columns]
        )
