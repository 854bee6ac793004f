"""Takes an outbox's parcels to a broker, within its limits. None of them can block the rest."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection
from itertools import combinations

from streamhmm.transports.mqtt import packets
from streamhmm.transports.mqtt.answers import reason
from streamhmm.transports.mqtt.connection import ClosedError, Connection
from streamhmm.transports.mqtt.packets import Control, Publishes
from streamhmm.transports.mqtt.spelling import SWAPPED, Spelling, splits_at_dots
from streamhmm.transports.outbox import Outbox, Parcel

log = logging.getLogger(__name__)

_BATCH = 1000
_QUOTA = 0x97  # it passes, however long it takes
_VAGUE = (0x80, 0x83, 0x91)  # refusals that may pass, and are given a few more tries
# A broker's reasons for hanging up that have nothing to do with the message.
_INNOCENT = (0x00, 0x89, 0x8B, 0x8D, 0x8E, 0x93, 0x96, _QUOTA, 0x98, 0x9C, 0x9D, 0x9F, 0xA0)
_HANG_UPS, _TRIES = 2, 8  # over one parcel, before it is spelled otherwise or given up
_ANSWER_SECONDS, _BARRED_SECONDS = 45.0, 300.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0


class Courier:
    def __init__(
        self,
        outbox: Outbox,
        spelling: Spelling,
        give_up: Callable[[Parcel, str], None],
        hear: Callable[[Publishes], None],
        *,
        retain: Callable[[str], bool],  # by topic
    ) -> None:
        self._outbox, self._spelling, self._retain = outbox, spelling, retain
        self._give_up, self._hear = give_up, hear
        self._done: set[int] = set()  # numbers of parcels that are ahead of one that is not
        self._suspects_end = 0  # those before it were in flight at a hang-up, and go one by one
        self._hang_ups = self._refusals = 0  # over the first parcel
        self._barred: dict[str, tuple[int, float, str]] = {}  # topic: from what size, until, why
        self._packet_id = 0
        self._probed = False

    @property
    def suspicious(self) -> bool:
        return self._outbox.first < self._suspects_end

    async def deliver(self, connection: Connection) -> bool:
        """One batch, if there is any. The broker has answered for it when this returns."""
        first, parcels = self._outbox.peek(0, min(_BATCH, connection.terms.window))
        if not parcels:
            return False
        if untried := self._spelling.untried_in(parcels[0][0]):
            await self._probe(connection, untried)
            await self._send_alone(connection, first, parcels[0])
        elif self.suspicious:
            await self._send_alone(connection, first, parcels[0])
        else:
            risky = (at for at, each in enumerate(parcels) if self._spelling.untried_in(each[0]))
            await self._send(connection, first, parcels[: next(risky, None)])
        if self._refusals:
            await asyncio.sleep(min(_FIRST_PAUSE * 2 ** min(self._refusals, 9), _LONGEST_PAUSE))
        return True

    async def confirm(self, connection: Connection) -> None:
        """Wait until the broker has read all that was sent."""
        ping = connection.ping()
        while connection.pongs < ping:
            await self.listen(connection)

    async def listen(self, connection: Connection, timeout: float | None = None) -> list[Control]:
        found = await connection.receive(timeout)
        for packet in found:
            if isinstance(packet, Publishes):
                self._hear(packet)
        return [packet for packet in found if isinstance(packet, Control)]

    async def _probe(self, connection: Connection, untried: list[str]) -> None:
        if not (self._probed or set(untried).isdisjoint(SWAPPED)):
            self._probed = True  # first, since a broker may hang up at the question
            if await splits_at_dots(connection):
                self._spelling.learn(SWAPPED, SWAPPED)

    async def _send_alone(self, connection: Connection, number: int, parcel: Parcel) -> None:
        """If a broker that was well hangs up now, the parcel is to blame."""
        untried = self._spelling.untried_in(parcel[0])
        ways = [way for n in range(len(untried) + 1) for way in combinations(untried, n)]
        way = ways[self._hang_ups // _HANG_UPS]
        await self.confirm(connection)
        try:
            if await self._send(connection, number, [parcel], way):
                self._spelling.learn(untried, way)
        except ClosedError as error:
            self._hang_ups += error.code not in _INNOCENT
            if self._hang_ups == _HANG_UPS * len(ways):
                why = f"whenever it is sent, {error}"
                self._barred[parcel[0]] = len(parcel[1]), time.monotonic() + _BARRED_SECONDS, why
                self._hang_ups = 0  # it is given up on the next connection, if there is one
            raise

    async def _send(
        self, connection: Connection, first: int, parcels: list[Parcel], also: Collection[str] = ()
    ) -> bool:
        """Returns whether the broker took them all."""
        version, terms = connection.version, connection.terms
        qos = packets.QOS_1 * bool(terms.qos)
        flying: dict[bytes, int] = {}
        encoded, refused = [], {}
        for number, (topic, payload) in enumerate(parcels, first):
            if number in self._done:
                continue
            self._packet_id = self._packet_id % packets.IDS + 1
            spelled = self._spelling.spelled(topic, version, also)
            flags = qos | packets.RETAIN * (self._retain(topic) and terms.retains)
            packet = packets.publish(version, flags, self._packet_id, spelled, payload)
            if len(packet) > terms.packet_bytes:
                refused[number] = (
                    f"it has {len(packet)} bytes, and the broker allows {terms.packet_bytes}"
                )
            elif self._barred and (why := self._bar(topic, payload)):
                refused[number] = why
            else:
                flying[self._packet_id.to_bytes(2)] = number
                encoded.append(packet)
        connection.send(b"".join(encoded))
        try:
            if terms.qos:
                await self._await_answers(connection, flying, refused)
            else:
                await self.confirm(connection)
                self._done.update(flying.values())
        except ClosedError:
            self._suspects_end = max(self._suspects_end, first + len(parcels))
            raise
        finally:
            for number, why in refused.items():
                self._give_up(parcels[number - first], why)
            self._done.update(refused)
            self._advance(first, parcels)
        return not refused and self._outbox.first == first + len(parcels)

    async def _await_answers(
        self, connection: Connection, flying: dict[bytes, int], refused: dict[int, str]
    ) -> None:
        heard, pongs, postponed = time.monotonic(), connection.pongs, None
        while flying:
            for _, body in (p for p in await self.listen(connection) if p.kind == packets.PUBACK):
                if (number := flying.pop(body[:2], None)) is None:
                    continue
                heard, pongs = time.monotonic(), connection.pongs
                if len(body) < 3 or (code := body[2]) < packets.FIRST_FAILURE:
                    self._done.add(number)
                elif code == _QUOTA or (code in _VAGUE and self._refusals < _TRIES):
                    postponed = reason(packets.PUBACK, code, body[3:])
                else:
                    why = reason(packets.PUBACK, code, body[3:])
                    refused[number] = f"the broker refused it ({why})"
            if connection.pongs > pongs + 1 and time.monotonic() > heard + _ANSWER_SECONDS:
                raise ClosedError("the broker answers pings, but not a record")
        if postponed and not self._refusals:
            log.warning("%s: the broker says %s; trying again", self._outbox.name, postponed)
        self._refusals = self._refusals + 1 if postponed else 0

    def _bar(self, topic: str, payload: bytes) -> str | None:
        """Why not even to try: each try costs a connection."""
        size, until, why = self._barred.get(topic, (0, 0.0, ""))
        return why if len(payload) >= size and time.monotonic() < until else None

    def _advance(self, first: int, parcels: list[Parcel]) -> None:
        end = first
        while end in self._done:
            self._done.remove(end)
            end += 1
        # A retained message that is sent late must not have the last word.
        rest = enumerate(parcels[end - first :], end)
        self._done.difference_update(number for number, (topic, _) in rest if self._retain(topic))
        if end > first:
            self._hang_ups = 0
            self._outbox.delivered(end)
