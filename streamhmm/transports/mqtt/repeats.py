"""Tells a message that is sent again from a device that says the same again. No I/O.

Brokers send again in four ways:
- Mosquitto: first thing on a new connection, with the same id and the DUP flag.
- NATS: with the flag, whenever its `ack_wait` runs out. The id is the same, but see crossings.py.
- aedes: with its backlog, with the same id and no flag.
- RabbitMQ: first thing on a new connection, with the flag and new ids from 1.
"""

from collections import Counter
from itertools import compress, takewhile

from streamhmm.transports.mqtt.backlog import WINDOW
from streamhmm.transports.mqtt.crossings import Crossings, Recent
from streamhmm.transports.mqtt.gaps import Gaps
from streamhmm.transports.mqtt.packets import DUP, IDS, ORDINARY, Publishes
from streamhmm.transports.mqtt.receipts import (
    FIRST_ID,
    LAST_ID,
    Receipt,
    Receipts,
    checksums_on,
    unpacked,
)


class Repeats:
    """On one connection."""

    def __init__(
        self, receipts: Receipts, *, resumed: bool, resends_first: bool, filters: int = 1
    ) -> None:
        """MQTT 5 `resends_first`: in order, and never once a new message has come."""
        receipts.connected(resumed=resumed)
        self._receipts, self._resends_first = receipts, resends_first
        self.crossings = Crossings(
            reconnected=resumed and not resends_first, crowded=filters > 1 and not resends_first
        )
        self._greeted = self._live = not resumed  # live: a message has come with no flag
        self._last_id = b""
        self._cursor: int | None = None  # where the next repeat stands among the earlier receipts
        self.gaps: Gaps | None = None  # if the broker may leave any, and its ids would show them
        # aedes may send a message that comes during its backlog twice: live, and from the queue.
        self._unflagged, self._first_copies, self._caught_up = False, Recent(), False
        if resumed and not resends_first:
            if receipts.reuses_ids or receipts.first_id == FIRST_ID:
                taken = receipts.late | dict(receipts.earlier)
                newest = int.from_bytes(receipts.newest_id)
                self.gaps = Gaps(taken, newest, reuses_ids=receipts.reuses_ids)
                earlier = Counter(checksum for _, checksum in receipts.earlier)
                receipts.expect((receipts.unmatched | earlier).elements())
            else:
                self._unflagged = True

    @property
    def _resends_any_time(self) -> bool:
        """RabbitMQ does not, but it flags its whole queue after a restart."""
        return self._live or self._receipts.keeps_ids

    def greet(self, run: Publishes) -> None:
        """Call it with messages as they come, before anything changes their order."""
        if not self._greeted and (first := next(filter(None, run.ids), None)):
            self._greeted, self._live = True, not run.flags[run.ids.index(first)] & DUP
            receipts = self._receipts
            receipts.note(keeps_ids=receipts.keeps_ids or first != FIRST_ID)
            if receipts.unmatched and first == FIRST_ID:
                receipts.note(may_have_forgotten=True)
            elif not receipts.may_have_forgotten:
                receipts.expect(())

    def caught_up(self) -> None:
        self._caught_up = True
        self._close_backlog()

    def review(self) -> None:
        """Drop what is no longer expected."""
        if self._unflagged and self._caught_up:
            self._close_backlog()
        if self._receipts.unmatched and not self.crossings.doubtful:
            self._receipts.expect(())

    def settle(self, page: int) -> None:
        """The broker has our acknowledgements up to this page."""
        pages = self._receipts.settle(page)
        if not self._resends_first:
            self.crossings.settled(pages)
        if self._unflagged:
            self._first_copies.add(unpacked(pages.values()))

    def _close_backlog(self) -> None:
        """A busy aedes can pause in its backlog, so its end is not believed at once."""
        receipts = self._receipts
        if not (self._unflagged and self.crossings.doubtful):
            self._unflagged = False
            if receipts.earlier and not self._resends_first:
                receipts.doubt([], receipts.late | dict(receipts.earlier))

    def may_be_renumbered(self, first: Publishes) -> bool:
        """If so, `sift` needs all that the broker sends before our first acknowledgement."""
        unknown = not (self._last_id or self._receipts.keeps_ids)
        return unknown and first.ids[0] == FIRST_ID and bool(first.flags[0] & DUP)

    def sift(self, run: Publishes, checksums: list[int]) -> tuple[list[bool] | None, list[bytes]]:
        """Which messages are new (None: all), and the ids to acknowledge."""
        receipts, fresh, owed = self._receipts, None, run.ids
        if (receipts.earlier or receipts.late) and self._starts_anew(run):
            receipts.doubt([], {})
        # One that renumbers has a small window, so this is all that it sends again.
        renumbered = self.may_be_renumbered(run) and len(owed) < WINDOW
        doubted = receipts.earlier and receipts.earlier_page is None
        ordinary = run.flags.count(ORDINARY) == len(owed) and not self._unflagged
        if doubted and self._resends_first and not renumbered and any(owed):
            fresh, owed = self._follow(run, checksums), list(filter(None, owed))
        elif doubted or not ordinary or (receipts.late and receipts.late.keys() & owed):
            fresh, owed = self._look_up(run, checksums, renumbered=renumbered)
        else:
            receipts.keep(owed, checksums)
        counted = run
        if fresh is not None:
            counted, checksums = run.where(fresh), list(compress(checksums, fresh))
        if newest := next(filter(None, reversed(counted.ids)), None):
            receipts.note(newest_id=newest)
            if self._resends_first and receipts.earlier_page is None:
                receipts.doubt([], {})
        if owed:
            self._live = self._live or ORDINARY in run.flags
            self.crossings.took(receipts.page, counted.topics, checksums)
            self._study(owed, new=fresh is None or all(fresh))
        return fresh, owed

    def _starts_anew(self, run: Publishes) -> bool:
        """A broker that goes back to id 1 for a new message has no repeat to send."""
        if self._unflagged or self._receipts.earlier_page is not None:
            return False
        if (FIRST_ID, ORDINARY) not in zip(run.ids, run.flags, strict=True):
            return False
        lap_may_end = int.from_bytes(self._receipts.newest_id) + len(run.ids) + WINDOW >= IDS
        return not lap_may_end or (not self._last_id and run.ids[0] == FIRST_ID)

    def _follow(self, run: Publishes, checksums: list[int]) -> list[bool]:
        """The repeats are the end of the earlier receipts, which may span many laps of ids."""
        receipts, fresh = self._receipts, []
        earlier, coming = receipts.earlier, list(zip(run.ids, checksums, strict=True))
        cursor = self._start_of(coming) if self._cursor is None else self._cursor
        for flags, receipt in zip(run.flags, coming, strict=True):
            if receipt[0] and cursor <= len(earlier):
                try:  # a message that has expired is passed over
                    cursor = earlier.index(receipt, cursor if flags & DUP else len(earlier)) + 1
                except ValueError:
                    cursor = len(earlier) + 1
            fresh.append(not receipt[0] or cursor > len(earlier))
        new = [receipt for receipt in compress(coming, fresh) if receipt[0]]
        receipts.keep([each[0] for each in new], [each[1] for each in new])
        self._cursor = cursor
        if cursor >= len(earlier):
            receipts.earlier_page = receipts.page
        return fresh

    def _start_of(self, coming: list[Receipt]) -> int:
        """The last place from which the earlier receipts agree with these."""
        earlier, coming = self._receipts.earlier, [each for each in coming if each[0]]
        places = (at for at in reversed(range(len(earlier))) if earlier[at] == coming[0])
        agreeing = (n for n in places if earlier[n : n + len(coming)] == coming[: len(earlier) - n])
        if int.from_bytes(coming[0][0]) == int.from_bytes(earlier[-1][0]) % IDS + 1:
            return len(earlier)
        return next(agreeing, max(0, len(earlier) - IDS))

    def _look_up(
        self, run: Publishes, checksums: list[int], *, renumbered: bool
    ) -> tuple[list[bool], list[bytes]]:
        """Repeats may come anywhere."""
        receipts, coming = self._receipts, list(zip(run.ids, checksums, strict=True))
        flagged = [bool(flags & DUP) for flags in run.flags]
        leading = self._align(coming[: len(list(takewhile(bool, flagged)))]) if renumbered else 0
        # Whether the first copy of any of them may have come on this connection.
        twice = self._unflagged or (any(flagged) and not self._resends_first)
        owing, crossed = self._unsettled() if twice else ({}, set())
        any_time = twice and self._resends_any_time
        earlier = set(receipts.earlier if receipts.earlier_page is None else ())
        late, fresh, over, doubts = dict(receipts.late), [], False, len(earlier)
        unmatched = receipts.unmatched.copy() if twice else Counter()
        taken: list[Receipt] = []
        for again, receipt, topic in zip(flagged, coming, run.topics, strict=True):
            id_, checksum = receipt
            if not id_:
                fresh.append(True)
            elif twice and (again or self._unflagged) and owing.get(id_) == checksum:
                fresh.append(False)  # a second acknowledgement might meet the id's next message
                if again:
                    self.crossings.end_doubt()
            else:
                known = late.pop(id_, None) == checksum or (any_time and unmatched[checksum] > 0)
                if any_time and again and topic not in self.crossings.repetitive:
                    known |= checksum in crossed or checksum in self.crossings.recent
                repeat = len(taken) < leading or (again and known)
                repeat |= self._unflagged and receipt in self._first_copies
                repeat |= receipt in earlier and (again or not receipts.reuses_ids)
                fresh.append(over or not repeat)
                over = self._resends_first and fresh[-1]
                taken.append(receipt)
                earlier.discard(receipt)
                if repeat and unmatched[checksum]:
                    unmatched[checksum] -= 1
                owing[id_] = checksum
        if len(earlier) < doubts or len(late) < len(receipts.late):
            receipts.doubt([each for each in receipts.earlier if each in earlier], late)
        if twice and unmatched != receipts.unmatched:
            receipts.expect(unmatched.elements())
        if taken:
            receipts.keep([each[0] for each in taken], [each[1] for each in taken])
        return fresh, [each[0] for each in taken]

    def _unsettled(self) -> tuple[dict[bytes, int], set[int]]:
        """The receipts that may come again as they are, and the checksums that may under any id."""
        owing: dict[bytes, int] = {}
        crossed: set[int] = set()
        for number, page in self._receipts.pages.items():
            if suspect := self.crossings.is_suspect(number):
                crossed.update(checksums_on(page))
            if suspect or number > self.crossings.acknowledged or self._unflagged:
                owing.update(unpacked([page]))
        return owing, crossed

    def _align(self, resent: list[Receipt]) -> int:
        """How many of a connection's first messages are the last ones of earlier connections."""
        receipts = self._receipts
        ours, theirs = ([each[1] for each in side] for side in (receipts.earlier, resent))
        lengths = range(min(len(ours), len(theirs)), 0, -1)
        count = next((n for n in lengths if ours[-n] == theirs[0] and ours[-n:] == theirs[:n]), 0)
        # Otherwise the broker keeps its ids, and takes its time over the rest.
        if count or not set(receipts.earlier).issuperset(resent):
            receipts.doubt([], receipts.late)
        return count

    def _study(self, ids: list[bytes], *, new: bool) -> None:
        """Whoever starts anew from 1 flags its repeats: with no flag, a message is then new."""
        receipts = self._receipts
        if not receipts.first_id:
            receipts.note(first_id=ids[0])
        elif new and not (receipts.reuses_ids and receipts.keeps_ids) and FIRST_ID in ids:
            at = ids.index(FIRST_ID)
            if (previous := ids[at - 1] if at else self._last_id) != LAST_ID:
                receipts.note(reuses_ids=True, keeps_ids=receipts.keeps_ids or bool(previous))
        self._last_id = ids[-1]
        if self._unflagged and (receipts.reuses_ids or receipts.first_id == FIRST_ID):
            self._unflagged = False
