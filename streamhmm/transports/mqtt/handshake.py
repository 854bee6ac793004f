"""Connecting to a broker, which paho does, and telling a refusal from a passing failure."""

import re
import selectors
import ssl
import time
from typing import Any, NamedTuple

from paho.mqtt.client import MQTT_LOG_ERR, Client
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.login import LASTING_REFUSALS, new_client, port_of

MQTT_5, MQTT_311 = MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311
_ANSWER_SECONDS = 10


class HandshakeError(ConnectionError):
    """The host took the connection, but not as a broker of this version of MQTT would."""


class Welcome(NamedTuple):
    client: Client  # it has read nothing beyond the broker's answer
    resumed: bool  # whether the broker still had the session
    keepalive: int  # seconds; in MQTT 5 the broker has the last word


def shake_hands(
    address: Address, version: MQTTProtocolVersion, client_id: str, expiry: int = 0, window: int = 0
) -> Welcome:
    """Blocks. Raises PermissionError where trying again cannot help, other OSErrors where it may.

    The broker keeps the session for `expiry` seconds: in 3.1.1 for ever, if that is not 0.
    `window` (MQTT 5) is how many messages may await their acknowledgement.
    """
    clean = None if version == MQTT_5 else not expiry
    client = new_client(
        address, version, client_id, clean_session=clean, reconnect_on_failure=False
    )
    options: dict[str, Any] = {}
    if window and version == MQTT_5:
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.ReceiveMaximum, properties.SessionExpiryInterval = window, expiry
        options = {"clean_start": False, "properties": properties}
    answers: list[Any] = []
    logged: list[tuple[int, str]] = []  # paho tells why a read failed only to its log
    client.on_connect = lambda _c, _u, *answer: answers.extend(answer)
    client.on_log = lambda _c, _u, level, text: logged.append((level, text))
    try:
        client.connect(address.host, port_of(address), **options)
    except ssl.SSLCertVerificationError as error:
        raise PermissionError(
            f"the broker's certificate is not trusted ({error.verify_message}): use the host "
            "name that it was made for, and name its authority in STREAMHMM_MQTT_CA_FILE"
        ) from None
    except ssl.SSLError as error:
        raise _failure(str(error)) from None

    deadline = time.monotonic() + _ANSWER_SECONDS
    while not answers and (connection := client.socket()):
        if time.monotonic() > deadline:
            connection.close()
            raise HandshakeError(f"no answer from a broker in {_ANSWER_SECONDS} s")
        with selectors.DefaultSelector() as selector:
            selector.register(connection, selectors.EVENT_READ)
            selector.select(1)
        client.loop_read()
    if not answers:
        errors = [text for level, text in logged if level == MQTT_LOG_ERR]
        raise _failure("; ".join(errors) or "the connection was closed")
    flags, reason, terms = answers
    if str(reason) in LASTING_REFUSALS:
        raise PermissionError(f"the broker refused the user name or password ({reason})")
    if reason.is_failure:
        raise HandshakeError(f"the broker refused the connection ({reason})")
    keepalive = getattr(terms, "ServerKeepAlive", 0) or client.keepalive
    return Welcome(client, flags.session_present, keepalive)


def _failure(cause: str) -> OSError:
    if re.search("ALERT_.*(CERTIFICATE|UNKNOWN_CA)", cause):
        return PermissionError(
            f"the broker wants a client certificate that it trusts ({cause}): "
            "name one in STREAMHMM_MQTT_CERT_FILE and STREAMHMM_MQTT_KEY_FILE"
        )
    return HandshakeError(cause)
