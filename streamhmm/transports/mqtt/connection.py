"""One connection to a broker, for a source or a sink. docs/mqtt.md says why it is our own."""

import asyncio
import logging
import random
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from math import inf
from typing import NoReturn

from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt import packets
from streamhmm.transports.mqtt.answers import Terms, VersionError, reason, terms_in
from streamhmm.transports.mqtt.links import Link, explained, open_link
from streamhmm.transports.mqtt.packets import MQTT_5, MQTT_311, Control, PacketReader, Publishes

log = logging.getLogger(__name__)

_ANSWER_SECONDS, _DOUBT_SECONDS = 10, 0.3
_PONG = Control(packets.PINGRESP, b"")
_FIRST_DELAY, _LONGEST_DELAY = 0.25, 10.0


class ClosedError(ConnectionError):
    """The broker hung up, with the `code` of its reason if it gave one."""

    code: int | None = None


class Connection:
    terms: Terms

    def __init__(self, address: Address, link: Link, version: int) -> None:
        self.version = version
        self.pings = self.pongs = 0  # a broker answers a ping after reading all ahead of it
        self._address, self._link, self._reader = address, link, PacketReader(version)
        self._early: list[Publishes | Control] = []
        self._reading: asyncio.Task[bytes] | None = None
        self._waiting_since = inf
        self._timer: asyncio.TimerHandle | None = None
        self._failure: OSError | None = None

    async def welcome(self) -> None:
        """Wait for CONNACK."""
        while not (found := await self.receive()):
            pass
        if isinstance(found[0], Publishes):
            raise ConnectionError("what answered is no MQTT broker")
        self.terms, self._early, self.pongs = terms_in(found[0]), found[1:], 0
        self._timer = asyncio.get_running_loop().call_later(self.terms.keepalive / 4, self._beat)

    async def receive(self, timeout: float | None = None) -> list[Publishes | Control]:
        """The packets that the next bytes complete, or none if the time runs out."""
        if not (found := self._early):
            if self._failure:
                raise self._failure
            found = self._reader.feed(await self._read(timeout))
        self._early = []
        self.pongs += found.count(_PONG)
        if found and isinstance(last := found[-1], Control) and last.kind == packets.DISCONNECT:
            code = last.body[0] if last.body else 0
            why = reason(packets.DISCONNECT, code, last.body[1:])
            self._failure = ClosedError(f"the broker ended the connection ({why})")
            self._failure.code = code
        return found

    def send(self, data: bytes) -> None:
        self._link.write(data)

    def ping(self) -> int:
        """Returns its number."""
        self.send(packets.PING)
        self.pings += 1
        return self.pings

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self.send(packets.GOODBYE)
        if self._reading and not self._reading.cancel():
            self._reading.exception()
        self._timer = self._reading = None
        self._link.close()

    async def _read(self, timeout: float | None) -> bytes:
        self._waiting_since = min(self._waiting_since, time.monotonic())
        if timeout is not None:
            self._reading = self._reading or asyncio.create_task(self._link.read())
            await asyncio.wait([self._reading], timeout=timeout)
            if not self._reading.done():
                return b""
        reading, self._reading = self._reading, None
        try:
            chunk = await (reading or self._link.read())
        except OSError as error:
            if isinstance(found := explained(error, self._address), PermissionError):
                raise found from None
            chunk = b""
        if not chunk:
            raise self._failure or ClosedError("the connection was closed")
        self._waiting_since = inf
        return chunk

    def _beat(self) -> None:
        """Pings go on while nothing is read, so a stalled service keeps its connection."""
        keepalive = self.terms.keepalive
        if time.monotonic() - self._waiting_since > keepalive and self.pings:
            self._failure = TimeoutError(f"the broker has not answered for {keepalive} s")
            self._link.close()
        else:
            self.ping()
            self._timer = asyncio.get_running_loop().call_later(keepalive / 4, self._beat)


class Dialer:
    """Connects again and again, over MQTT 5 if the broker has it. `hello` gives its CONNECT."""

    def __init__(self, name: str, address: Address, hello: Callable[[int], bytes]) -> None:
        self._name, self._address, self._hello = name, address, hello
        self._speaks_5 = False
        self._delay = _FIRST_DELAY

    async def keep(
        self, use: Callable[[Connection], Awaitable[NoReturn]], lost: Callable[[OSError], None]
    ) -> NoReturn:
        """Hand each new connection to `use`. Only a PermissionError or ValueError ends this."""
        while True:
            try:
                await use(await self._connect())
            except PermissionError as error:
                raise PermissionError(f"{self._name}: {error}") from None
            except OSError as error:
                log.warning("%s: %s; trying again within %g s", self._name, error, self._delay)
                lost(error)
            await asyncio.sleep(random.uniform(self._delay / 2, self._delay))
            self._delay = min(2 * self._delay, _LONGEST_DELAY)

    def worked(self) -> None:
        """The next loss is a new one, so the first wait after it is short."""
        self._delay = _FIRST_DELAY

    async def _connect(self) -> Connection:
        # A hang-up may come from an old broker, or from one that is just starting or stopping, and
        # the early ping may cost us the words of a refusal. So MQTT 5 is tried twice.
        try:
            with suppress(ClosedError):
                return await self._attempt(MQTT_5, ping=True)
            return await self._attempt(MQTT_5)
        except (VersionError, ClosedError) as error:
            if self._speaks_5 and isinstance(error, ClosedError):
                raise
        return await self._attempt(MQTT_311)

    async def _attempt(self, version: int, *, ping: bool = False) -> Connection:
        hello = self._hello(version)
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                connection = await self._open(version, hello)
                if ping:  # what comes ahead of its answer was waiting for us
                    connection.ping()
                await self._await_welcome(connection)
        except TimeoutError:
            raise TimeoutError(f"no answer from a broker in {_ANSWER_SECONDS} s") from None
        self._speaks_5 = version == MQTT_5
        return connection

    async def _open(self, version: int, hello: bytes) -> Connection:
        try:
            connection = Connection(self._address, await open_link(self._address), version)
        except OSError as error:
            raise explained(error, self._address) from None
        connection.send(hello)
        return connection

    async def _await_welcome(self, connection: Connection) -> None:
        welcome = asyncio.create_task(connection.welcome())
        try:
            await asyncio.wait([welcome], timeout=_DOUBT_SECONDS)
            unsure = connection.version == MQTT_5 and not (welcome.done() or self._speaks_5)
            if unsure and await self._refuses_5():
                raise VersionError
            await welcome
        except BaseException:
            if not welcome.cancel() and not welcome.cancelled():
                welcome.exception()
            connection.close()
            raise

    async def _refuses_5(self) -> bool:
        """amqtt misreads MQTT 5's properties and waits for ever, so ask it with none.

        This gives no login, since some brokers name sessions by it, and would end ours.
        """
        try:
            hello = packets.connect(MQTT_5, new_client_id())
            with closing(await self._open(MQTT_5, hello)) as probe:
                await probe.welcome()
        except OSError as error:
            return isinstance(error, VersionError)
        return False


def new_client_id() -> str:
    return f"streamhmm{secrets.token_hex(7)}"  # 23 characters, which every broker must take
