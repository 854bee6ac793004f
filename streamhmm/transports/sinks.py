"""Where records go."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import BinaryIO, Protocol

from streamhmm.formats.records import Record


class Sink(Protocol):
    @property
    def types(self) -> frozenset[str]:
        """The types of record that it takes."""

    def write(self, records: Sequence[Record]) -> None:
        """Return once the records are out. Taking long is safe: it slows the sources."""


@dataclass(frozen=True)
class StreamSink:
    """An open file, pipe or terminal."""

    types: frozenset[str]
    stream: BinaryIO
    encode: Callable[[Sequence[Record]], bytes]

    def write(self, records: Sequence[Record]) -> None:
        unwritten = memoryview(self.encode(records))
        while unwritten:  # an unbuffered stream may take only a part
            unwritten = unwritten[self.stream.write(unwritten) :]
        self.stream.flush()


class AlarmLog:
    """Logs each alarm's start and end, and each sensor that goes stale."""

    types = frozenset(["alarm", "stale"])

    def write(self, records: Sequence[Record]) -> None:
        for record in records:
            logging.getLogger(__name__).warning("%s", record)
