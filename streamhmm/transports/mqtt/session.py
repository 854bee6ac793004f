"""What a subscriber remembers so that a message counts once, however often it is sent."""

import secrets
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from streamhmm.formats.events import Bookmark
from streamhmm.transports.mqtt.packets import Publish

# How many messages may await their acknowledgement. Mosquitto's own window is 20, and it drops
# what does not fit the 1,000 queued behind that. This many ordinary messages fit the inbox, so the
# broker's pings are read however slow the sink.
WINDOW = 20_000
# Mosquitto 2.0.11 sends a resumed session's backlog with no regard to the window, so receipts go
# back nearly as far as the packet ids do. They are dropped once so many pages of new messages
# show that the repeats are over, which is before ids given in turn come round to them again.
_IDS, _REMEMBERED, _PAGES_OF_NEWS = 65_535, 60_000, 32
MAX_TOPICS = 500_000
_PAGE = 32  # receipts are saved by the page, in a ring
_PAGES = _REMEMBERED // _PAGE + 1


class Session:
    """Every change comes out as bookmarks, to be committed together with the messages."""

    def __init__(self, url: str, bookmarks: Mapping[str, Any]) -> None:
        self._url = url
        self.client_id: str = bookmarks.get(url) or f"streamhmm{secrets.token_hex(7)}"
        self.is_new = url not in bookmarks
        # Checksums of a topic's messages at QoS 0: the last known to be retained, and the latest.
        self._topics: dict[str, tuple[int, ...]] = {}
        self._pages: dict[int, list[int]] = {}  # by their numbers, which only rise
        for name, mark in bookmarks.items():
            if name.startswith(f"{self.client_id} topic "):
                self._topics[name.split(" ", 2)[2]] = () if mark is True else tuple(mark)
            elif name.startswith(f"{self.client_id} receipts "):
                self._pages[mark[0]] = list(mark[1])
        self._page = self._first_page = max(self._pages, default=0)
        self._taken_before: set[int] = set()  # this connection

    def identity(self) -> list[Bookmark]:
        return [Bookmark(self._url, self.client_id)]

    def connected(self, *, resumed: bool) -> list[Bookmark]:
        """A broker that has lost the session will send nothing again, and reuses its ids."""
        self.is_new = False
        if not resumed:
            self._pages = {number: [] for number in self._pages}
        self._taken_before, self._first_page = set(self._repeatable()), self._page
        return [] if resumed else self._saved(self._pages)

    def sift(self, packets: Iterable[Publish]) -> tuple[list[Publish], list[Bookmark]]:
        """The messages that have not been taken yet."""
        fresh, topics, pages = [], {}, set()
        for packet in packets:
            topic = packet.topic
            content = zlib.crc32(packet.payload, zlib.crc32(topic.encode()))
            receipt = packet.packet_id << 32 | content
            if packet.dup and receipt in self._taken_before:
                continue
            if packet.packet_id:
                pages.add(self._keep(receipt))
            known = self._topics.get(topic)
            if known is None and len(self._topics) < MAX_TOPICS:
                self._topics[topic] = topics[topic] = () if packet.packet_id else (content, content)
            elif known is not None and not packet.packet_id:
                retained = known[0] if known and not packet.retain else content
                self._topics[topic] = topics[topic] = retained, content
                # Nothing is queued at QoS 0, so only this copy tells of a change in our absence.
                if packet.retain and content in known:
                    continue
            elif packet.retain:  # it is sent at every subscription, and is news only the first time
                continue
            fresh.append(packet)
        bookmarks = [
            Bookmark(f"{self.client_id} topic {topic}", checksums or True)
            for topic, checksums in topics.items()
        ]
        return fresh, bookmarks + self._saved(sorted(pages & self._pages.keys()))

    def _repeatable(self) -> Iterator[int]:
        """Receipts, newest first. Messages that the broker dropped have used up ids too."""
        pages = (reversed(self._pages[number]) for number in sorted(self._pages, reverse=True))
        span, later_id = 0, 0
        for count, receipt in enumerate(chain.from_iterable(pages)):
            span += (later_id - (receipt >> 32)) % _IDS if count else 0
            if count >= WINDOW and span > _REMEMBERED:
                return
            later_id = receipt >> 32
            yield receipt

    def _keep(self, receipt: int) -> int:
        """Returns the number of the page that it went on."""
        if len(self._pages.get(self._page, ())) == _PAGE:
            self._page += 1
            self._pages.pop(self._page - _PAGES, None)
            if self._page > self._first_page + _PAGES_OF_NEWS:
                self._taken_before.clear()
        self._pages.setdefault(self._page, []).append(receipt)
        return self._page

    def _saved(self, pages: Iterable[int]) -> list[Bookmark]:
        return [
            Bookmark(f"{self.client_id} receipts {page % _PAGES}", (page, tuple(self._pages[page])))
            for page in pages
        ]
