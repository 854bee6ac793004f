"""Sparkplug B's payloads, written byte by byte from the specification's field numbers."""

import struct

from tests.events import NOW

INT8, INT16, INT32, INT64, UINT32, FLOAT, DOUBLE, BOOLEAN, STRING = 1, 2, 3, 4, 7, 9, 10, 11, 12
INT_VALUE, LONG_VALUE, BOOLEAN_VALUE, STRING_VALUE, TEMPLATE_VALUE = 10, 11, 14, 15, 18


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def field(number, value):
    if value is None:
        return b""
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def milliseconds(time):
    return None if time is None else round(1000 * (NOW + time))


def metric(name, value, alias=None, datatype=None, *, at=13, time=None, historical=None, **more):
    """A number in place of the name is an alias alone. `more` are properties."""
    name, alias = (None, name) if isinstance(name, int) else (name, alias)
    value = float(value) if at == 13 and value is not None else value
    values = [field(3 if isinstance(each, int) else 8, each) for each in more.values()]
    properties = b"".join([*(field(1, key) for key in more), *(field(2, v) for v in values)])
    parts = {1: name, 2: alias, 3: milliseconds(time), 4: datatype, 5: historical}
    parts |= {7: value is None or None, 9: properties or None, at: value}
    return b"".join(field(*part) for part in parts.items())


def template(name, *members, alias=None, is_definition=False):
    inner = b"".join(field(2, member) for member in members) + field(5, is_definition)
    return metric(name, inner, alias, at=TEMPLATE_VALUE)


def session(number):
    return metric("bdSeq", number, datatype=INT64, at=LONG_VALUE)


def payload(time, *metrics, seq=None):
    return field(1, milliseconds(time)) + b"".join(field(2, m) for m in metrics) + field(3, seq)
