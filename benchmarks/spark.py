"""`track` on Spark, beside a stateful job that groups the same rows and only passes them on."""

import os
import shutil
import statistics
import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table
from benchmarks.workloads import model_of, readings_of
from streamhmm import OnlineEM

MODEL = model_of(4, 3).replace(channels=["a", "b", "c"], interval=1.0)
SCHEMA = "key string, time timestamp, a double, b double, c double"
LAG, BUCKETS, WARM_UP, BATCHES = 10, 16, 3, 8
# After this start a learner has had an update, and is halfway to the next, as in the long run.
FIRST_READINGS = 256 + 80


def write_batches(folder, sizes):
    """A file for each micro-batch, from its counts of sensors and of readings for each."""
    import pyarrow as pa
    from pyarrow import parquet

    folder.mkdir()
    start = 1_800_000_000
    for number, (sensors, readings) in enumerate(sizes):
        seconds, sensor = np.divmod(np.arange(sensors * readings), sensors)
        values = readings_of(MODEL, len(sensor)).reshape(sensors, readings, -1)[sensor, seconds]
        columns = {
            "key": np.char.add("sensor", sensor.astype(str)),
            "time": pa.array((start + seconds) * 10**6, pa.timestamp("us", "UTC")),
            **dict(zip(MODEL.channels, values.T, strict=True)),
        }
        path = folder / f"{number}.parquet"
        parquet.write_table(pa.table(columns), path, row_group_size=20_000)
        os.utime(path, (number + 1, number + 1))  # Spark takes the oldest first
        start += readings


def passed_through(frame):
    from pyspark.sql import functions

    def count(_, groups, state):
        warnings.simplefilter("ignore", FutureWarning)  # pandas' of PySpark, in every task
        rows = state.get[0] if state.exists else 0
        for group in groups:
            rows += len(group)
            yield group.drop(columns="bucket")
        state.update((rows,))

    return (
        frame.withColumn("bucket", functions.pmod(functions.hash("key"), functions.lit(BUCKETS)))
        .groupBy("bucket")
        .applyInPandasWithState(count, SCHEMA, "rows long", "append", "NoTimeout")
    )


def tracked(**settings):
    from streamhmm.spark import track

    settings = {"lag": LAG, "buckets": BUCKETS} | settings
    return lambda frame: track(frame, MODEL, key="key", time="time", **settings)


def race(spark, sizes, jobs):
    """Each job's median seconds from finding a micro-batch to committing it. They take turns."""
    with tempfile.TemporaryDirectory() as scratch:
        write_batches(Path(scratch, "all"), sizes)
        queries = {}
        for number, job in enumerate(jobs):
            (folder := Path(scratch, f"in{number}")).mkdir()
            writer = job(spark.readStream.schema(SCHEMA).parquet(str(folder))).writeStream
            queries[folder] = writer.start(format="noop", checkpointLocation=f"{folder}.checkpoint")
        for name in (f"{number}.parquet" for number in range(len(sizes))):
            for folder, query in queries.items():
                (folder / name).hardlink_to(Path(scratch, "all", name))
                query.processAllAvailable()
        seconds = []
        for query in queries.values():
            query.stop()
            batches = [batch for batch in query.recentProgress if batch.numInputRows][WARM_UP:]
            seconds.append(statistics.median(batch.batchDuration for batch in batches) / 1000)
        return seconds


def rates(spark):
    jobs = {
        "Passing rows through": passed_through,
        "`track`": tracked(),
        "`track`, learning": tracked(learn=OnlineEM()),
        "`track`, 64 buckets": tracked(buckets=64),
    }
    for sensors, readings in [(1000, 300), (5000, 10)]:
        sizes = [(sensors, max(readings, FIRST_READINGS))] + [(sensors, readings)] * (BATCHES - 1)
        seconds = race(spark, sizes, jobs.values())
        for name, taken in zip(jobs, seconds, strict=True):
            rate = sensors * readings / taken
            yield f"{sensors:,} x {readings}", name, f"{rate:,.0f}", f"{seconds[0] / taken:.0%}"


def idle_sensors(spark):
    jobs = [
        tracked(buckets=64),
        tracked(buckets=1024),
        tracked(buckets=64, learn=OnlineEM()),
        tracked(buckets=64, expire=86_400),
    ]
    for seen in 10, 100_000:
        sizes = [(seen, 1)] + [(10, 100)] * (BATCHES - 1)
        seconds = race(spark, sizes, jobs)
        yield f"{seen:,}", *(f"{taken:.2f}" for taken in seconds)


def main(cores=None):
    if not find_spec("pyspark"):
        return print("Not run: it needs the spark extra, pip install 'streamhmm[spark]'.\n")
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        return print("Not run: Spark needs Java 17 or later, and there is no java on the PATH.\n")
    from benchmarks.spark_session import session

    alone = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores or alone)
    # So that the queries which wait for their turn take nothing from the one that runs.
    with session("local[2]", {"spark.sql.streaming.pollingDelay": "200ms"}) as spark:
        print_table(["Sensors x readings a batch", "Job", "Rows a second", "Share"], rates(spark))
        header = ["Sensors ever seen", "64 buckets", "1,024", "64, learning", "64, expiring"]
        print_table(header, idle_sensors(spark))
    os.sched_setaffinity(0, alone)
