"""The query: pack the rows into parcels, shuffle those by bucket, and run each bucket."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import pandas as pd
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.streaming.state import GroupState, GroupStateTimeout

from streamhmm.engine.fleet import Fleet
from streamhmm.formats.tables.expected import Expected
from streamhmm.learning.online.settings import OnlineEM
from streamhmm.model import arguments
from streamhmm.model.hmm import HMM
from streamhmm.spark import columns, parcels
from streamhmm.spark.bucket import Bucket
from streamhmm.spark.job import Job
from streamhmm.spark.records import Columns, rejected_columns

BUCKETS = 64  # checkpoints made with the default depend on it
MOST_BUCKETS = 1_000_000
RECORD_TYPES = ("smoothed", "filtered", "change", "alarm", "rejected")


def track(
    frame: DataFrame,
    model: HMM,
    *,
    key: str,
    time: str,
    lag: int = 0,
    learn: OnlineEM | None = None,
    sensitivity: float = 1.0,
    channels: str | Sequence[str] | None = None,
    emit: str | Iterable[str] = "smoothed",
    buckets: int = BUCKETS,
    expire: float | timedelta | None = None,
) -> DataFrame:
    """The records of a streaming or batch frame's readings, as a `Fleet` would give them.

    `key` and `time` name columns, and so does `channels`, if the model's own names do not.
    `emit`: the types of record. `buckets`: how many groups the sensors are run and stored in.
    `expire`: the seconds with no reading after which a sensor's stream is ended and forgotten.
    """
    Fleet(model, lag=lag, learn=learn, sensitivity=sensitivity)  # refuses here, not in a task
    patience = None if expire is None else arguments.seconds("expire", expire)
    job = Job(
        model.to_bytes(),
        int(lag),
        learn,
        float(sensitivity),
        arguments.whole("buckets", buckets, 1, MOST_BUCKETS),
        patience if frame.isStreaming else None,
        _record_types(emit),
    )
    expected = columns.expected_channels(frame, model, channels, taken=[key, time])
    inputs = [
        columns.key_column(frame, key),
        columns.time_column(frame, time),
        *map(partial(columns.channel_column, frame), *expected),
    ]
    grouped = (
        frame.select(*(column.alias(f"_{number}") for number, column in enumerate(inputs)))
        .mapInArrow(partial(_pack, job, expected), parcels.SCHEMA)
        .groupBy("bucket")
    )
    schema = ", ".join(f"{name} {kind}" for name, kind in columns.record_fields(job).items())
    if frame.isStreaming:
        # With Spark's own timeouts a query would drop late rows, or never come to rest.
        written = grouped.applyInPandasWithState(
            partial(_go_on, job), schema, "bucket binary", "append", GroupStateTimeout.NoTimeout
        )
    else:
        written = grouped.applyInPandas(lambda group: _run_whole(job, group), schema)
    return columns.as_records(written, job, frame, key)


def _record_types(emit: str | Iterable[str]) -> frozenset[str]:
    names = emit.split(",") if isinstance(emit, str) else emit
    types = frozenset(name.strip().lower() for name in names)
    if not types or not types.issubset(RECORD_TYPES):
        raise ValueError(f"cannot emit {emit!r}: choose from {', '.join(RECORD_TYPES)}")
    return types


def _pack(job: Job, channels: Expected, batches: Iterable[Any]) -> Iterator[Any]:
    task = TaskContext.get()
    return parcels.pack(job, channels, task.partitionId() if task else 0, batches)


def _go_on(
    job: Job, _: object, groups: Iterable[pd.DataFrame], state: GroupState
) -> Iterator[pd.DataFrame]:
    saved, group = state.get[0] if state.exists else None, pd.concat(groups)
    if saved is None and not any(group["parcel"]):  # no sensor has ever been here
        return
    bucket = Bucket(job, saved, now=state.getCurrentProcessingTimeMs() / 1000)
    records = _deliver(bucket, group) + bucket.expire()
    if bucket.needs_saving:
        state.update((bucket.save(),))
    yield _frame(job, records)


def _run_whole(job: Job, group: pd.DataFrame) -> pd.DataFrame:
    bucket = Bucket(job)
    return _frame(job, _deliver(bucket, group) + bucket.finish())


def _deliver(bucket: Bucket, group: pd.DataFrame) -> list[Columns]:
    # In the source's order, so that a task that is run again breaks ties of time in the same way.
    contents = list(filter(None, group["parcel"].to_numpy()[group["place"].to_numpy().argsort()]))
    if group["bucket"].iloc[0] == parcels.OFFICE:
        return [rejected_columns(parcels.unpack_rejected(contents))]
    return bucket.update(parcels.unpack(contents)) if contents else []


def _frame(job: Job, records: list[Columns]) -> pd.DataFrame:
    # PySpark pads what it is given with empty rows, and pandas would warn of that in every task.
    warnings.filterwarnings("ignore", "The behavior of DataFrame concatenation", FutureWarning)
    names = columns.record_fields(job)
    frames = [
        pd.DataFrame({name: some.get(name) for name in names})
        for some in records
        if len(some["key"])
    ]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
