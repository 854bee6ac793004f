"""Tables as people and loggers save them (CSV, JSON lines, Parquet), read as readings."""

from streamhmm.formats.tables.batch import BadRow, Batch
from streamhmm.formats.tables.options import TableOptions
from streamhmm.formats.tables.table import Table

__all__ = ["BadRow", "Batch", "Table", "TableOptions"]
