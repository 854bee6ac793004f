"""Messages on topics, as a subscription would hand them to a route."""

import json

from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.routing import Routing
from streamhmm.transports.mqtt.topics import TopicPattern
from tests.events import NOW


def pattern(text):
    return TopicPattern(Address.parse(f"mqtt://broker/{text}"))


def subscription(*topics):
    """Gives the events of a message at so many seconds from NOW."""
    routing = Routing([("", pattern(topic)) for topic in topics])

    def publish(arrival, topic, payload, waited=False):
        text = payload if isinstance(payload, str | bytes) else json.dumps(payload)
        body = text.encode() if isinstance(text, str) else text
        return routing.messages(routing.columns([topic.encode()]), [body], NOW + arrival, waited)

    return publish
