"""`track` on Spark, beside a stateful job that groups the same rows and only passes them on."""

import os
import shutil
import statistics
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table
from benchmarks.workloads import model_of, readings_of
from streamhmm import OnlineEM

MODEL = model_of(4, 3).replace(channels=["a", "b", "c"], interval=1.0)
SCHEMA = "key string, time timestamp, a double, b double, c double"
LAG, BUCKETS, WARM_UP, BATCHES = 10, 16, 3, 5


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


def seconds_a_batch(spark, folder, job):
    """The median, as Spark reports it: from finding the input to committing the checkpoint."""
    frame = spark.readStream.schema(SCHEMA).option("maxFilesPerTrigger", 1).parquet(str(folder))
    with tempfile.TemporaryDirectory() as checkpoint:
        writer = job(frame).writeStream.format("noop").option("checkpointLocation", checkpoint)
        query = writer.trigger(availableNow=True).start()
        query.awaitTermination()
    return statistics.median(batch.batchDuration for batch in query.recentProgress[WARM_UP:]) / 1000


def rates(spark, scratch):
    jobs = {
        "Passing rows through": passed_through,
        "`track`": tracked(),
        "`track`, learning": tracked(learn=OnlineEM()),
    }
    for sensors, readings in [(1000, 300), (10_000, 10)]:
        folder = scratch / f"rate-{sensors}"
        write_batches(folder, [(sensors, readings)] * (WARM_UP + BATCHES))
        seconds = {name: seconds_a_batch(spark, folder, job) for name, job in jobs.items()}
        for name, taken in seconds.items():
            rate, share = sensors * readings / taken, seconds["Passing rows through"] / taken
            yield f"{sensors:,} x {readings}", name, f"{rate:,.0f}", f"{share:.0%}"


def idle_sensors(spark, scratch):
    for seen, buckets in [(10, 64), (100_000, 64), (100_000, 1024)]:
        folder = scratch / f"idle-{seen}-{buckets}"
        write_batches(folder, [(seen, 1)] + [(10, 100)] * (WARM_UP + BATCHES - 1))
        taken = seconds_a_batch(spark, folder, tracked(buckets=buckets))
        yield f"{seen:,}", buckets, f"{taken:.2f}"


def main(cores=None):
    if not find_spec("pyspark"):
        return print("Not run: it needs the spark extra, pip install 'streamhmm[spark]'.\n")
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        return print("Not run: Spark needs Java 17 or later, and there is no java on the PATH.\n")
    from benchmarks.spark_session import session

    alone = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores or alone)
    with session("local[2]") as spark, tempfile.TemporaryDirectory() as scratch:
        header = ["Sensors x readings in a micro-batch", "Job", "Rows a second", "Share"]
        print_table(header, rates(spark, Path(scratch)))
        header = ["Sensors ever seen", "Buckets", "Seconds for 10 sensors x 100 readings"]
        print_table(header, idle_sensors(spark, Path(scratch)))
    os.sched_setaffinity(0, alone)
