"""Who we are to a broker, and how we know that it is the broker."""

import os
import ssl
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

from streamhmm.transports.addresses import Address

LASTING_REFUSALS = ("Bad user name or password", "Not authorized", "Banned")
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_PREFIX = "STREAMHMM_MQTT_"


def port_of(address: Address) -> int:
    return address.port or _PORTS[address.scheme]


def new_client(
    address: Address, version: MQTTProtocolVersion, client_id: str = "", **options: Any
) -> Client:
    """A client that is ready to connect. ValueError names a setting that cannot be used."""
    client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=version, **options)
    if username := address.username or _setting("USERNAME"):
        client.username_pw_set(username, address.password or _password())
    if address.scheme == "mqtts":
        client.tls_set_context(_tls_context())
    return client


def _setting(name: str) -> str | None:
    return os.environ.get(_PREFIX + name) or None


def _password() -> str | None:
    if not (path := _setting("PASSWORD_FILE")):
        return _setting("PASSWORD")
    try:
        return Path(path).read_text("utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        # Neither the value nor the bytes are shown: either may be the password.
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise ValueError(f"cannot read the file in {_PREFIX}PASSWORD_FILE: {cause}") from None


def _tls_context() -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=_setting("CA_FILE"))
    except OSError as error:
        raise ValueError(f"{_PREFIX}CA_FILE names no PEM certificate: {error}") from None
    if certificate := _setting("CERT_FILE"):
        try:
            # With a password given, OpenSSL refuses an encrypted key instead of prompting.
            context.load_cert_chain(certificate, _setting("KEY_FILE"), password="")
        except OSError as error:
            raise ValueError(
                f"{_PREFIX}CERT_FILE and {_PREFIX}KEY_FILE name no PEM certificate "
                f"with its unencrypted key: {error}"
            ) from None
    return context
