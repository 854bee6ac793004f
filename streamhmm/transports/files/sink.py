"""A file of records, as CSV if its name says so and else as JSON lines. It is only added to."""

import logging
import os
import stat
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

from streamhmm.formats.csv_records import COMMON, CsvRecords, columns_for
from streamhmm.formats.records import RECORD_TYPES, Record, json_lines
from streamhmm.kernels.runtime.files import sync_folder
from streamhmm.transports.sink import Sink

log = logging.getLogger(__name__)

_JSON_STARTS = [f'{{"type":"{kind}","key":"'.encode() for kind in RECORD_TYPES]
_LONGEST_LINE = 1 << 20
_WAY_OUT = "move it away, or name another file"


class FileSink(Sink):
    """A file that is moved away or emptied, as logrotate does, is started again.

    A CSV file has a column for each of `states`, and one for the route if `routed`.
    """

    def __init__(
        self, path: Path, types: frozenset[str], states: Sequence[str], routed: bool = False
    ) -> None:
        self.name, self.types, self._path = str(path), types, path
        self._table, self._needed = None, list[str]()
        if path.suffix.lower() == ".csv":
            self._table = CsvRecords(columns_for(types, states, routed))
            # Files were begun before alarms had a kind and a message, and must go on.
            self._needed = columns_for(types - {"alarm"}, states, routed)
        self._encode: Callable[[Sequence[Record]], bytes] = json_lines
        self._file: BinaryIO | None = None
        self._unsynced = False

    def open(self) -> None:
        table = self._mend() if self._path.is_file() else self._table
        self._file = file = self._path.open("ab", buffering=0)
        self._encode = table.encode if table else json_lines
        if not (status := os.fstat(file.fileno())).st_size:
            self._put(table.header if table else b"")
            if stat.S_ISREG(status.st_mode):  # or a power cut could lose the file's name
                sync_folder(self._path.resolve().parent)

    def write(self, records: Sequence[Record]) -> None:
        if self._needs_opening():
            self.sync()
            self.close()
            self.open()
        self._put(self._encode(records))

    def sync(self) -> None:
        if self._unsynced and self._file and stat.S_ISREG(os.fstat(self._file.fileno()).st_mode):
            os.fsync(self._file.fileno())
        self._unsynced = False

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _put(self, text: bytes) -> None:
        assert self._file
        unwritten, self._unsynced = memoryview(text), True
        try:
            while unwritten:  # an unbuffered file may take only a part
                unwritten = unwritten[self._file.write(unwritten) :]
        except OSError as error:
            raise OSError(f"cannot write to {self._path}: {error.strerror}") from None

    def _mend(self) -> CsvRecords | None:
        """Refuse a file of anything else, and cut off a record that a kill left half written."""
        table, starts = self._table, [COMMON.encode()] if self._table else _JSON_STARTS
        with self._path.open("r+b") as file:
            head = file.readline(_LONGEST_LINE)
            if not any(start.startswith(head[: len(start)]) for start in starts):
                raise ValueError(
                    f"{self._path} holds something other than these records, "
                    f"so they cannot be added to it: {_WAY_OUT}"
                )
            if table and head.endswith(b"\n"):
                self._check_columns(table, table := CsvRecords.under(head))
            position = file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_LINE))
            file.truncate(position + file.read().rfind(b"\n") + 1)
        return table

    def _check_columns(self, wanted: CsvRecords, found: CsvRecords) -> None:
        if len(set(found.columns)) < len(found.columns):
            raise ValueError(f"{self._path} has two columns of one name: {_WAY_OUT}")
        if lacking := [name for name in self._needed if name not in found.columns]:
            raise ValueError(
                f"{self._path} was begun for other records or states, and has no column for "
                f"{', '.join(lacking):.200}: {_WAY_OUT}"
            )
        if lacking := [name for name in wanted.columns if name not in found.columns]:
            log.warning(
                "%s has no column for %s: for those, %s", self.name, ", ".join(lacking), _WAY_OUT
            )

    def _needs_opening(self) -> bool:
        if not self._file:
            return True
        try:
            named = self._path.stat()
        except FileNotFoundError:
            return True
        emptied = bool(self._table) and not named.st_size and stat.S_ISREG(named.st_mode)
        return emptied or not os.path.samestat(named, os.fstat(self._file.fileno()))
