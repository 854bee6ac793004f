"""Which of a file's rows were taken before, however the file has been written since.

A row is known by a digest of its key, time and values. Each sensor has a bookmark of its own, so
that it does not matter how the sensors' rows are mixed.
"""

import logging
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.formats.events import Bookmark
from streamhmm.formats.tables import Batch

log = logging.getLogger(__name__)

Entries = NDArray[Any]  # of _ENTRY, one for each row

_ENTRY = np.dtype([("digest", "<u8"), ("time", "<f8"), ("line", "<i8")])
_RECENT = 16  # rows of each sensor that its bookmark holds
_REMEMBERED = 1 << 20  # rows that a running source knows again one by one
_ROWS_A_BOOKMARK, _MOST_GATHERED = 64, 1 << 18
_DATED = 1e9  # smaller times are elapsed ones or times of day, which a new file may repeat
_BAD = ""  # bad rows are followed like a sensor's, under a key that none can have


class _Place(NamedTuple):
    """Where one sensor stands."""

    rows: int = 0  # taken from the present file
    total: int = 0  # of their digests, modulo 2^64
    line: int = 0  # the highest among them
    recent: bytes = b""  # the last entries

    def after(self, taken: Entries) -> "_Place":
        total = (self.total + int(taken["digest"].sum())) % 2**64
        recent = (self.recent + taken[-_RECENT:].tobytes())[-_RECENT * _ENTRY.itemsize :]
        line = max(self.line, int(taken["line"].max(initial=0)))
        return _Place(self.rows + len(taken), total, line, recent)

    def doubles(self) -> Entries:
        """The last rows, if the sensor gives several at one time: their like may follow."""
        recent = np.frombuffer(self.recent, _ENTRY)
        times = recent["time"]
        last: NDArray[np.bool_] = times == times[-1:]
        return recent[last] if (times[1:] == times[:-1]).any() else recent[:0]


class Progress:
    """How far one path has been read. Show each file to `start`, and then its batches to `sift`."""

    def __init__(self, prefix: str, name: str, bookmarks: Mapping[str, Any]) -> None:
        self._prefix, self._name = f"{prefix}\n", name
        self._places = {
            source.removeprefix(self._prefix): _Place(*mark)
            for source, mark in bookmarks.items()
            if source.startswith(self._prefix)
        }
        self._taken: dict[str, NDArray[np.bool_]] = {}  # of each sensor's rows that are to come
        self._history, self._remembered = np.empty(_REMEMBERED, np.uint64), 0
        self._earlier = self._history[:0]  # the sorted digests of earlier files' dated rows

    def __bool__(self) -> bool:
        """Whether any row has been taken."""
        return bool(self._places)

    def start(
        self, batches: Iterable[Batch], *, continued: bool, lines: range | None = None
    ) -> list[Bookmark]:
        """Find what was taken among the rows that the file has now, unless their `lines` are known.

        Rows that any file could hold count as taken only if this may be the last one `continued`.
        There is a bookmark for each sensor that was found.
        """
        doubles = [place.doubles()["digest"] for place in self._places.values()]
        history = self._history[: self._remembered]
        self._earlier = np.setdiff1d(history, np.concatenate([history[:0], *doubles]))
        parts = defaultdict(list)
        for batch in gathered(batches):
            for key, _, entries in _by_sensor(batch):
                parts[key].append(entries)
        before, self._taken, unknown = self._places, {}, 0
        self._places = {key: _Place(recent=place.recent) for key, place in before.items()}
        for key in sorted(parts, reverse=True):  # the bad rows last
            entries, place = np.concatenate(parts.pop(key)), before.get(key, _Place())
            if lines is not None:
                taken = (entries["line"] >= lines.start) & (entries["line"] < lines.stop)
            else:
                taken = _find(place, entries, continued, sure=key == _BAD and bool(self._taken))
            if taken.any():
                taken |= self._in_earlier_files(entries)
                self._taken[key], self._places[key] = taken, _Place().after(entries[taken])
                self._remember(entries[taken])
                unknown += max(0, self._places[key].rows - place.rows) * bool(place.rows)
        if unknown and not len(self._earlier):
            fact = "stand before rows that were read already, and are left out"
            log.warning("%s: %d rows %s", self._name, unknown, fact)
        return [self._bookmark(key) for key in self._taken]

    def sift(self, batch: Batch) -> tuple[Batch, list[Bookmark]]:
        """The rows that are new, and the bookmarks to commit with them."""
        new, bookmarks = np.ones(len(batch) + len(batch.bad), bool), []
        for key, rows, entries in _by_sensor(batch):
            found = np.zeros(len(rows), bool)
            if (known := self._taken.get(key)) is not None:
                found[: len(known)], self._taken[key] = known[: len(rows)], known[len(rows) :]
            # A file that is written slowly had not got this far when it was shown to `start`.
            new[rows] = ~found & ~self._in_earlier_files(entries)
            if not found.all():
                self._places[key] = self._places.get(key, _Place()).after(entries[~found])
                self._remember(entries[~found])
                bookmarks += [self._bookmark(key)] * bool(new[rows].any())
        bad = [row for row, is_new in zip(batch.bad, new[len(batch) :], strict=True) if is_new]
        return batch if new.all() else batch.take(new[: len(batch)], bad), bookmarks

    def _bookmark(self, key: str) -> Bookmark:
        return Bookmark(self._prefix + key, list(self._places[key]))

    def _remember(self, entries: Entries) -> None:
        digests = entries["digest"][entries["time"] > _DATED]
        self._history.put(self._remembered + np.arange(len(digests)), digests, mode="wrap")
        self._remembered += len(digests)

    def _in_earlier_files(self, entries: Entries) -> NDArray[np.bool_]:
        if not len(self._earlier):
            return np.zeros(len(entries), bool)
        nearest = self._earlier.take(self._earlier.searchsorted(entries["digest"]), mode="clip")
        return np.asarray(nearest == entries["digest"])


def gathered(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Batches of many sensors, joined so that each one's bookmark serves more than a row or two."""
    held: list[Batch] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= min(_ROWS_A_BOOKMARK * len(batch.sensors), _MOST_GATHERED):
            yield Batch.join(held) if len(held) > 1 else batch
            held = []
    if held:
        yield Batch.join(held)


def _find(place: _Place, entries: Entries, continued: bool, sure: bool) -> NDArray[np.bool_]:
    """Marks those of one sensor's rows that were taken."""
    digests, recent = entries["digest"], np.frombuffer(place.recent, _ENTRY)
    taken: NDArray[np.bool_] = entries["line"] <= place.line
    if continued and (taken.sum(), int(digests[taken].sum())) == (place.rows, place.total):
        return taken  # rows were only added at the end, whatever their times
    telling = np.setdiff1d(recent["digest"][recent["time"] > _DATED], place.doubles()["digest"])
    varied = len(set(recent["digest"].tolist())) > _RECENT / 2
    ends = []
    if len(recent) and (sure or varied or len(telling)):
        ends = (1 + np.flatnonzero(digests == recent["digest"][-1])).tolist()
    # The last rows again, or as many as the file still has: likelier moved up than down.
    for end in sorted(ends, key=lambda end: (end > place.rows, abs(end - place.rows))):
        again = digests[max(0, end - len(recent)) : end]
        rare = len(set(again.tolist())) > _RECENT / 2 or np.isin(again, telling).any()
        if (sure or rare) and (again == recent["digest"][-len(again) :]).all():
            break
    else:  # the very last were changed or cut off
        end = 1 + np.flatnonzero(np.isin(digests, telling)).max(initial=-1)
    taken = np.arange(len(entries)) < end
    if end == place.rows + 1:  # one late row, put in its place
        taken &= digests != (int(digests[taken].sum()) - place.total) % 2**64
    return taken


def _by_sensor(batch: Batch) -> Iterator[tuple[str, NDArray[np.int64], Entries]]:
    """Each sensor's positions and entries. The bad rows' positions follow the readings'."""
    entries = np.zeros(len(batch), _ENTRY)
    entries["time"], entries["line"] = batch.times, batch.lines
    digests = _checksums(batch.sensors)[batch.owners]
    for column in (batch.times, *batch.values.T):
        if column.dtype == object:
            digests ^= _checksums(map(str, column))
        else:
            digests ^= np.where(np.isnan(column), np.nan, column).view(np.uint64)
        for odd in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # each bit comes to move all others
            digests = (digests ^ digests >> 32) * np.uint64(odd)
    entries["digest"] = digests
    for key, rows in batch.rows_by_key().items():
        yield key, rows, entries[rows]
    if batch.bad:
        entries = np.zeros(len(batch.bad), _ENTRY)
        entries["line"] = [row.line for row in batch.bad]
        entries["digest"] = _checksums(row.reason for row in batch.bad)
        yield _BAD, len(batch) + np.arange(len(entries)), entries


def _checksums(texts: Iterable[str]) -> NDArray[np.uint64]:
    return np.array([zlib.crc32(text.encode(errors="replace")) for text in texts], np.uint64)
