"""Upgrades a bucket of version 1, which held each sensor as one compressed row of named columns."""

from typing import Any

import numpy as np
import pyarrow as pa

from streamhmm.kernels.records.table import FACTS
from streamhmm.kernels.runtime.layout import Fields
from streamhmm.spark.job import Job
from streamhmm.spark.shelf import SENSORS, Shelf
from streamhmm.spark.workbench import Workbench


def rows_to_shelves(body: dict[str, Any]) -> None:
    job, columns, rows = Job.from_fixed(body["job"]), body.pop("columns"), body.pop("rows")
    row_type = np.dtype(
        [(f"{group}.{name}", kind, tuple(shape)) for group, name, kind, shape in columns]
    )
    body["shelves"], keys = [], list(rows)
    for some in (keys[first : first + SENSORS] for first in range(0, len(keys), SENSORS)):
        opened = (pa.decompress(rows[key], row_type.itemsize, "lz4_raw") for key in some)
        table, groups = np.frombuffer(b"".join(opened), row_type), dict[str, Fields]()
        for group, name, *_ in columns:
            groups.setdefault(group, {})[name] = table[f"{group}.{name}"].astype(np.float64)
        body["shelves"] += _shelved(job, some, groups)


def _shelved(job: Job, keys: list[str], groups: dict[str, Fields]) -> list[Shelf]:
    bench, kept, lag = Workbench(job, new=keys), groups.pop("records"), job.settings.lag
    bench.fleet.restore_fields(keys, groups, version=1)
    memories, count = bench.recorder.blank(keys), bench.fleet.counts(keys)
    fields, sensors = memories.fields, np.arange(len(keys))
    fields["count"][:, 0], fields["behind"][:, 0] = count, np.minimum(count, lag)
    fields["state"][:, 0] = np.nan_to_num(kept["state"], nan=-1)
    fields["alarm/channels"][:] = kept["channels"]
    waiting = np.full((len(keys), lag + 1, FACTS + len(memories.channels)), np.nan)
    for index in (count - age for age in range(1, lag + 1)):
        waiting[sensors, index % (lag + 1), :FACTS] = kept["waiting"][sensors, index % lag]
    waiting[sensors, (count - 1) % (lag + 1), FACTS - 1] = kept["alarm"]
    fields["waiting"][:] = waiting.reshape(len(keys), -1)
    bench.recorder.restore(memories)
    return bench.shelve()
