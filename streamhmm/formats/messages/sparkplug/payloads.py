"""Sparkplug's protobuf payloads. Only the fields that are read are declared."""

import zlib
from functools import cache
from typing import Any

from streamhmm.formats.messages.fields import LONGEST_NAME
from streamhmm.formats.messages.payloads import MAX_BYTES, TOO_LARGE

# Each field's number and type. Text is taken as bytes, since senders do not all write UTF-8.
_SCHEMA = {
    "Payload": "1 uint64 timestamp, 2 Metric* metrics, 3 uint64 seq, 4 bytes uuid, 5 bytes body",
    "Metric": "1 bytes name, 2 uint64 alias, 3 uint64 timestamp, 4 uint32 datatype, "
    "5 bool is_historical, 7 bool is_null, 9 Properties properties, 10 uint32 int_value, "
    "11 uint64 long_value, 12 float float_value, 13 double double_value, 14 bool boolean_value, "
    "15 bytes string_value, 18 Template template_value",
    "Template": "2 Metric* metrics, 5 bool is_definition",
    "Properties": "1 bytes* keys, 2 Property* values",
    "Property": "3 uint32 int_value, 8 bytes string_value",
}
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by datatype
_BOOLEAN = 11
_GOOD = range(192, 256)  # of the Quality property
_COMPRESSED = b"SPBV1.0_COMPRESSED"  # Eclipse Tahu's and Ignition's addition
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS


@cache
def payload_class() -> Any:
    try:
        from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    except ImportError:
        raise ValueError("Sparkplug B needs protobuf: pip install 'streamhmm[sparkplug]'") from None
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for number, kind, field_name in map(str.split, fields.split(", ")):
            field = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if kind.endswith("*") else field.LABEL_OPTIONAL
            if (kind := kind.rstrip("*")) in _SCHEMA:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            if field_name.endswith("_value"):
                field.oneof_index = 0
        if "_value" in fields:
            message.oneof_decl.add(name="value")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


def parse(payload: bytes) -> Any:
    message = _parsed(payload)
    if message.uuid != _COMPRESSED:
        return message
    inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
    try:
        inner = inflater.decompress(message.body, MAX_BYTES + 1)
        if len(inner) <= MAX_BYTES and not inflater.eof:
            raise zlib.error("it is cut short")
    except zlib.error as error:
        raise ValueError(f"the compressed Sparkplug payload is damaged ({error})") from None
    return _parsed(inner)


def value_of(metric: Any, field: str | None, datatype: int) -> float | str | None:
    """None if it is null, of bad quality, or neither a number nor short text."""
    if field is None or metric.is_null:
        return None
    if metric.HasField("properties"):
        quality = property_of(metric, b"Quality")
        if quality is not None and quality.HasField("int_value") and quality.int_value not in _GOOD:
            return None
    value: Any = getattr(metric, field)
    if type(value) is bytes:
        return value.decode(errors="replace") if len(value) <= LONGEST_NAME else None
    if type(value) is int and (bits := _SIGNED_BITS.get(datatype)):
        # Some senders fill the unsigned field with the sign, and some only the type's own bits.
        half = 1 << min(bits, 32 if field == "int_value" else 64) - 1
        value = (value + half) % (2 * half) - half
    return bool(value) if datatype == _BOOLEAN else value


def property_of(metric: Any, name: bytes) -> Any:
    pairs = zip(metric.properties.keys, metric.properties.values, strict=False)
    return next((value for key, value in pairs if key == name), None)


def rebirth_request(now: float) -> bytes:
    """The payload of an NCMD."""
    message = payload_class()(timestamp=int(1000 * now))
    message.metrics.add(
        name=b"Node Control/Rebirth",
        timestamp=message.timestamp,
        datatype=_BOOLEAN,
        boolean_value=True,
    )
    return bytes(message.SerializeToString())


def _parsed(payload: bytes) -> Any:
    if len(payload) > MAX_BYTES:
        raise ValueError(TOO_LARGE)
    made = payload_class()
    try:
        return made.FromString(payload)
    except Exception as error:  # protobuf's DecodeError, which cannot be imported up here
        raise ValueError(f"{payload[:60]!r} is not valid Sparkplug B ({error})") from None
