"""What the sinks that publish share: an outbox, and a thread that keeps a connection for it."""

import asyncio
import threading
from collections.abc import Collection
from contextlib import suppress
from typing import NoReturn

from streamhmm.formats.events import Rejection
from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt import packets
from streamhmm.transports.mqtt.connection import Connection, Dialer, new_client_id
from streamhmm.transports.mqtt.courier import Courier
from streamhmm.transports.mqtt.login import login_of
from streamhmm.transports.mqtt.packets import Publishes, Will
from streamhmm.transports.mqtt.spelling import Spelling
from streamhmm.transports.outbox import Outbox, Parcel
from streamhmm.transports.sink import Sink

_FIRST_SECONDS, _LAST_SECONDS, _IDLE_SECONDS = 2.0, 2.0, 0.1


class Publisher(Sink):
    outbox: Outbox

    def __init__(self, address: Address, name: str, places: Collection[int] = ()) -> None:
        """`places` are as in `Spelling`."""
        self.name, self.outbox, self.connected = name, Outbox(name), False
        self._address = address
        self._client_id = address.option("client_id") or new_client_id()
        self._courier = Courier(
            self.outbox, Spelling(places), self._refuse, self._hear, retain=self._is_retained
        )
        self._dialer = Dialer(name, address, self._hello)
        self._connection: Connection | None = None
        self._thread = threading.Thread(target=self._work, name="streamhmm sink", daemon=True)
        self._tried, self._closing = threading.Event(), threading.Event()
        self._failure: Exception | None = None

    def open(self) -> None:
        self._thread.start()
        self._tried.wait(_FIRST_SECONDS)
        if self._failure:
            raise self._failure

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join(2 * _LAST_SECONDS)

    def _is_retained(self, topic: str) -> bool:
        return False

    def _will(self) -> Will | None:
        return None

    async def _greet(self, connection: Connection) -> None:
        """What a new connection needs first."""

    def _hear(self, messages: Publishes) -> None:
        """What the subscriptions of `_greet` bring."""

    def _attend(self) -> None:
        """Between two batches."""

    def _lose(self, error: OSError) -> None:
        if self._connection:
            self._connection.close()
        self._connection, self.connected = None, False
        self._tried.set()

    def _refuse(self, parcel: Parcel, why: str) -> None:
        self.give_up(Rejection(self.name, f"cannot publish a record: {why}", parcel[1]))

    def _hello(self, version: int) -> bytes:
        return packets.connect(version, self._client_id, login_of(self._address), will=self._will())

    def _work(self) -> None:
        try:
            asyncio.run(self._serve())
        except Exception as error:
            self._failure = error
            self.outbox.fail(error)
        finally:
            self.connected = False
            self._tried.set()

    async def _serve(self) -> None:
        sending = asyncio.create_task(self._dialer.keep(self._use, self._lose))
        while not (self._closing.is_set() or sending.done()):
            await asyncio.wait([sending], timeout=_IDLE_SECONDS)
        sending.cancel()
        try:
            with suppress(asyncio.CancelledError):
                await sending
            if self._connection and (will := self._will()):  # a goodbye drops the will
                self._publish_now(self._connection, will.topic, will.payload)
                with suppress(OSError):
                    await asyncio.wait_for(self._courier.confirm(self._connection), _LAST_SECONDS)
        finally:
            self._lose(OSError())

    async def _use(self, connection: Connection) -> NoReturn:
        self._connection, self.connected = connection, True
        await self._greet(connection)
        self._tried.set()
        await self._courier.confirm(connection)
        self._dialer.worked()
        while True:
            if not self._courier.suspicious:
                self._attend()
            if not await self._courier.deliver(connection):
                await asyncio.to_thread(self.outbox.peek, 0, 1, _IDLE_SECONDS)
                if not len(self.outbox):
                    await self._courier.listen(connection, 0.001)
            await asyncio.sleep(0)

    def _publish_now(self, connection: Connection, topic: str, payload: bytes) -> None:
        """Retained, and ahead of the outbox: it is true of this connection only."""
        flags = packets.RETAIN * connection.terms.retains
        connection.send(packets.publish(connection.version, flags, 0, topic.encode(), payload))
