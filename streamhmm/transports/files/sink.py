"""A file of records, as CSV if its name says so and else as JSON lines. It is only added to."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from streamhmm.formats.csv_records import CsvRecords
from streamhmm.formats.records import RECORD_TYPES, Record, json_lines
from streamhmm.transports.sinks import StreamSink

_JSON_STARTS = [f'{{"type":"{kind}","key":"'.encode() for kind in RECORD_TYPES]
_LONGEST_LINE = 1 << 20


class FileSink:
    """A file that is moved away or emptied, as logrotate does, is started again."""

    def __init__(self, path: Path, types: frozenset[str], states: Sequence[str]) -> None:
        self.types, self._path = types, path
        table = CsvRecords(states) if path.suffix.lower() == ".csv" else None
        self._header, self._encode = (table.header, table.encode) if table else (b"", json_lines)
        self._file = self._open()
        self._unsynced = False

    def write(self, records: Sequence[Record]) -> None:
        if self._was_rotated():
            self.sync()
            self.close()
            self._file = self._open()
        self._unsynced = True
        try:
            StreamSink(self.types, self._file, self._encode).write(records)
        except OSError as error:
            raise OSError(f"cannot write to {self._path}: {error.strerror}") from None

    def sync(self) -> None:
        """Make what has been written survive a power cut."""
        if self._unsynced and stat.S_ISREG(os.fstat(self._file.fileno()).st_mode):
            os.fsync(self._file.fileno())
        self._unsynced = False

    def close(self) -> None:
        self._file.close()

    def _open(self) -> BinaryIO:
        if self._path.is_file():
            self._mend()
        file = self._path.open("ab", buffering=0)
        if not os.fstat(file.fileno()).st_size:
            file.write(self._header)
        return file

    def _mend(self) -> None:
        """Refuse a file of anything else, and cut off a record that a kill left half written."""
        starts = [self._header] if self._header else _JSON_STARTS
        with self._path.open("r+b") as file:
            head = file.read(max(map(len, starts)))
            if not any(start.startswith(head[: len(start)]) for start in starts):
                raise ValueError(
                    f"{self._path} holds something other than these records, "
                    "so they cannot be added to it: give --to another file"
                )
            position = file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_LINE))
            file.truncate(position + file.read().rfind(b"\n") + 1)

    def _was_rotated(self) -> bool:
        try:
            named = self._path.stat()
        except FileNotFoundError:
            return True
        emptied = named.st_size < len(self._header) and self._path.is_file()
        return emptied or not os.path.samestat(named, os.fstat(self._file.fileno()))
