"""A session's time on one connection: subscribing, taking messages and acknowledging them."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn

from streamhmm.transports.mqtt import packets
from streamhmm.transports.mqtt.answers import reason
from streamhmm.transports.mqtt.backlog import WINDOW, Backlog
from streamhmm.transports.mqtt.connection import Connection
from streamhmm.transports.mqtt.crossings import PING_SECONDS
from streamhmm.transports.mqtt.packets import MQTT_5, Control, Publishes
from streamhmm.transports.mqtt.rebirths import Rebirths
from streamhmm.transports.mqtt.repeats import Repeats
from streamhmm.transports.mqtt.session import Session
from streamhmm.transports.mqtt.topics import overlap
from streamhmm.transports.source import Inbox

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.02
_READY_SECONDS = 2.0  # that a backlog may put off `ready`
_LAZY_SECONDS = 0.05  # that a receipt may be kept too long, where ids come in turn
_LAST_SECONDS = 1.0
_PASSING_REFUSALS = (0x91, 0x97)  # of a subscription: its id is in use, or a quota is exceeded


class Subscription:
    def __init__(
        self, name: str, session: Session, connection: Connection, inbox: Inbox, rebirths: Rebirths
    ) -> None:
        self._rebirths = rebirths
        self._name, self._session, self._connection, self._inbox = name, session, connection, inbox
        self._receipts, self._is_5 = session.receipts, connection.version == MQTT_5
        resumed = connection.terms.resumed
        self._repeats = Repeats(
            self._receipts, resumed=resumed, resends_first=self._is_5, filters=len(session.filters)
        )
        self._answers: dict[int, bytes] = {}  # SUBACK and UNSUBACK
        self._backlog: Backlog | None = None
        self._gaps, self._crossings = self._repeats.gaps, self._repeats.crossings
        self._head: Publishes | None = None  # the first messages, while they must be seen whole
        self._unprocessed = 0  # messages that will be owed an acknowledgement
        self._owed: list[bytes] = []
        self._processed_page = self._settled_page = self._receipts.page
        self._pongs = self._round_ping = 0
        self._proof: tuple[int, int] | None = None  # a ping, and the page that its answer settles
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False

    @property
    def _holding(self) -> bool:
        return bool(self._gaps and self._gaps.holding)

    async def start(self, ready: Callable[[], None]) -> None:
        """Subscribe, and take what has waited. What is published after `ready` is live."""
        session, connection = self._session, self._connection
        resumed = connection.terms.resumed
        stale = [each for each in session.subscribed if resumed and each not in session.filters]
        session.note_filters([*session.filters, *stale])
        if changes := session.take_changes():  # the broker must not know more than the state file
            await self._inbox.commit(changes)
        if resumed:
            # Only a ping that went with CONNECT shows whether the broker answers in order.
            early = self._is_5 and connection.pings == 1
            self._backlog = Backlog(time.monotonic(), in_order=None if early else False)
            self._round_ping = 1 if early else connection.ping()
        patience = time.monotonic() + _READY_SECONDS
        while self._backlog and not self._backlog.has_had_a_round:  # no retained one comes between
            await self._receive(_POLL_SECONDS)
        # NATS drops a filter's backlog with it, so one that overlaps a stale one must wait.
        later = [new for new in session.filters if any(overlap(new, old) for old in stale)]
        await self._change([new for new in session.filters if new not in later])
        while self._backlog:
            await self._receive(_POLL_SECONDS)
            if not later and time.monotonic() > patience:
                ready()
        if stale:
            await self._change(later, stale)
            session.note_filters(session.filters)
            if not self._is_5:  # RabbitMQ 3 drops only what this connection has subscribed to
                apart = [old for old in stale if not any(overlap(old, new) for new in later)]
                with suppress(PermissionError):
                    await self._change(apart, apart)
        self._repeats.caught_up()
        self._inbox.add(session.take_changes())

    async def listen(self) -> NoReturn:
        while True:
            timed = self._crossings.doubtful or self._holding
            await self._receive(PING_SECONDS if timed else None)

    async def finish(self) -> None:
        """At a stop, settle every receipt, so that the next run has nothing to doubt."""
        self._backlog = None
        self._acknowledge([], self._processed_page)
        with suppress(OSError):
            async with asyncio.timeout(_LAST_SECONDS):
                while self._session.is_kept and self._settled_page < self._receipts.page:
                    self._ask_for_proof()
                    for packet in await self._connection.receive(_POLL_SECONDS):
                        if isinstance(packet, Control) and packet.kind == packets.PINGRESP:
                            self._on_pong()
        self._inbox.add(self._session.take_changes())

    def close(self) -> None:
        self._closed, self._backlog = True, None
        if self._timer:
            self._timer.cancel()
        self._connection.close()

    async def _change(self, wanted: Sequence[str], unwanted: Sequence[str] = ()) -> None:
        """Subscribe and unsubscribe at one stroke, and wait for the answers."""
        version = self._connection.version
        requests = [packets.subscribe(version, wanted)] if wanted else []
        requests += [packets.unsubscribe(version, unwanted)] if unwanted else []
        self._connection.send(b"".join(requests))
        self._answers.clear()
        while len(self._answers) < len(requests):
            await self._receive(_POLL_SECONDS)
        codes = self._answers[packets.SUBACK][-len(wanted) :] if wanted else b""
        if (code := max(codes, default=0)) >= packets.FIRST_FAILURE:
            kind = ConnectionError if code in _PASSING_REFUSALS else PermissionError
            raise kind(
                f"the broker refused the subscription ({reason(packets.SUBACK, code)}): "
                "check that this user may read the topic"
            )
        if 0 in codes:
            log.warning("%s: the broker grants only QoS 0, which can lose data", self._name)

    async def _receive(self, timeout: float | None = None) -> None:
        while self._unprocessed > WINDOW:  # a broker may ignore it, and receipts are bounded
            await asyncio.sleep(0.005)
        took = False
        for packet in await self._connection.receive(timeout):
            if isinstance(packet, Publishes):
                self._repeats.greet(packet)
                self._sort(packet)
                took = True
            elif packet.kind == packets.PINGRESP:
                self._on_pong()
            elif packet.kind in (packets.SUBACK, packets.UNSUBACK):
                self._answers[packet.kind] = packet.body
        self._sort(None)
        if not (self._holding or self._head):
            self._repeats.review()
            self._crossings.keep_time(self._connection.ping)
        if self._backlog:
            self._backlog.check(time.monotonic())
            self._follow_backlog()
        if took:
            await self._inbox.put([])  # waits for room
        await asyncio.sleep(0)  # or a flood would keep every other task waiting

    def _sort(self, run: Publishes | None) -> None:
        held = self._holding
        if gaps := self._gaps:
            run = gaps.sort(run, time.monotonic())
            if gaps.holding and not held:
                log.info("%s: waiting for the broker to send what was in flight", self._name)
        if held and self._backlog:  # the rounds so far tell nothing
            self._backlog.interrupt()
        if run:
            self._on_messages(run, waited=held)
        if gaps and gaps.closed:
            self._gaps = None

    def _on_messages(self, run: Publishes, *, waited: bool) -> None:
        if not (backlog := self._backlog):
            self._deliver(run, waited=waited)
            return
        in_round = backlog.in_round
        backlog.arrived(len(run.ids) - run.ids.count(b""), time.monotonic())
        if self._head:
            for column, more in zip(self._head, run, strict=True):
                column.extend(more)  # type: ignore[attr-defined]
        elif in_round and self._repeats.may_be_renumbered(run):
            self._head = run
        else:
            self._deliver(run, waited=in_round or not backlog.over)
        self._follow_backlog()

    def _deliver(self, run: Publishes, *, waited: bool) -> None:
        messages, owed = self._session.sift(run, self._repeats, waited=waited)
        self._unprocessed += len(owed)
        # A repeat is acknowledged in its turn too: the first copy may not be durable yet.
        acknowledge = partial(self._acknowledge, owed, self._receipts.page) if owed else None
        self._inbox.add([*messages, *self._session.take_changes()], acknowledge)
        for topic, request in self._rebirths.requests(messages):  # at QoS 0, as Sparkplug says
            self._connection.send(packets.publish(self._connection.version, 0, 0, topic, request))

    def _follow_backlog(self) -> None:
        if not (backlog := self._backlog) or backlog.in_round:
            return
        if head := self._head:
            self._head = None
            self._deliver(head, waited=True)
        if self._holding:
            return
        if backlog.over:
            self._backlog = None
            self._send_acknowledgements()
        elif not self._unprocessed:
            self._send_acknowledgements()
            self._round_ping = self._connection.ping()
            backlog.start_round(time.monotonic())
        elif backlog.flooded:
            self._send_acknowledgements()

    def _acknowledge(self, ids: list[bytes], page: int) -> None:
        self._unprocessed -= len(ids)
        self._owed += ids
        self._processed_page = page
        if self._backlog:
            self._follow_backlog()
        else:
            self._send_acknowledgements()

    def _send_acknowledgements(self) -> None:
        if self._owed:
            self._connection.send(packets.acknowledgements(self._owed))
            self._owed, self._crossings.acknowledged = [], self._processed_page
            self._soon(self._ask_for_proof)

    def _ask_for_proof(self) -> None:
        """A broker that answers a ping has read the acknowledgements ahead of it."""
        if not self._proof and self._settled_page < self._crossings.acknowledged:
            self._proof = self._connection.ping(), self._crossings.acknowledged

    def _on_pong(self) -> None:
        self._pongs += 1
        self._crossings.answered(self._pongs, holding=self._holding or bool(self._head))
        if self._proof and self._pongs >= self._proof[0]:
            self._settled_page, self._proof = self._proof[1], None
            self._repeats.settle(self._settled_page)
            self._soon(self._tidy)
        if self._backlog and self._pongs == self._round_ping:
            if not self._receipts.keeps_ids:  # RabbitMQ 4's answer races its queue
                self._backlog.in_order = False
            self._backlog.answered(time.monotonic())
            self._follow_backlog()

    def _tidy(self) -> None:
        self._inbox.add(self._session.take_changes())
        self._ask_for_proof()

    def _soon(self, call: Callable[[], None]) -> None:
        """Where a receipt that lingers can do no harm, wait for a commit that is made anyway."""
        if self._closed:
            return
        if not self._is_5 or self._receipts.reuses_ids:
            call()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_LAZY_SECONDS, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        self._tidy()
