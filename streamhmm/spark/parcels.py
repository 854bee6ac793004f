"""Before the shuffle: rows are checked, and packed into one parcel for each bucket.

Spark then moves a few large values in place of many small rows. Every task also sends a parcel to
the `OFFICE`, so that one bucket is sure to compare the job with the checkpoint's in every
micro-batch, even if a changed bucket count sends all the readings to buckets with no state.
If sensors expire, every bucket is sent a parcel, since one with no rows would never run.
"""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import msgpack
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamhmm.engine.readings import Readings
from streamhmm.formats.events import Rejection
from streamhmm.formats.messages.channels import KnownChannels
from streamhmm.formats.tables.expected import Expected
from streamhmm.formats.tables.numbers import is_missing
from streamhmm.formats.times import parse_time
from streamhmm.kernels.runtime.layout import Array
from streamhmm.service.limits import MAX_KEY_LENGTH
from streamhmm.service.rejections import Rejections
from streamhmm.spark.job import Job

OFFICE = -1  # a bucket with no sensors, which also takes the rejected rows
SCHEMA = "bucket int, place long, parcel binary"
_ARROW_SCHEMA = pa.schema({"bucket": pa.int32(), "place": pa.int64(), "parcel": pa.binary()})
_BATCHES_AT_ONCE = 10  # of Arrow's, which hold 10,000 rows each by default
_EARLIEST, _LATEST = parse_time("0001-01-02"), parse_time("9999-12-31")

_rejections = Rejections()  # one for the process, which so logs no flood

Refusals = dict[int, str]  # the reason, by row


def pack(job: Job, channels: Expected, partition: int, batches: Iterable[Any]) -> Iterator[Any]:
    """Parcels, from Arrow batches of the key, the time and then the channels."""
    batches, place = iter(batches), partition << 32
    calls = dict.fromkeys(range(job.buckets if job.expire else 0), b"")
    while some := list(islice(batches, _BATCHES_AT_ONCE)):
        columns = [column.combine_chunks() for column in pa.Table.from_batches(some).columns]
        parcels, calls = calls | dict(_parcels(job, channels, columns)), {}
        place += 1
        yield pa.record_batch(
            [list(parcels), [place] * len(parcels), list(parcels.values())], schema=_ARROW_SCHEMA
        )


def unpack(parcels: Sequence[bytes]) -> Readings:
    """The readings of one bucket's parcels, one after another."""
    positions: dict[str, int] = {}
    parts = []
    for keys, sensors, times, values in map(msgpack.unpackb, parcels):
        known = np.array([positions.setdefault(key, len(positions)) for key in keys])
        times = np.frombuffer(times)
        values = np.frombuffer(values).reshape(len(times), -1)
        parts.append((known[np.frombuffer(sensors, np.int32)], values, times))
    owners, values, times = map(np.concatenate, zip(*parts, strict=True))
    return Readings(list(positions), owners, values, times)


def unpack_rejected(parcels: Sequence[bytes]) -> list[list[Any]]:
    """The key, time and reason of each row in the office's parcels."""
    return [row for parcel in parcels for row in msgpack.unpackb(parcel)]


def _parcels(job: Job, channels: Expected, columns: list[Any]) -> Iterator[tuple[int, bytes]]:
    refused: Refusals = {}
    keys, sensors = _distinct(columns[0], _key, refused)
    times = _times(columns[1], refused)
    values = _values(job, channels, columns[2:], refused)

    rejected = [(keys[sensors[row]], times[row], reason) for row, reason in refused.items()]
    for key, _, reason in rejected:
        _rejections.add(Rejection(f"a row of {key!r:.60}", reason))
    yield OFFICE, msgpack.packb(rejected if "rejected" in job.emit else [])

    # Checkpoints depend on this hash: it can never change.
    homes = np.array([zlib.crc32((key or "").encode()) % job.buckets for key in keys], np.int32)
    rows = np.delete(np.arange(len(sensors)), list(refused))
    rows = rows[np.argsort(homes[sensors[rows]], kind="stable")]
    buckets, starts = np.unique(homes[sensors[rows]], return_index=True)
    for bucket, own in zip(buckets.tolist(), np.split(rows, starts)[1:], strict=True):
        present, positions = np.unique(sensors[own], return_inverse=True)
        parcel = (
            [keys[sensor] for sensor in present.tolist()],
            positions.astype(np.int32).tobytes(),
            times[own].tobytes(),
            values[own].tobytes(),
        )
        yield bucket, msgpack.packb(parcel)


def _distinct(
    column: Any, parse: Callable[[Any], Any], refused: Refusals
) -> tuple[list[Any], NDArray[Any]]:
    """Each distinct cell as it is parsed, or None if it is refused, and each row's among those."""
    coded = column.dictionary_encode(null_encoding="encode")
    codes, parsed, reasons = coded.indices.to_numpy(), [], {}
    for code, cell in enumerate(coded.dictionary.to_pylist()):
        try:
            parsed.append(parse(cell))
        except ValueError as error:
            parsed.append(None)
            reasons[code] = str(error)
    for row in np.flatnonzero(np.isin(codes, list(reasons))).tolist():
        refused.setdefault(row, reasons[codes[row]])
    return parsed, codes


def _key(cell: bytes | None) -> str:
    if cell is None:
        raise ValueError("the key is null")
    key: str = _text(cell)
    if len(key) > MAX_KEY_LENGTH:
        raise ValueError(f"the key {key!r:.60} is over {MAX_KEY_LENGTH:,} characters long")
    if key.encode() != cell:
        raise ValueError(f"the key {key!r:.60} is not valid Unicode")
    return key


def _text(cell: Any) -> Any:
    """Text comes as bytes, since Spark's strings need not be valid UTF-8 and Arrow's must be."""
    return cell.decode(errors="replace") if isinstance(cell, bytes) else cell


def _times(column: Any, refused: Refusals) -> Array:
    if not pa.types.is_temporal(column.type):
        parsed, codes = _distinct(column, _seconds, refused)
        return np.array(parsed, float).take(codes)
    if pa.types.is_date32(column.type):
        seconds = column.cast(pa.int32()).to_numpy(zero_copy_only=False) * 86_400.0
    else:
        seconds = column.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6
    # Spark's own times reach far beyond Python's, and a record with one could not be collected.
    return np.where((seconds < _EARLIEST) | (seconds > _LATEST), math.nan, seconds)


def _seconds(cell: Any) -> float:
    """As in a message, an unset clock or a number that no calendar has costs no reading."""
    time = _text(cell)
    try:
        return parse_time(time)
    except ValueError:
        if isinstance(time, str) and not is_missing(time):
            raise
        return math.nan


def _values(job: Job, channels: Expected, columns: list[Any], refused: Refusals) -> Array:
    def cells(column: Any, name: str, words: frozenset[str]) -> NDArray[Any]:
        if pa.types.is_floating(column.type) and not words:
            return np.asarray(column.to_numpy(zero_copy_only=False))
        channel = KnownChannels([name], [words])
        parsed, codes = _distinct(column, lambda cell: channel.in_row([_text(cell)])[0], refused)  # type: ignore[index]
        return np.array(parsed, object if words else float).take(codes)

    values, reasons = job.model.encoder.checked(
        np.column_stack(list(map(cells, columns, *channels)))
    )
    for row, reason in reasons.items():
        refused.setdefault(row, reason)
    return values
