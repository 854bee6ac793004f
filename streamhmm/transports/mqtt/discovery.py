"""Home Assistant's retained messages, kept in place through its restarts and the broker's."""

import threading
from collections.abc import Iterable

from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt import packets
from streamhmm.transports.mqtt.answers import RetainError
from streamhmm.transports.mqtt.connection import Connection
from streamhmm.transports.mqtt.packets import Publishes, Will
from streamhmm.transports.mqtt.publisher import Publisher
from streamhmm.transports.outbox import Parcel

PREFIX = "homeassistant"
CONFIGS, _BIRTH = f"{PREFIX}/+/+/config", f"{PREFIX}/status"
EVENT = "event"  # the last level of a topic whose messages must not come again
_GREETINGS = 3  # in a row that end in a hang-up, before the subscriptions are done without


class DiscoveryPublisher(Publisher):
    """`availability` is a topic that says "online", and through a last will "offline"."""

    def __init__(self, address: Address, availability: str) -> None:
        super().__init__(address, f"{address} (Home Assistant)")
        if address.option("client_id"):  # the sink of records has that one
            self._client_id += "ha"
        self._availability = availability
        self._lock = threading.Lock()  # so that the outbox has each topic's payloads in order
        self._latest: dict[str, bytes] = {}
        self._withheld: set[str] = set()  # deleted by the user, or refused by the broker
        self._retains = True
        self._remembered = False  # whether the broker still had our retained messages
        self._statuses_due = self._configs_due = self._was_connected = False
        self._failed_greetings = 0

    def publish(self, parcels: Iterable[Parcel]) -> None:
        """Send those that are news. An empty payload removes its topic."""
        with self._lock:
            for topic, payload in parcels:
                if not self._is_retained(topic):
                    self.outbox.restore([(topic, payload)])
                elif self._latest.get(topic) != payload:
                    self._latest[topic] = payload
                    self.outbox.restore([(topic, payload)])
                if not payload:
                    del self._latest[topic]
                    self._withheld.discard(topic)
        self.outbox.put([])  # waits while it is full

    def _is_retained(self, topic: str) -> bool:
        return not topic.endswith(f"/{EVENT}")

    def _will(self) -> Will:
        return Will(self._availability, b"offline", self._retains)

    async def _greet(self, connection: Connection) -> None:
        self._remembered = False
        if self._failed_greetings < _GREETINGS:
            self._failed_greetings += 1
            filters = self._availability, _BIRTH, CONFIGS
            connection.send(packets.subscribe(connection.version, filters, qos=0))
            await self._courier.confirm(connection)
            self._failed_greetings = 0
        if self._was_connected:
            # Where the broker has forgotten nothing, a config that is missing was deleted.
            self._statuses_due = True
            self._configs_due |= not self._remembered
        self._was_connected = True
        self._publish_now(connection, self._availability, b"online")

    def _hear(self, messages: Publishes) -> None:
        for flags, _, name, payload in zip(*messages, strict=True):
            topic = name.decode(errors="replace")
            if topic == self._availability:
                self._remembered |= bool(flags & packets.RETAIN)
            elif topic == _BIRTH and payload == b"online" and not flags & packets.RETAIN:
                self._statuses_due = self._configs_due = True
            elif not payload and topic in self._latest:
                self._withheld.add(topic)

    def _attend(self) -> None:
        if not self._statuses_due:
            return
        with self._lock:
            self.outbox.restore(
                (topic, payload)
                for topic, payload in self._latest.items()
                if topic not in self._withheld
                and (self._configs_due or not topic.endswith("/config"))
            )
        if self._connection and self._configs_due:  # for a broker that retains nothing
            self._publish_now(self._connection, self._availability, b"online")
        self._statuses_due = self._configs_due = False

    def _lose(self, error: OSError) -> None:
        self._retains &= not isinstance(error, RetainError)
        super()._lose(error)

    def _refuse(self, parcel: Parcel, why: str) -> None:
        self._withheld.add(parcel[0])
        super()._refuse(parcel, why)
