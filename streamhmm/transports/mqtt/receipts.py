"""The receipts of messages that the broker may yet send again. No I/O.

A receipt is a message's packet id and the checksum of its topic and payload. It is committed with
the message, and dropped once the broker has shown that it has our acknowledgement. So an equal
message can be mistaken for a repeat only in the moments between those two.
"""

import struct
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, chain
from typing import Any

from streamhmm.formats.events import Bookmark
from streamhmm.transports.mqtt.backlog import WINDOW
from streamhmm.transports.mqtt.packets import IDS

Receipt = tuple[bytes, int]
FIRST_ID, LAST_ID = b"\x00\x01", b"\xff\xff"
_MOST, _RECENT_PAGES = 500_000, 64


class Receipts:
    """Each change goes into `changes`, to be committed together with the messages."""

    def __init__(self, prefix: str, marks: Mapping[str, Any], changes: list[Bookmark]) -> None:
        """`marks` are the bookmarks whose names had this prefix, without it."""
        self._prefix, self._changes = prefix, changes
        # What the session has shown of how the broker gives ids.
        self.first_id: bytes = marks.get("first_id", b"")
        self.newest_id: bytes = marks.get("newest_id", b"")  # of a message that counted
        self.reuses_ids: bool = marks.get("reuses_ids", False)  # it starts anew from 1
        self.keeps_ids: bool = marks.get("keeps_ids", False)  # when it sends again
        # The receipts of earlier connections.
        self.earlier = unpacked([marks.get("earlier", b"")])  # in order
        self.late = dict(unpacked([marks.get("late", b"")]))  # not sent again with the backlog
        # Their checksums, until they have come again or no longer can: NATS forgets its ids at its
        # own restart. It may have done so if a connection has since begun with id 1.
        self.unmatched: Counter[int] = Counter(marks.get("unmatched", ()))
        self.may_have_forgotten: bool = marks.get("may_have_forgotten", False)
        # Those of this connection, on a page for each run of messages.
        self.pages: dict[int, bytes] = dict(
            sorted((int(name[6:]), mark) for name, mark in marks.items() if name[:6] == "taken ")
        )
        self.page = max(self.pages, default=0)  # the latest
        self.earlier_page: int | None = None  # with which `earlier` is settled too
        if old := {name: mark for name, mark in marks.items() if name.startswith("receipts ")}:
            self.doubt([], _from_version_1(old.values()))
            changes += [Bookmark(f"{prefix} {name}", None) for name in old]

    def connected(self, *, resumed: bool) -> None:
        if resumed:
            self.doubt((self.earlier + unpacked(self.pages.values()))[-_MOST:], self.late)
        else:
            self.doubt([], {})
            self.expect(())
            self.note(first_id=b"", keeps_ids=False)
        self.earlier_page = None
        self.settle(self.page)

    def keep(self, ids: Sequence[bytes], checksums: Sequence[int]) -> None:
        self.page += 1
        page = self.pages[self.page] = _packed(ids, checksums)
        self._changes.append(Bookmark(f"{self._prefix} taken {self.page}", page))
        # A ping's answer comes behind the whole backlog of a broker that ignores the window.
        if self.page % _RECENT_PAGES == 0:
            sizes = accumulate(len(page) // 6 for page in reversed(self.pages.values()))
            self.settle(self.page - 1 - sum(size < _MOST for size in sizes))

    def settle(self, page: int) -> dict[int, bytes]:
        """The broker has our acknowledgements up to this page. Returns the pages that go."""
        gone = {number: self.pages.pop(number) for number in [*self.pages] if number <= page}
        self._changes += [Bookmark(f"{self._prefix} taken {number}", None) for number in gone]
        if self.earlier_page is not None and page >= self.earlier_page:
            self.earlier_page = None
            self.doubt([], {})
        return gone

    def doubt(self, earlier: list[Receipt], late: dict[bytes, int]) -> None:
        """Replace the receipts of earlier connections."""
        for name, new in {"earlier": earlier, "late": [*late.items()]}.items():
            if new or getattr(self, name):
                page = _packed([each[0] for each in new], [each[1] for each in new])
                self._changes.append(Bookmark(f"{self._prefix} {name}", page or None))
        self.earlier, self.late = earlier, late

    def expect(self, checksums: Iterable[int]) -> None:
        """Replace the `unmatched`."""
        if (latest := [*checksums][-WINDOW:]) or self.unmatched:
            self._changes.append(Bookmark(f"{self._prefix} unmatched", latest or None))
        self.unmatched = Counter(latest)
        self.note(may_have_forgotten=self.may_have_forgotten and bool(latest))

    def note(self, **facts: bytes | bool) -> None:
        """Set these attributes."""
        for name, fact in facts.items():
            if getattr(self, name) != fact:
                setattr(self, name, fact)
                self._changes.append(Bookmark(f"{self._prefix} {name}", fact))


def unpacked(pages: Iterable[bytes]) -> list[Receipt]:
    return list(chain.from_iterable(map(_receipts_on, pages)))


def checksums_on(page: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f">{len(page) // 6}I", page, len(page) // 3)


def _packed(ids: Sequence[bytes], checksums: Sequence[int]) -> bytes:
    return b"".join(ids) + struct.pack(f">{len(ids)}I", *checksums)


def _receipts_on(page: bytes) -> Iterable[Receipt]:
    ids = (page[at : at + 2] for at in range(0, len(page) // 3, 2))
    return zip(ids, checksums_on(page), strict=True)


def _from_version_1(pages: Iterable[tuple[int, Sequence[int]]]) -> dict[bytes, int]:
    """It kept 60,000, needed or not. Those whose ids are about to come round again are left out."""
    pairs = [divmod(number, 1 << 32) for _, page in sorted(pages) for number in page]
    return {n.to_bytes(2): checksum for n, checksum in pairs if (pairs[-1][0] - n) % IDS < 60_000}
