"""A file that is still being written, and the files that it was rotated to."""

import gzip
import io
import os
import re
import threading
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

POLL_SECONDS = 0.1
# A file is known by how it starts, since its inode may be used again. This is more than a header.
_HEAD_BYTES = 1 << 16


class Identity(NamedTuple):
    """What a file was like when rows were last taken from it."""

    size: int  # of its head
    checksum: int  # of its head
    inode: int = 0
    changed: int = 0  # nanoseconds

    @classmethod
    def of(cls, path: Path) -> "Identity":
        with open_plain(path) as file:
            head, facts = file.read(_HEAD_BYTES), path.stat()
        return cls(len(head), zlib.crc32(head), facts.st_ino, facts.st_mtime_ns)

    def fits(self, path: Path) -> bool:
        with suppress(OSError, EOFError, zlib.error), open_plain(path) as file:
            return zlib.crc32(file.read(self.size)) == self.checksum
        return False

    def rotations(self, path: Path) -> list[Path]:
        """That file or its copy, under another name in the folder, and those rotated after it."""
        files = []
        for other in path.parent.iterdir():
            with suppress(OSError):
                facts = other.stat()
                akin = other.name.startswith(path.stem) or facts.st_ino == self.inode
                # Compressing may round a file's time down.
                if akin and other.is_file() and facts.st_mtime_ns > self.changed - 10**9:
                    files.append((facts.st_mtime_ns, other))
        others = [other for _, other in sorted(files) if other != path]
        for position, other in enumerate(others):
            if self.fits(other):
                return [each for each in others[position:] if _series(each) == _series(other)]
        return []


def open_plain(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def _series(path: Path) -> str:
    """What the names of a file's rotations share: all but their last number or date."""
    return re.sub(r"(?<=[-._])\d[\d_T:-]*(?=\D*$)", "", path.name.removesuffix(".gz"))


class Growing(io.BufferedIOBase):
    """A file whose reads wait for more. It ends once it has been emptied or replaced."""

    def __init__(self, path: Path) -> None:
        self.waits = True  # else it ends where the file does
        self.drained = False  # whether it was replaced, and read to its end
        self._head = b""
        self._path, self._position, self._checksum = path, 0, 0
        self._stopped, self._reading = threading.Event(), threading.Lock()
        self._file = path.open("rb", buffering=0)
        self._facts = os.fstat(self._file.fileno())

    @property
    def identity(self) -> Identity:
        facts = self._facts
        return Identity(len(self._head), self._checksum, facts.st_ino, facts.st_mtime_ns)

    def rewind(self) -> None:
        self._position = 0

    def read1(self, size: int = -1) -> bytes:
        with self._reading:
            while not self._stopped.is_set():
                replaced = self._was_replaced()  # asked first, so that its last lines are read
                facts = os.fstat(self._file.fileno())
                block = self._read(self._position, size)
                # Asked last, so that no part of what was written over it passes for a row.
                if facts.st_size < self._position or self._read(0, len(self._head)) != self._head:
                    break
                if block or replaced or not self.waits:
                    if self._position + len(block) > len(self._head) < _HEAD_BYTES:
                        self._head = (self._head[: self._position] + block)[:_HEAD_BYTES]
                        self._checksum = zlib.crc32(self._head)
                    self._position, self._facts = self._position + len(block), facts
                    self.drained = replaced and not block
                    return block
                self._stopped.wait(POLL_SECONDS)
        return b""

    def close(self) -> None:
        self._stopped.set()
        with self._reading:
            self._file.close()

    def _read(self, position: int, size: int) -> bytes:
        self._file.seek(position)
        return self._file.read(size)

    def _was_replaced(self) -> bool:
        """A logger may go on with the old file until it starts to write the new one."""
        try:
            named = self._path.stat()
        except FileNotFoundError:
            return False
        return named.st_size > 0 and not os.path.samestat(named, self._facts)
