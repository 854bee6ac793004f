"""A small Spark that listens on loopback only, for the benchmark and the tests."""

import contextlib
import os
import sys

ENVIRONMENT = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.session.timeZone": "UTC",
}


@contextlib.contextmanager
def session(master, settings=None):
    from pyspark.sql import SparkSession

    os.environ.update(ENVIRONMENT)
    builder = SparkSession.builder.master(master).config(map=SETTINGS | (settings or {}))
    with builder.getOrCreate() as spark:
        spark.sparkContext.setLogLevel("ERROR")
        yield spark
