"""Parquet files, as a grid."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from streamhmm.formats.tables.cells import MANY_CELLS, ROOM, CellColumn, Spans
from streamhmm.formats.tables.grid import Grid, Piece

_PIECE_ROWS = 16_384


def parquet_grid(path: Path) -> Grid:
    """Rows are numbered from 1, and a struct's fields are columns such as `energy.power`."""
    try:
        import pyarrow as pa
        from pyarrow.parquet import ParquetFile, read_schema
    except ImportError:
        raise ValueError("Parquet needs an extra: pip install 'streamhmm[parquet]'") from None

    def flat(table: Any) -> Any:
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        return table

    def cells(column: Any) -> CellColumn:
        if pa.types.is_floating(column.type):
            column = column.cast(pa.float64())  # so that the text holds the exact value
        try:
            texts = column.cast(pa.large_string()).fill_null("").combine_chunks()
        except pa.ArrowException:  # lists, maps and bytes are no readings
            return CellColumn.of([""] * len(column))
        if len(texts) < MANY_CELLS:
            return CellColumn(texts.to_pylist())
        _, offsets, content = texts.buffers()
        edges = np.frombuffer(offsets, np.int64)[texts.offset :][: len(texts) + 1]
        return Spans(content.to_pybytes() + ROOM, edges[:-1], edges[1:])

    def pieces() -> Iterator[Piece]:
        first = 1
        with ParquetFile(path) as file:
            for batch in file.iter_batches(_PIECE_ROWS, use_threads=False):
                columns = flat(pa.Table.from_batches([batch])).columns
                yield Piece(np.arange(len(batch)) + first, list(map(cells, columns)))
                first += len(batch)

    return Grid(flat(read_schema(path).empty_table()).column_names, pieces, decimal=".")
