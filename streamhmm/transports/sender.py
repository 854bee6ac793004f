"""A sink that hands over one request at a time, in order, and decides when to try again."""

import asyncio
import logging
import random
import threading
from abc import abstractmethod
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from http import HTTPStatus
from typing import NamedTuple

from streamhmm.formats.events import Rejection
from streamhmm.transports.outbox import Outbox, Parcel
from streamhmm.transports.sink import Sink

log = logging.getLogger(__name__)

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30.0
_IDLE_SECONDS, _OPENING_SECONDS, _CLOSING_SECONDS = 0.1, 2.0, 2.0
_TRIES_A_WARNING = 10
_OF_THE_LOGIN = (401, 403, 407)  # no fault of a record's


class Failure(NamedTuple):
    why: str  # fit for a log
    permanent: bool = False
    pause: float = 0.0  # the least, in seconds, before another try

    @classmethod
    def of_status(cls, status: int, pause: float = 0.0) -> "Failure":
        """The server's own words are left out, since they may repeat the URL."""
        why = f"HTTP {status}"
        with suppress(ValueError):
            why += f" {HTTPStatus(status).phrase}"
        if 300 <= status < 400:
            why += ", and no redirect is followed: give the final URL"
        if status in _OF_THE_LOGIN:
            return cls(f"{why}: check its token or login", False, pause)
        passing = status in (408, 425, 429) or (status >= 500 and status not in (501, 505))
        return cls(why, not passing, pause)


class Sender(Sink):
    """It is `connected` unless its last try failed in a way that may pass."""

    outbox: Outbox

    def __init__(self, name: str, types: frozenset[str]) -> None:
        self.name, self.types, self.outbox, self.connected = name, types, Outbox(name), True
        self._tries = 0  # that have failed in a row
        self._thread = threading.Thread(target=self._work, name="streamhmm sink", daemon=True)
        self._opened, self._closing = threading.Event(), threading.Event()

    def open(self) -> None:
        self._thread.start()
        self._opened.wait(_OPENING_SECONDS)
        self.outbox.check()

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join(_CLOSING_SECONDS)

    def _session(self) -> AbstractAsyncContextManager[object]:
        """Whatever is held from the first request to the last."""
        return nullcontext()

    @abstractmethod
    async def _send_some(self) -> Failure | None:
        """Try the outbox's oldest parcels. Returns a failure only if they are to be tried again."""

    def _settle(self, first: int, parcels: list[Parcel], refusal: Failure | None) -> None:
        if refusal:
            for _, body in parcels:
                self.give_up(Rejection(self.name, f"refused: {refusal.why}", body))
        self.outbox.delivered(first + len(parcels))

    def _work(self) -> None:
        try:
            asyncio.run(self._until_closed())
        except Exception as error:
            self.connected = False
            self.outbox.fail(error)
        finally:
            self._opened.set()

    async def _until_closed(self) -> None:
        sending = asyncio.create_task(self._send_all())
        while not (self._closing.is_set() or sending.done()):
            await asyncio.wait([sending], timeout=_IDLE_SECONDS)
        sending.cancel()
        with suppress(asyncio.CancelledError):
            await sending

    async def _send_all(self) -> None:
        async with self._session():
            self._opened.set()
            while True:
                if not len(self.outbox):
                    await asyncio.to_thread(self.outbox.peek, 0, 1, _IDLE_SECONDS)
                elif failure := await self._send_some():
                    await self._back_off(failure)
                elif self._tries:
                    log.info("%s: it answers again", self.name)
                    self._tries, self.connected = 0, True

    async def _back_off(self, failure: Failure) -> None:
        if self._tries % _TRIES_A_WARNING == 0:
            log.warning("%s: %s; trying again, and its records wait", self.name, failure.why)
        pause = min(FIRST_PAUSE * 2 ** min(self._tries, 20), LONGEST_PAUSE)
        self._tries, self.connected = self._tries + 1, False
        await asyncio.sleep(max(failure.pause, pause * random.uniform(0.75, 1)))
