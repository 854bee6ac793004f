"""Records as JSON lines for programs, and as lines for people. Importing this loads no numpy."""

from collections.abc import Iterable, Sequence

from streamhmm.engine.recorder.record import JSON
from streamhmm.engine.recorder.record import READING as READING
from streamhmm.engine.recorder.record import RECORD_TYPES as RECORD_TYPES
from streamhmm.engine.recorder.record import Record as Record

_FEW = 64  # records, below which the columns' machinery is not worth loading or running


def json_lines(records: Sequence[Record]) -> bytes:
    if len(records) < _FEW:
        return JSON.encode_lines(records)
    from streamhmm.formats.json_records import JSON_LINES
    from streamhmm.formats.weaving import woven

    return woven(records, JSON_LINES)


def text_lines(records: Sequence[Record]) -> bytes:
    return "".join(f"{record}\n" for record in records).encode()


def record_types(names: str | Iterable[str], among: Sequence[str] = RECORD_TYPES) -> frozenset[str]:
    """The record types that a list, or text such as "smoothed,alarm", names."""
    listed = names.split(",") if isinstance(names, str) else names
    types = frozenset(name.strip().lower() for name in listed)
    if not types or not types.issubset(among):
        raise ValueError(f"cannot emit {names!r}: choose from {', '.join(among)}")
    return types
