"""What a broker's answers mean: its limits, and its reasons."""

from typing import Any, NamedTuple

from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from streamhmm.transports.mqtt.packets import CONNACK, FIRST_FAILURE, KEEPALIVE, Control

_REFUSALS_311 = {1: 0x84, 2: 0x85, 3: 0x88, 4: 0x86, 5: 0x87}  # as MQTT 5 numbers them
_BAD_ID, _BAD_LOGIN = 0x85, (0x86, 0x87, 0x8A)


class VersionError(ConnectionError):
    """The broker does not speak this version of MQTT."""


class RetainError(ConnectionError):
    """The broker retains nothing, so not a will either."""


class NoWebSocketError(ConnectionError):
    """The host answers in HTTP, but opens no WebSocket."""


class Terms(NamedTuple):
    """What a broker grants in CONNACK. One that speaks 3.1.1 tells only the first."""

    resumed: bool  # whether it still had the session
    keepalive: int  # seconds
    expiry: int | None  # seconds, if it keeps the session for another time than was asked
    window: int  # messages that may await its acknowledgement
    qos: int
    retains: bool
    packet_bytes: int


def terms_in(packet: Control) -> Terms:
    """PermissionError for a refusal that trying again cannot mend, else ConnectionError."""
    if packet.kind != CONNACK or len(packet.body) < 2:
        raise ConnectionError("what answered is no MQTT broker")
    code = _REFUSALS_311.get(packet.body[1], packet.body[1])
    if code:
        why = reason(CONNACK, code, packet.body[2:])
        if code in _BAD_LOGIN:
            raise PermissionError(f"the broker refused the user name or password ({why})")
        if code == _BAD_ID:
            raise PermissionError(f"the broker refused the client id ({why}): add ?client_id=ID")
        kind = {0x84: VersionError, 0x9A: RetainError}.get(code, ConnectionRefusedError)
        raise kind(f"the broker refused the connection ({why})")
    said = _properties(CONNACK, packet.body[2:])
    return Terms(
        bool(packet.body[0] & 1),
        said.get("ServerKeepAlive") or KEEPALIVE,
        said.get("SessionExpiryInterval"),
        said.get("ReceiveMaximum", 65_535),
        said.get("MaximumQoS", 2),
        bool(said.get("RetainAvailable", 1)),
        said.get("MaximumPacketSize", 1 << 28),
    )


def reason(kind: int, code: int, properties: bytes = b"") -> str:
    """A reason code's name, and the broker's own words if it gave any."""
    try:
        name = str(ReasonCode(kind, identifier=code))
    except (KeyError, ValueError):
        name = f"reason {code:#x}"
    words = _properties(kind, properties).get("ReasonString") if code >= FIRST_FAILURE else None
    return f"{name}: {words!r}" if words else name


def _properties(kind: int, encoded: bytes) -> dict[str, Any]:
    properties = Properties(kind)  # type: ignore[no-untyped-call]
    try:
        properties.unpack(encoded or b"\x00")  # type: ignore[no-untyped-call]
    except Exception as error:  # paho raises half a dozen kinds
        raise ConnectionError(f"the broker sent malformed properties ({error})") from None
    return vars(properties)
