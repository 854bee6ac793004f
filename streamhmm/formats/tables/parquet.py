"""Parquet files, as a grid."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamhmm.formats.tables.grid import Block, Grid

_BLOCK_ROWS = 4096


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

    def cells(column: Any) -> Any:
        if pa.types.is_floating(column.type):
            column = column.cast(pa.float64())  # so that the text holds the exact value
        try:
            return column.cast(pa.string()).fill_null("").to_pylist()
        except pa.ArrowException:  # lists, maps and bytes are no readings
            return [""] * len(column)

    def blocks() -> Iterator[Block]:
        first = 1
        with ParquetFile(path) as file:
            for batch in file.iter_batches(_BLOCK_ROWS, use_threads=False):
                columns = flat(pa.Table.from_batches([batch])).columns
                rows = list(zip(*map(cells, columns), strict=True))
                yield Block(range(first, first + len(rows)), rows)
                first += len(rows)

    return Grid(flat(read_schema(path).empty_table()).column_names, blocks, decimal=".")
