"""A retained message is sent at every subscription, and is news only the first time. No I/O."""

from collections.abc import Mapping, Sequence
from typing import Any

from streamhmm.formats.events import Bookmark
from streamhmm.transports.mqtt.packets import ORDINARY, QOS_1, RETAIN

MAX_TOPICS = 500_000


class Retained:
    """Takes its `marks` and gives its `changes` as `Receipts` does."""

    def __init__(self, prefix: str, marks: Mapping[str, Any], changes: list[Bookmark]) -> None:
        self._prefix, self._changes = prefix, changes
        # Checksums of a topic's messages at QoS 0: the last known to be retained, and the latest.
        self._topics: dict[str, tuple[int, ...]] = {
            name[6:]: () if mark is True else tuple(mark)
            for name, mark in marks.items()
            if name.startswith("topic ")
        }

    def sift(
        self, flags: list[int], topics: Sequence[str], checksums: Sequence[int]
    ) -> list[bool] | None:
        """Which messages are news (None: all)."""
        if flags.count(ORDINARY) == len(flags) and all(map(self._topics.__contains__, topics)):
            return None
        news, changed = [], {}
        for first, topic, checksum in zip(flags, topics, checksums, strict=True):
            known, retained = self._topics.get(topic), bool(first & RETAIN)
            if known is None and len(self._topics) < MAX_TOPICS:
                self._topics[topic] = changed[topic] = () if first & QOS_1 else (checksum, checksum)
                news.append(True)
            elif known is not None and not first & QOS_1:
                # Nothing is queued at QoS 0, so only this copy tells of a change in our absence.
                kept = known[0] if known and not retained else checksum
                self._topics[topic] = changed[topic] = kept, checksum
                news.append(not (retained and checksum in known))
            else:
                news.append(not retained)
        self._changes += [
            Bookmark(f"{self._prefix} topic {topic}", mark or True)
            for topic, mark in changed.items()
        ]
        return news
