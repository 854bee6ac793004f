"""Records as the data frames that the tasks write. `columns.as_records` finishes them."""

import warnings
from collections.abc import Sequence
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from streamhmm.engine.recorder.record import Record
from streamhmm.engine.recorder.records import TABLE_TYPES, Records
from streamhmm.kernels.records import table as at
from streamhmm.spark.job import Job

Columns = dict[str, Any]  # a state is its position in the model


def fields_of(job: Job) -> dict[str, str]:
    """With Spark's types. Every number is a float, the one type that PySpark does not box."""
    numbers = ["index", "micros", "state", "surprise", "alarm", *shares_of(job)]
    fields = {"key": "string"} | dict.fromkeys(numbers, "double")
    if job.emit != {"smoothed"}:
        # A rare record comes as JSON too, for the fields that only its type has.
        fields |= {"type": "string", "previous": "double", "json": "string"}
    return fields | ({"reason": "string"} if "rejected" in job.emit else {})


def shares_of(job: Job) -> list[str]:
    return [f"p{state}" for state in range(len(job.model.states))]


def frame_of(job: Job, batches: Sequence[Records], rejected: Sequence[Sequence[Any]]) -> Any:
    """`rejected` has the key, the time and the reason of each such row."""
    parts = [_of_table(job, records) for records in batches if len(records.table)]
    parts += [_of_rare(job, records.rare) for records in batches if records.rare]
    parts += [_of_rejected(rejected)] if rejected else []
    # PySpark pads what it is given with empty rows, and pandas would warn of that in every task.
    warnings.filterwarnings("ignore", "The behavior of DataFrame concatenation", FutureWarning)
    frames = [pd.DataFrame({name: part.get(name) for name in fields_of(job)}) for part in parts]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def _of_table(job: Job, records: Records) -> Columns:
    table = records.table
    return {
        "type": np.array(TABLE_TYPES, object)[records.whole(at.TYPE)],
        "key": records.names.keys[records.whole(at.SENSOR)],
        "index": table[:, at.INDEX],
        "micros": np.rint(table[:, at.TIME] * 1e6),
        "state": table[:, at.STATE],
        "surprise": table[:, at.SURPRISE],
        "alarm": table[:, at.ALARM],
        "previous": table[:, at.PREVIOUS],
        **dict(zip(shares_of(job), table[:, at.PROBABILITIES :].T, strict=True)),
    }


def _of_rare(job: Job, records: Sequence[Record]) -> Columns:
    states = job.model.states
    numbers = [
        [
            record.index,
            np.rint(record.time.timestamp() * 1e6) if record.time else nan,
            states.index(record.state) if record.state else nan,
            record.surprise,
            record.alarm,
            *(record.probabilities.get(state, nan) for state in states),
        ]
        for record in records
    ]
    names = ["index", "micros", "state", "surprise", "alarm", *shares_of(job)]
    return {
        "type": [record.type for record in records],
        "key": [record.key for record in records],
        "json": [record.to_json() for record in records],
        **dict(zip(names, np.array(numbers, float).T, strict=True)),
    }


def _of_rejected(rows: Sequence[Sequence[Any]]) -> Columns:
    keys, times, reasons = np.array(rows, object).T
    micros = np.rint(times.astype(float) * 1e6)
    return {"type": "rejected", "key": keys, "micros": micros, "reason": reasons}
