"""Tells a message that is sent again from a device that says the same again. No I/O.

A receipt is a message's packet id and the checksum of its topic and payload. It is committed with
the message, and dropped once the broker has shown that it has our acknowledgement. So an equal
message can be mistaken for a repeat only in the moments between those two.

Brokers send again in four ways:
- Mosquitto: at a reconnection, with the same id and the DUP flag.
- NATS: likewise, but whenever its `ack_wait` runs out.
- aedes: at a reconnection, with the same id and no flag.
- RabbitMQ: at a reconnection, with the flag and new ids from 1.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, compress, takewhile
from typing import Any

from streamhmm.formats.events import Bookmark
from streamhmm.transports.mqtt.gaps import Gaps
from streamhmm.transports.mqtt.packets import DUP, ORDINARY, Publishes

Receipt = tuple[bytes, int]
_FIRST_ID, _LAST_ID = b"\x00\x01", b"\xff\xff"
_RECENT_PAGES = 64


class Receipts:
    """Each change goes into `changes`, to be committed together with the messages."""

    def __init__(self, prefix: str, marks: Mapping[str, Any], changes: list[Bookmark]) -> None:
        """`marks` are the bookmarks whose names had this prefix, without it."""
        self._prefix, self._changes = prefix, changes
        first_id, reuses_ids, earlier, late = marks.get("doubts") or (b"", False, b"", b"")
        self._first_id: bytes = first_id  # the session's
        self._newest_id: bytes = marks.get("newest", b"")  # of a message that counted
        self.complete = False  # whether all that earlier connections left has come
        self.reuses_ids: bool = reuses_ids
        self._pages: dict[int, bytes] = dict(  # of this connection, one for each run of messages
            sorted((int(name[6:]), mark) for name, mark in marks.items() if name[:6] == "taken ")
        )
        self.page = max(self._pages, default=0)  # the latest
        self._earlier = _unpacked(earlier)  # of earlier connections, in order
        self._late = dict(_unpacked(late))  # those that did not come again with the backlog
        self._settled: list[bytes] = []  # the pages that were dropped last
        self._last_id = b""
        self._resends_first = self._unflagged_repeats = False
        if old := {name: mark for name, mark in marks.items() if name.startswith("receipts ")}:
            self._late = _from_version_1(old.values())
            changes += [Bookmark(f"{prefix} {name}", None) for name in old]
            self._save_doubts()

    def connected(self, *, resumed: bool, resends_first: bool) -> None:
        """MQTT 5 `resends_first`: nothing is sent again once a new message has come."""
        self._earlier += chain.from_iterable(map(_unpacked, self._pages.values()))
        if not resumed:
            self._earlier, self._late, self._first_id = [], {}, b""
        self._last_id, self._resends_first = b"", resends_first
        self.settle(self.page)
        self._settled, self.complete = [], False
        # aedes may send a message that comes during its backlog twice: live, and from the queue.
        self._unflagged_repeats = resumed and not resends_first and self._ids_are_random
        self._save_doubts()

    def caught_up(self) -> None:
        self._unflagged_repeats = False
        if self._earlier:
            self._late.update(self._earlier)
            self._earlier = []
            self._save_doubts()

    def settle(self, page: int) -> None:
        """The broker has our acknowledgements up to this page."""
        if numbers := [number for number in self._pages if number <= page]:
            self._settled = [*self._settled[-_RECENT_PAGES:], *map(self._pages.pop, numbers)]
            self._changes += [Bookmark(f"{self._prefix} taken {n}", None) for n in numbers]

    @property
    def _ids_are_random(self) -> bool:
        return not (self.reuses_ids or self._first_id == _FIRST_ID)

    def gaps(self) -> Gaps | None:
        """For a new connection, if the broker may leave any and its ids would show them."""
        if self._resends_first or self._ids_are_random:
            return None
        taken, newest = self._late | dict(self._earlier), int.from_bytes(self._newest_id)
        return Gaps(taken, newest, reuses_ids=self.reuses_ids)

    def may_be_renumbered(self, first: Publishes) -> bool:
        """If so, `sift` needs all that the broker sends before our first acknowledgement."""
        return not self._last_id and first.ids[0] == _FIRST_ID and bool(first.flags[0] & DUP)

    def sift(self, run: Publishes, checksums: list[int]) -> tuple[list[bool] | None, list[bytes]]:
        """Which messages are new (None: all), and the ids to acknowledge."""
        fresh, owed = None, run.ids
        ordinary = run.flags.count(ORDINARY) == len(owed) and not self._unflagged_repeats
        if self._earlier or not ordinary or (self._late and not self._late.keys().isdisjoint(owed)):
            fresh, taken = self._compare(run, checksums)
            owed, checksums = [each[0] for each in taken], [each[1] for each in taken]
        # A broker that starts anew from 1 with no repeat has none to send.
        anew = not self._last_id and run.ids[0] == _FIRST_ID and not run.flags[0] & DUP
        if owed:
            self._notice_reuse(owed, fresh is None or all(fresh))
            self.page += 1
            page = self._pages[self.page] = _packed(owed, checksums)
            self._changes.append(Bookmark(f"{self._prefix} taken {self.page}", page))
        counted = run.ids if fresh is None else list(compress(run.ids, fresh))
        newest = next(filter(None, reversed(counted)), None)
        if newest and not self._resends_first:
            self._newest_id = newest
            self._changes.append(Bookmark(f"{self._prefix} newest", newest))
        doubting = (self._resends_first or anew) and (self._earlier or self._late)
        if doubting and newest:
            self._earlier, self._late = [], {}
            self._save_doubts()
        return fresh, owed

    def _compare(self, run: Publishes, checksums: list[int]) -> tuple[list[bool], list[Receipt]]:
        receipts = list(zip(run.ids, checksums, strict=True))
        before = len(self._earlier), len(self._late)
        renumbered = self._renumbered(run, receipts) if self.may_be_renumbered(run) else 0
        flagged = self._unflagged_repeats or any(flags & DUP for flags in run.flags)
        owing = dict(chain.from_iterable(map(_unpacked, self._pages.values()))) if flagged else {}
        paid = set(chain.from_iterable(map(_unpacked, self._settled))) if flagged else set()
        # A repeat that crosses its acknowledgement may get a new id.
        crossed = {checksum for _, checksum in paid} if self.complete else set()
        earlier, fresh = set(self._earlier), []
        taken: list[Receipt] = []
        for flags, receipt in zip(run.flags, receipts, strict=True):
            id_, checksum = receipt
            if not id_:
                fresh.append(True)
                continue
            if (flags & DUP or self._unflagged_repeats) and owing.get(id_) == checksum:
                # One acknowledgement serves both. A second might meet the id's next message.
                fresh.append(False)
                continue
            late = self._late.pop(id_, None)
            repeat = receipt in earlier and bool(flags & DUP or not self.reuses_ids)
            repeat |= bool(flags & DUP) and (
                checksum == late or receipt in paid or checksum in crossed
            )
            fresh.append(not repeat and len(taken) >= renumbered)
            taken.append(receipt)
            earlier.discard(receipt)
            owing[id_] = checksum
        self._earlier = [receipt for receipt in self._earlier if receipt in earlier]
        if before != (len(self._earlier), len(self._late)):
            self._save_doubts()
        return fresh, taken

    def _renumbered(self, run: Publishes, receipts: list[Receipt]) -> int:
        """How many of a connection's first messages are the last ones of earlier connections."""
        resent = receipts[: len(list(takewhile(DUP.__and__, run.flags)))]
        ours, theirs = ([each[1] for each in side] for side in (self._earlier, resent))
        lengths = range(min(len(ours), len(theirs)), 0, -1)
        count = next((n for n in lengths if ours[-n] == theirs[0] and ours[-n:] == theirs[:n]), 0)
        # Otherwise the broker keeps its ids, and takes its time over the rest.
        if count or not set(self._earlier).issuperset(resent):
            self._earlier = []
        return count

    def _notice_reuse(self, ids: list[bytes], new: bool) -> None:
        """Whoever starts anew from 1 flags its repeats: with no flag, a message is then new."""
        before = self._first_id, self.reuses_ids
        if self._first_id and not self.reuses_ids and new and _FIRST_ID in ids:
            at = ids.index(_FIRST_ID)
            self.reuses_ids = (ids[at - 1] if at else self._last_id) != _LAST_ID
        self._first_id, self._last_id = self._first_id or ids[0], ids[-1]
        if before != (self._first_id, self.reuses_ids):
            self._save_doubts()

    def _save_doubts(self) -> None:
        earlier = _packed([each[0] for each in self._earlier], [each[1] for each in self._earlier])
        late = _packed(list(self._late), list(self._late.values()))
        doubts = self._first_id, self.reuses_ids, earlier, late
        self._changes.append(Bookmark(f"{self._prefix} doubts", doubts))


def _packed(ids: Sequence[bytes], checksums: Sequence[int]) -> bytes:
    return b"".join(ids) + struct.pack(f">{len(ids)}I", *checksums)


def _unpacked(page: bytes) -> list[Receipt]:
    count = len(page) // 6
    ids = (page[at : at + 2] for at in range(0, 2 * count, 2))
    return list(zip(ids, struct.unpack_from(f">{count}I", page, 2 * count), strict=True))


def _from_version_1(pages: Iterable[tuple[int, Sequence[int]]]) -> dict[bytes, int]:
    """It kept 60,000, needed or not. Those whose ids are about to come round again are left out."""
    kept: dict[bytes, int] = {}
    span, later_id = 0, None
    for receipt in reversed([receipt for _, page in sorted(pages) for receipt in page]):
        packet_id, checksum = divmod(receipt, 1 << 32)
        span += (later_id - packet_id) % 65_535 if later_id else 0
        if span > 60_000:
            break
        kept[packet_id.to_bytes(2)], later_id = checksum, packet_id
    return kept
