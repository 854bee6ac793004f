"""The job of the cluster test: python -m tests.spark.driver MASTER FOLDER."""

import os
import sys
import time
from pathlib import Path

from benchmarks.spark import MODEL, SCHEMA
from benchmarks.spark_session import session
from streamhmm import OnlineEM
from streamhmm.spark import track

SETTINGS = {"lag": 10, "learn": OnlineEM(every=32)}
READINGS = 50  # of each sensor in a micro-batch
CLUSTER = {
    "spark.executor.memory": "600m",
    "spark.locality.wait": "0",
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    "spark.shuffle.io.maxRetries": "0",  # a killed worker is not coming back
}


def main(master, folder):
    def wait_at_gates(batches):
        """Holds a task that has made records in the middle of its micro-batch, for the kill."""
        for batch in batches:
            gate = folder / f"gate{batch['index'].to_numpy().max() // READINGS}"
            if (gate / "shut").exists():
                (gate / f"task{os.getpid()}").touch()
            while (gate / "shut").exists():
                time.sleep(0.1)
            yield batch

    with session(master, CLUSTER) as spark:
        source = spark.readStream.schema(SCHEMA).option("maxFilesPerTrigger", 1)
        records = track(
            source.parquet(str(folder / "in")), MODEL, key="key", time="time", **SETTINGS
        )
        writer = records.mapInArrow(wait_at_gates, records.schema).writeStream
        writer = writer.option("checkpointLocation", str(folder / "checkpoint"))
        writer.trigger(availableNow=True).start(str(folder / "out")).awaitTermination()
        # Through Spark, which knows the files of the batches that were committed.
        spark.read.parquet(str(folder / "out")).write.parquet(str(folder / "records"))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
