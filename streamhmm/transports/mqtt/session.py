"""What we remember of a session at a broker, and which of its messages count. No I/O."""

import time
import zlib
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

from streamhmm.formats.events import Bookmark, Messages
from streamhmm.transports.mqtt.packets import DUP, Publishes
from streamhmm.transports.mqtt.receipts import Receipts
from streamhmm.transports.mqtt.repeats import Repeats
from streamhmm.transports.mqtt.retained import Retained
from streamhmm.transports.mqtt.routing import Routing
from streamhmm.transports.mqtt.topics import TopicPattern, disjoint


class Session:
    """Its bookmarks' names start with its `name`, which is also the client id unless one is set."""

    def __init__(
        self,
        name: str,
        patterns: Sequence[tuple[str | None, TopicPattern]],
        bookmarks: Mapping[str, Any] | None,
    ) -> None:
        """With no `bookmarks`, no state is kept."""
        self.name, self.is_kept = name, bookmarks is not None
        self.changes: list[Bookmark] = []  # not yet handed to the service
        marks = {
            key.removeprefix(f"{name} "): mark
            for key, mark in (bookmarks or {}).items()
            if key.startswith(f"{name} ") and mark is not None
        }
        self.filters = disjoint(pattern.filter for _, pattern in patterns)
        self.subscribed: list[str] = list(marks.get("filters", ()))  # all that the broker may have
        self.receipts = Receipts(name, marks, self.changes)
        self._retained = Retained(name, marks, self.changes)
        self._routing = Routing(patterns)

    def take_changes(self) -> list[Bookmark]:
        taken = self.changes[:] if self.is_kept else []
        self.changes.clear()
        return taken

    def note_filters(self, filters: Sequence[str]) -> None:
        self.subscribed = sorted(set(filters))
        self.changes.append(Bookmark(f"{self.name} filters", self.subscribed))

    def sift(
        self, run: Publishes, repeats: Repeats, *, waited: bool
    ) -> tuple[list[Messages], list[bytes]]:
        """The messages that count, and the ids to acknowledge once those are durable."""
        columns = self._routing.columns(run.topics)
        checksums = list(map(zlib.crc32, run.payloads, columns[0]))
        fresh, owed = repeats.sift(run, checksums)
        if fresh is not None:
            run, checksums = run.where(fresh), list(compress(checksums, fresh))
            columns = [list(compress(column, fresh)) for column in columns]
            waited = waited or all(flags & DUP for flags in run.flags)
        if (news := self._retained.sift(run.flags, columns[1], checksums)) is not None:
            run, columns = run.where(news), [list(compress(column, news)) for column in columns]
        return self._routing.messages(columns, run.payloads, time.time(), waited), owed
