"""A file of records, as CSV if its name says so and else as JSON lines. It is only added to."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from streamhmm.formats.csv_records import CsvRecords
from streamhmm.formats.records import Record, json_lines
from streamhmm.transports.sinks import StreamSink

_JSON_START = b'{"type":"'
_LONGEST_LINE = 1 << 20


class FileSink:
    """A file that is moved away or emptied, as logrotate does, is started again."""

    def __init__(self, path: Path, types: frozenset[str], states: Sequence[str]) -> None:
        self.types, self._path = types, path
        table = CsvRecords(states) if path.suffix.lower() == ".csv" else None
        self._header, self._encode = (table.header, table.encode) if table else (b"", json_lines)
        self._file = self._open()

    def write(self, records: Sequence[Record]) -> None:
        if self._was_rotated():
            self.close()
            self._file = self._open()
        try:
            StreamSink(self.types, self._file, self._encode).write(records)
        except OSError as error:
            raise OSError(f"cannot write to {self._path}: {error.strerror}") from None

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
        start = self._header or _JSON_START
        with self._path.open("r+b") as file:
            if not start.startswith(file.read(len(start))):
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
