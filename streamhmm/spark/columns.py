"""The user's columns as the tasks take them, and the tasks' columns as the user gets them."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, functions, types

from streamhmm.formats.tables import TableOptions
from streamhmm.formats.tables.expected import Expected
from streamhmm.model.hmm import HMM
from streamhmm.spark.job import Job

_TEXT = (types.StringType, types.VarcharType, types.CharType, types.BinaryType)
_NUMBERS = (types.NumericType, types.BooleanType, types.NullType)
_MOMENTS = (types.TimestampType, types.TimestampNTZType, types.DateType)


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


def record_fields(job: Job) -> dict[str, str]:
    """What the tasks write. Every number is a float, the one type that PySpark does not box."""
    numbers = ["index", "micros", "state", "surprise", "alarm", *_shares(job)]
    fields = {"key": "string"} | dict.fromkeys(numbers, "double")
    if job.emit != {"smoothed"}:
        fields |= {"type": "string", "previous": "double", "channels": "array<string>"}
    return fields | ({"reason": "string"} if "rejected" in job.emit else {})


def as_records(written: DataFrame, job: Job, frame: DataFrame, key: str) -> DataFrame:
    """Spark adds the states' names and the map far faster than Python would."""
    kind = _field(frame, key).dataType
    names = functions.array(*map(functions.lit, job.model.states))
    probabilities = functions.map_from_arrays(names, functions.array(*_shares(job)))
    columns = {
        "key": written["key"].cast(kind if isinstance(kind, types.IntegralType) else "string"),
        "index": written["index"].cast("long"),
        "time": functions.timestamp_micros(written["micros"].try_cast("long")),
        "state": functions.get(names, written["state"].cast("int")),
        "probabilities": functions.when(written["state"].isNotNull(), probabilities),
        "surprise": written["surprise"],
        "alarm": written["alarm"].cast("boolean"),
    }
    if "type" in written.columns:
        previous = functions.get(names, written["previous"].cast("int"))
        more = {"previous": previous, "channels": written["channels"]}
        columns = {"type": written["type"], **columns, **more}
    if "reason" in written.columns:
        columns["reason"] = written["reason"]
    return written.select(*(column.alias(name) for name, column in columns.items()))


def _shares(job: Job) -> list[str]:
    return [f"p{state}" for state in range(len(job.model.states))]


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
