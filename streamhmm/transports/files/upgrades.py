"""What a file's bookmark of release 0.1.0 means: it counted batches, of a file's size and time."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from streamhmm.formats.tables import Table

# A batch held the rows of so many bytes, but for the last of a CSV's, which waited for the next.
_BYTES, _HELD_ROWS = 1 << 16, 30
_SORTED_ROWS = 4096  # or so many rows, in Parquet or a file that was sorted
_ALL = range(1 << 62)


def lines_taken(mark: Mapping[str, int], path: Path, table: Table) -> range:
    """The lines that 0.1.0 took, if the file has since at most gained rows. Else none."""
    [(version, batches)] = mark.items()
    size, content = int(version.split()[0]), path.read_bytes()
    gained = len(content) - size
    if content.startswith((b"PAR1", b"\x1f\x8b")):
        whole = range(1 + batches * _SORTED_ROWS) if content.startswith(b"PAR1") else _ALL
        return range(0) if gained else whole
    if gained < 0:
        return range(0)
    lines = np.concatenate([np.zeros(0, int), *(batch.lines for batch in table)])
    if table.reordered and lines[0] > lines[-1]:  # newest first, so it gains rows at the top
        top = len(content) - len(content.split(b"\n", lines.min() - 1)[-1])
        if gained and content[top + gained - 1] != ord("\n"):
            return range(0)
        first = int(lines.min()) + content.count(b"\n", top, top + gained)
        return range(max(first, int(lines[: batches * _SORTED_ROWS].min())), _ALL.stop)
    if gained and not any(end in b"\r\n" for end in content[size - 1 : size + 1]):
        return range(0)
    old = lines[lines <= (last := len(content[:size].splitlines()))]
    if table.reordered and batches * _SORTED_ROWS < len(old) and batches * _BYTES <= size:
        return range(int(old[batches * _SORTED_ROWS :].min()))
    if table.reordered:
        return range(last + 1)
    held = 0 if content.lstrip()[:1] in b"{[" or len(old) <= _HELD_ROWS else _HELD_ROWS
    if (batches - bool(held)) * _BYTES >= size:
        return range(last + 1)
    read = old[old <= content.count(b"\n", 0, min(size, batches * _BYTES))]
    return range(int(read[: len(read) - held].max(initial=0)) + 1)
