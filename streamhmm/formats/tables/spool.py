"""A file's batches, set aside on disk while the rest of it is looked at."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import replace
from threading import Lock

import numpy as np

from streamhmm.formats.tables.batch import Batch

_IN_MEMORY = 1 << 18
_MOST_BYTES = 1 << 30


class Spool:
    """Spares a second parse. It is no longer `whole` once it is too large or the disk is full."""

    def __init__(self) -> None:
        self.whole = True
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY, buffering=0)  # noqa: SIM115
        self._places: list[int] = []
        self._reading = Lock()
        self._close = weakref.finalize(self, self._file.close)

    def add(self, batch: Batch) -> None:
        if self.whole:
            content = pickle.dumps(_narrowed(batch), protocol=5)
            self._places.append(place := self._file.tell())
            try:
                self.whole = place < _MOST_BYTES and self._file.write(content) == len(content)
            except OSError:
                self.whole = False
            if not self.whole:
                self._close()

    def __iter__(self) -> Iterator[Batch]:
        for place in self._places:
            with self._reading:  # a table may be gone through twice at once
                self._file.seek(place)
                batch = pickle.load(self._file)  # no other process can name this file
            yield replace(batch, lines=batch.lines.astype(int), owners=batch.owners.astype(int))


def _narrowed(batch: Batch) -> Batch:
    lines, owners = (
        column.astype(np.min_scalar_type(column.max(initial=0)))
        for column in (batch.lines, batch.owners)
    )
    return replace(batch, lines=lines, owners=owners)
