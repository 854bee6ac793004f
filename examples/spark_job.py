"""Follow pumps on Spark, from JSON lines that land in a folder to Parquet.

    python examples/spark_job.py FOLDER

Each run simulates five more minutes of 20 pumps, takes what is new in FOLDER/readings, and goes on
from FOLDER/checkpoint. Leave out the trigger, and the query keeps running.
"""

import json
import os
import sys
from pathlib import Path

from pyspark.sql import SparkSession

from streamhmm import HMM, Gaussian, OnlineEM
from streamhmm.spark import track

PUMP = HMM(
    [0.5, 0.5],
    [[0.98, 0.02], [0.02, 0.98]],
    Gaussian([0.5, 4.0], [0.04, 0.25]),
    states=["idle", "running"],
    channels=["amps"],
    interval=1.0,
)


def simulate(folder):
    folder.mkdir(parents=True, exist_ok=True)
    run = len(list(folder.iterdir()))
    with (folder / f"{run}.jsonl").open("w") as file:
        for pump in range(20):
            amps = PUMP.sample(300, rng=100 * run + pump)[1].ravel()
            for time, value in enumerate(amps, 1_800_000_000 + 300 * run):
                print(json.dumps({"pump": f"pump{pump}", "time": time, "amps": value}), file=file)


def main(folder):
    simulate(folder / "readings")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)  # the tasks import streamhmm too
    # Spark's 200 partitions would work as well, but are slow on a few cores.
    settings = {"spark.sql.shuffle.partitions": 4, "spark.ui.enabled": False}
    spark = SparkSession.builder.config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")

    readings = spark.readStream.schema("pump string, time timestamp, amps double").json(
        str(folder / "readings")
    )
    records = track(readings, PUMP, key="pump", time="time", lag=10, learn=OnlineEM())
    writer = records.writeStream.option("checkpointLocation", str(folder / "checkpoint"))
    writer.trigger(availableNow=True).start(str(folder / "records")).awaitTermination()

    written = spark.read.parquet(str(folder / "records"))
    written.orderBy(written["index"].desc(), "key").show(5, truncate=False)
    print(f"{written.count():,} records so far")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/spark-job").resolve())
