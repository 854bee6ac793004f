"""Subscriptions to an MQTT broker, which outlast the broker's restarts and our own."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from streamhmm.formats.events import Bookmark, Listening
from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt import packets
from streamhmm.transports.mqtt.backlog import WINDOW
from streamhmm.transports.mqtt.connection import Connection, Dialer, new_client_id
from streamhmm.transports.mqtt.login import login_of, port_of
from streamhmm.transports.mqtt.rebirths import Rebirths, may_ask
from streamhmm.transports.mqtt.session import Session
from streamhmm.transports.mqtt.subscription import Subscription
from streamhmm.transports.mqtt.topics import TopicPattern
from streamhmm.transports.source import Inbox, Source

log = logging.getLogger(__name__)

# How long the broker keeps the session. With no state, it need only outlast a lost connection.
_KEPT_SECONDS, _BRIEF_SECONDS = 30 * 86_400, 300


class Feed(NamedTuple):
    """One URL of one route."""

    route: str | None
    address: Address
    bookmark: str  # the name of the one that holds its session's name


def mqtt_sources(subscriptions: Sequence[tuple[str | None, str]]) -> list[Source]:
    """From (route, URL) pairs: a source for each broker and login."""
    groups: dict[object, list[Feed]] = {}
    owners: dict[str, object] = {}
    for route, url in subscriptions:
        address = Address.parse(url)
        login = address.username, address.password, address.options
        group = _broker(address), login, TopicPattern(address).sharing
        bookmark = address.location
        if owners.setdefault(bookmark, group) != group:  # one topic, under two logins
            bookmark += f" {address.username} {address.option('client_id')}"
        groups.setdefault(group, []).append(Feed(route, address, bookmark))
    in_use = frozenset(feed.bookmark for feeds in groups.values() for feed in feeds)
    ids = [
        (_broker(each.address), each.address.option("client_id")) for each, *_ in groups.values()
    ]
    if any(client_id and ids.count((broker, client_id)) > 1 for broker, client_id in ids):
        raise ValueError("URLs with one client_id must have the same login and parameters")
    # With two logins at a broker, nothing tells whose a session was.
    brokers = [broker for broker, _ in ids]
    return [
        MqttSource(feeds, in_use, adopts=brokers.count(broker) == 1)
        for broker, feeds in zip(brokers, groups.values(), strict=True)
    ]


def _broker(address: Address) -> tuple[str, str, int]:
    return address.scheme, address.host, port_of(address)


class MqttSource(Source):
    """It has one session, unless the state file already has several for its URLs."""

    def __init__(self, feeds: Sequence[Feed], in_use: frozenset[str], *, adopts: bool) -> None:
        """`adopts`: whether to go on with the session of a URL that is no longer `in_use`."""
        self.name = ", ".join(dict.fromkeys(str(feed.address) for feed in feeds))
        self._feeds, self._in_use, self._adopts = feeds, in_use, adopts
        self._subscribers = [_Subscriber(feeds, new_client_id(), None)]
        self._listening = False

    @property
    def connected(self) -> bool:
        return all(subscriber.connected for subscriber in self._subscribers)

    def resume(self, bookmarks: Mapping[str, Any]) -> None:
        left = self._left_behind(bookmarks)
        known = [bookmarks.get(feed.bookmark) for feed in self._feeds]
        usual = next(filter(None, [*known, *left.values()]), None) or new_client_id()
        sessions: dict[str, list[Feed]] = {}
        for feed, name in zip(self._feeds, known, strict=True):
            own = None if feed.address.option("client_id") else name
            sessions.setdefault(own or usual, []).append(feed)
        self._subscribers = [_Subscriber(each, name, bookmarks) for name, each in sessions.items()]
        for subscriber in self._subscribers:
            session = subscriber.session
            urls = [url for url, name in left.items() if name == session.name]
            urls += [url for url in self._in_use if bookmarks.get(url) == session.name]
            subscriber.is_new = not urls
            if not session.subscribed:  # version 1 knew its filter by the URL alone
                session.subscribed = [TopicPattern(Address.parse(url)).typed_filter for url in urls]
            session.changes += [Bookmark(url, None) for url in left]

    async def run(self, inbox: Inbox, ready: Callable[[], None]) -> None:
        announced = False

        def report() -> None:
            nonlocal announced
            if (listening := all(each.listening for each in self._subscribers)) != self._listening:
                self._tell(inbox, listening)
            if self.connected and not announced:
                announced = True
                ready()

        self._tell(inbox, listening=False)
        tasks = [asyncio.create_task(each.run(inbox, report)) for each in self._subscribers]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def close(self) -> None:
        for subscriber in self._subscribers:
            subscriber.close()

    def _tell(self, inbox: Inbox, listening: bool) -> None:
        self._listening, now = listening, time.time()
        routes = dict.fromkeys(feed.route for feed in self._feeds)
        inbox.add([Listening(self.name, listening, now, route=route) for route in routes])

    def _left_behind(self, bookmarks: Mapping[str, Any]) -> dict[str, str]:
        """The sessions of this broker's URLs that nobody reads any more."""
        left, ours = {}, self._feeds[0].address
        for url, name in bookmarks.items() if self._adopts else ():
            if url.startswith(f"{ours.scheme}://") and name and url not in self._in_use:
                with suppress(ValueError):
                    if _broker(Address.parse(url)) == _broker(ours):
                        left[url] = name
        return left


class _Subscriber:
    """Keeps one session connected."""

    def __init__(
        self, feeds: Sequence[Feed], name: str, bookmarks: Mapping[str, Any] | None
    ) -> None:
        self._name = ", ".join(dict.fromkeys(str(feed.address) for feed in feeds))
        self._address = feeds[0].address
        patterns = [(feed.route, TopicPattern(feed.address)) for feed in feeds]
        self.session = Session(name, patterns, bookmarks)
        self.session.changes += [Bookmark(feed.bookmark, name) for feed in feeds]
        self._rebirths = Rebirths({feed.route for feed in feeds if may_ask(feed.address)})
        self.is_new = True
        self.connected = self.listening = self._has_worked = False
        self._dialer = Dialer(self._name, self._address, self._hello)
        self._subscription: Subscription | None = None

    async def run(self, inbox: Inbox, report: Callable[[], None]) -> None:
        def ready() -> None:
            if not self.connected and self._has_worked:
                log.warning("%s: subscribed again", self._name)
            self.connected = self._has_worked = True
            report()

        async def use(connection: Connection) -> NoReturn:
            self._subscription = Subscription(
                self._name, self.session, connection, inbox, self._rebirths
            )
            self._check(connection)
            await self._subscription.start(ready)
            self.listening = True
            ready()
            self._dialer.worked()
            await self._subscription.listen()

        def lost(_: OSError) -> None:
            self.close()
            report()

        try:
            await self._dialer.keep(use, lost)
        except asyncio.CancelledError:
            if self._subscription:
                await self._subscription.finish()
            raise

    def close(self) -> None:
        if self._subscription:
            self._subscription.close()
        self._subscription, self.connected, self.listening = None, False, False

    def _hello(self, version: int) -> bytes:
        # In 3.1.1 a session never ends, so only one that we can come back to is kept.
        brief = _BRIEF_SECONDS if version == packets.MQTT_5 else 0
        expiry = _KEPT_SECONDS if self.session.is_kept else brief
        client_id = self._address.option("client_id") or self.session.name
        return packets.connect(version, client_id, login_of(self._address), expiry, WINDOW)

    def _check(self, connection: Connection) -> None:
        terms = connection.terms
        if not (terms.resumed or self.is_new):
            log.warning("%s: the broker kept no session; messages in between are lost", self._name)
        if self.session.is_kept and terms.expiry is not None and terms.expiry < _KEPT_SECONDS:
            log.warning(
                "%s: the broker keeps the session for only %d s; a longer absence loses messages",
                self._name,
                terms.expiry,
            )
        self.is_new = False
