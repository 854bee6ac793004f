"""The user's columns as the tasks take them, and the tasks' columns as the user gets them."""

from collections.abc import Sequence
from datetime import datetime
from typing import get_args, get_origin

from pyspark.sql import Column, DataFrame, functions, types

from streamhmm.engine.recorder.fields import further_fields
from streamhmm.engine.recorder.record import Record
from streamhmm.formats.tables import TableOptions
from streamhmm.formats.tables.expected import Expected
from streamhmm.model.hmm import HMM
from streamhmm.spark.frames import shares_of
from streamhmm.spark.job import Job

_TEXT = (types.StringType, types.VarcharType, types.CharType, types.BinaryType)
_NUMBERS = (types.NumericType, types.BooleanType, types.NullType)
_MOMENTS = (types.TimestampType, types.TimestampNTZType, types.DateType)
_SPARK_TYPES = {
    str: "string",
    bool: "boolean",
    int: "long",
    float: "double",
    datetime: "timestamp",
    tuple: "array<string>",
    dict: "map<string, double>",
}


def expected_channels(
    frame: DataFrame, model: HMM, given: str | Sequence[str] | None, taken: Sequence[str]
) -> Expected:
    """The columns that were given, else the model's channels, else all that are not `taken`."""
    if given is not None:
        given = [given] if isinstance(given, str) else list(given)
    names, words = Expected.of(model, TableOptions(channels=tuple(given or ())))
    taken = [_field(frame, name).name for name in taken]
    names = names or [name for name in frame.columns if name not in taken]
    if len(names) != model.channel_count:
        raise ValueError(
            f"the columns {list(names)} are not one for each of the model's {model.channel_count} "
            "channels: name those in the model's order, with channels=[...]"
        )
    return Expected(names, words)


def key_column(frame: DataFrame, name: str) -> Column:
    return _column(frame, name, "a key", *_TEXT, types.IntegralType).cast("string").cast("binary")


def time_column(frame: DataFrame, name: str) -> Column:
    column = _column(frame, name, "a time", *_MOMENTS, types.NumericType, types.NullType, *_TEXT)
    kind = _field(frame, name).dataType
    return column if isinstance(kind, _MOMENTS) else _plain(column, kind)


def channel_column(frame: DataFrame, name: str, words: frozenset[str]) -> Column:
    column, kind = (
        _column(frame, name, "a channel", *_NUMBERS, *_TEXT),
        _field(frame, name).dataType,
    )
    if words and isinstance(kind, types.IntegralType | types.BooleanType):  # may spell a symbol
        return column.cast("string").cast("binary")
    return _plain(column, kind)


def as_records(written: DataFrame, job: Job, frame: DataFrame, key: str) -> DataFrame:
    """Spark adds the states' names and the map far faster than Python would."""
    kind = _field(frame, key).dataType
    names = functions.array(*map(functions.lit, job.model.states))
    probabilities = functions.map_from_arrays(names, functions.array(*shares_of(job)))
    columns = {
        "key": written["key"].cast(kind if isinstance(kind, types.IntegralType) else "string"),
        "index": written["index"].cast("long"),
        "time": functions.timestamp_micros(written["micros"].try_cast("long")),
        "state": functions.get(names, written["state"].cast("int")),
        "probabilities": functions.when(written["p0"].isNotNull(), probabilities),
        "surprise": written["surprise"],
        "alarm": written["alarm"].cast("boolean"),
    }
    if "type" in written.columns:
        previous = functions.get(names, written["previous"].cast("int"))
        further = ["channels", *further_fields(job.emit)]
        schema = ", ".join(f"`{name}` {_spark_type(name)}" for name in further)
        parsed = functions.from_json(written["json"], schema)
        columns = {"type": written["type"], **columns, "previous": previous}
        columns |= {name: parsed[name] for name in further}
    if "reason" in written.columns:
        columns["reason"] = written["reason"]
    return written.select(*(column.alias(name) for name, column in columns.items()))


def _spark_type(field: str) -> str:
    """Of one of a record's further fields."""
    kind, _ = get_args(Record.__annotations__[field])  # or None
    return _SPARK_TYPES[get_origin(kind) or kind]


def _plain(column: Column, kind: types.DataType) -> Column:
    return column.cast("binary" if isinstance(kind, _TEXT) else "double")


def _column(frame: DataFrame, name: str, role: str, *kinds: type) -> Column:
    field = _field(frame, name)
    if not isinstance(field.dataType, kinds):
        raise ValueError(
            f"the column {field.name!r} is of type {field.dataType.simpleString()}, "
            f"which cannot be {role}: cast it, or name another"
        )
    return functions.col(f"`{field.name.replace('`', '``')}`")


def _field(frame: DataFrame, name: str) -> types.StructField:
    """The column of this name, exactly or else ignoring case."""
    if not isinstance(name, str):
        raise ValueError(f"{name!r:.60} is not a column's name: give one of {frame.columns}")
    found = [field for field in frame.schema if field.name.casefold() == name.casefold()]
    if not found:
        raise ValueError(f"there is no column {name!r} among {frame.columns}")
    return min(found, key=lambda field: field.name != name)
