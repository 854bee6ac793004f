"""The engine on Apache Spark. It needs the `spark` extra, and Java 17 or later."""

from importlib.util import find_spec

if not all(map(find_spec, ("pyspark", "pandas", "pyarrow"))):
    raise ModuleNotFoundError("streamhmm.spark needs an extra: pip install 'streamhmm[spark]'")

from streamhmm.spark.query import track

__all__ = ["track"]
