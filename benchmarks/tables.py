"""How fast tables are read, beside one thread of polars, which is told how each is written."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import print_table, race
from streamhmm.formats.tables import Table

ROWS = 1_000_000
ISO, GERMAN = "%Y-%m-%dT%H:%M:%S", "%d.%m.%Y %H:%M:%S"


def saved_forms():
    """By name, how to write a table and how polars reads it."""
    values = np.random.default_rng(0).normal(5, 3, (3, ROWS))
    times = (np.datetime64("2026-01-01T00:00:00") + np.arange(ROWS)).astype("M8[ms]")
    exact = pl.DataFrame({"time": times, **dict(zip("abc", values, strict=True))})
    short = exact.with_columns(pl.col(*"abc").round(4))

    def csv(frame, time=ISO, **dialect):
        def read(path):
            frame = pl.read_csv(path, **dialect)
            return frame["time"].str.to_datetime(time) if time else frame

        return lambda path: frame.write_csv(path, datetime_format=time, **dialect), read

    def keyed(count):
        return short.with_columns(key=pl.format("pump{}", pl.int_range(ROWS) % count))

    written = short.with_columns(pl.col("time").dt.strftime(ISO))
    return {
        "CSV, ISO times, 4 decimals": csv(short),
        "17 digits": csv(exact),
        "Epoch milliseconds": csv(short.with_columns(pl.col("time").dt.epoch("ms")), None),
        "Semicolons, decimal commas": csv(short, GERMAN, separator=";", decimal_comma=True),
        "10 keys": csv(keyed(10)),
        "20,000 keys": csv(keyed(20_000)),
        "Newest first": csv(short.reverse()),
        "JSON lines": (written.write_ndjson, lambda p: pl.read_ndjson(p)["time"].str.to_datetime()),
        "Parquet": (short.write_parquet, pl.read_parquet),
    }


def rows(path):
    for name, (write, read) in saved_forms().items():
        write(path)
        runs = {"ours": lambda: sum(map(len, Table(path))), "polars": lambda read=read: read(path)}
        assert runs["ours"]() == ROWS
        seconds = race(runs, rounds=2)
        yield name, f"{seconds['ours']:.2f}", f"{seconds['polars']:.2f}"


def main():
    with tempfile.TemporaryDirectory() as folder:
        print_table(["A million rows", "Seconds", "polars"], rows(Path(folder, "table")))
