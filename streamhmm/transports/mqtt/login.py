"""Who we are to a broker, and how we know that it is the broker."""

import os
import ssl
from pathlib import Path

from streamhmm.transports.addresses import MQTT_PORTS, Address

_PREFIX = "STREAMHMM_MQTT_"


def port_of(address: Address) -> int:
    return address.port or MQTT_PORTS[address.scheme]


def login_of(address: Address) -> list[str]:
    """The user and the password, as far as there are any. ValueError names a setting at fault."""
    if not (username := address.username or _setting("USERNAME")):
        if address.option("password_env") or address.option("password_file"):
            raise ValueError(f"{address} has a password but no user: write mqtt://USER@HOST/TOPIC")
        return []
    password = address.password or _password(address)
    return [username, password] if password else [username]


def _setting(name: str) -> str | None:
    return os.environ.get(_PREFIX + name) or None


def _password(address: Address) -> str | None:
    # No error shows a setting's value or a file's bytes: either may be the password.
    if variable := address.option("password_env"):
        if variable not in os.environ:
            raise ValueError(f"{address}: the variable that password_env names is not set")
        return os.environ[variable]
    if not (path := address.option("password_file") or _setting("PASSWORD_FILE")):
        return _setting("PASSWORD")
    try:
        return Path(path).read_text("utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        name = "password_file" if address.option("password_file") else f"{_PREFIX}PASSWORD_FILE"
        raise ValueError(f"{address}: cannot read the file in {name}: {cause}") from None


def tls_context() -> ssl.SSLContext:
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
