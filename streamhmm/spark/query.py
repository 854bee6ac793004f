"""The query: pack the rows into parcels, shuffle those by bucket, and run each bucket."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import pandas as pd
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.streaming.state import GroupState, GroupStateTimeout

from streamhmm.engine.fleet import Fleet
from streamhmm.engine.recorder import record
from streamhmm.engine.recorder.records import Records
from streamhmm.engine.recorder.rule import RecorderSettings
from streamhmm.engine.settings import FleetSettings
from streamhmm.formats.records import record_types
from streamhmm.formats.tables.expected import Expected
from streamhmm.learning.online.settings import OnlineEM
from streamhmm.model import arguments
from streamhmm.model.durations.rules import rest_names
from streamhmm.model.hmm import HMM
from streamhmm.spark import columns, frames, parcels
from streamhmm.spark.bucket import Bucket
from streamhmm.spark.job import Job

BUCKETS = 64  # checkpoints made with the default depend on it
MOST_BUCKETS = 1_000_000
RECORD_TYPES = (*(name for name in record.RECORD_TYPES if name != "stale"), "rejected")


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
    rest: str | Sequence[str] | None = None,
    wait: float | timedelta | None = None,
) -> DataFrame:
    """The records of a streaming or batch frame's readings, as a `Fleet` would give them.

    `key` and `time` name columns, and so does `channels`, if the model's own names do not.
    `emit`: the types of record. `buckets`: how many groups the sensors are run and stored in.
    `expire`: the seconds with no reading after which a sensor's stream is ended and forgotten.
    `rest` and `wait`: the resting states and the seconds of rest that end a cycle, if not learned.
    """
    Fleet(model, lag=lag, learn=learn, sensitivity=sensitivity)  # refuses here, not in a task
    patience = None if expire is None else arguments.seconds("expire", expire)
    pause = None if wait is None else arguments.seconds("wait", wait)
    job = Job(
        model.to_bytes(),
        FleetSettings(int(lag), learn, float(sensitivity), None, None),
        RecorderSettings(record_types(emit, RECORD_TYPES), rest_names(rest, model.states), pause),
        arguments.whole("buckets", buckets, 1, MOST_BUCKETS),
        patience if frame.isStreaming else None,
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
    schema = ", ".join(f"{name} {kind}" for name, kind in frames.fields_of(job).items())
    if frame.isStreaming:
        # With Spark's own timeouts a query would drop late rows, or never come to rest.
        written = grouped.applyInPandasWithState(
            partial(_go_on, job), schema, "bucket binary", "append", GroupStateTimeout.NoTimeout
        )
    else:
        written = grouped.applyInPandas(lambda group: _run_whole(job, group), schema)
    return columns.as_records(written, job, frame, key)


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
    records, rejected = _deliver(bucket, group)
    records += bucket.expire()
    if bucket.needs_saving:
        state.update((bucket.save(),))
    yield frames.frame_of(job, records, rejected)


def _run_whole(job: Job, group: pd.DataFrame) -> pd.DataFrame:
    records, rejected = _deliver(bucket := Bucket(job), group)
    return frames.frame_of(job, records + bucket.finish(), rejected)


def _deliver(bucket: Bucket, group: pd.DataFrame) -> tuple[list[Records], list[list[Any]]]:
    """The records of a bucket's parcels, or the rejected rows in the office's."""
    # In the source's order, so that a task that is run again breaks ties of time in the same way.
    contents = list(filter(None, group["parcel"].to_numpy()[group["place"].to_numpy().argsort()]))
    if group["bucket"].iloc[0] == parcels.OFFICE:
        return [], parcels.unpack_rejected(contents)
    return bucket.update(parcels.unpack(contents)) if contents else [], []
