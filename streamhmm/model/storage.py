"""The envelope of every stored thing: msgpack, with a kind, a version and a checksum."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgpack
import numpy as np

from streamhmm.emissions.base import Emission
from streamhmm.emissions.families import FAMILIES

_ARRAY, _EMISSION = 1, 2  # msgpack extension types
_DTYPES = {"f": "<f8", "i": "<i8"}


class Content(dict[str, Any]):
    version: int  # the one that it was written with


@dataclass(frozen=True)
class Format:
    """One kind of stored thing: the fields of its body, and how older bodies come to have them."""

    kind: str
    fields: Sequence[str]
    # By the version that they lead to, from 2. Each step changes a body in place.
    upgrades: Mapping[int, Sequence[Callable[[dict[str, Any]], None]]]

    @property
    def version(self) -> int:
        return max(self.upgrades, default=1)

    def seal(self, content: dict[str, Any]) -> bytes:
        self._check(content)
        return seal(self.kind, self.version, {name: content[name] for name in self.fields})

    @contextlib.contextmanager
    def opened(self, data: bytes, name: str) -> Iterator[Content]:
        """As `unsealed`, with the body upgraded and held to the schema."""
        with unsealed(self.kind, self.version, data, name) as content:
            for later in range(content.version + 1, self.version + 1):
                for step in self.upgrades[later]:
                    step(content)
            self._check(content)
            yield content

    def _check(self, content: dict[str, Any]) -> None:
        if odd := content.keys() ^ self.fields:
            names = ", ".join(sorted(map(repr, odd)))
            raise ValueError(f"its fields differ from those of a {self.kind} in {names:.200}")


def seal(kind: str, version: int, content: dict[str, Any]) -> bytes:
    body = _pack(content)
    checksum = _digest(version, body)
    return _pack(
        {"format": f"streamhmm {kind}", "version": version, "sha256": checksum, "body": body}
    )


@contextlib.contextmanager
def unsealed(kind: str, version: int, data: bytes, name: str) -> Iterator[Content]:
    """The content. Whatever goes wrong in making use of it is reported as damage to `name`."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise ValueError(f"a {kind} is bytes, not {type(data).__name__}")
    try:
        envelope = _unpack(data)
        found, written = envelope["format"], envelope["version"]
        newer = written > version
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ValueError(f"{name} is damaged, or is not a streamhmm {kind}") from None
    if found != f"streamhmm {kind}":
        raise ValueError(f"{name} is damaged, or is not a streamhmm {kind} but a {found!r:.40}")
    if newer:
        raise ValueError(
            f"{name} has format version {written}, but this streamhmm reads up to {version}: "
            "upgrade streamhmm"
        )
    try:
        if written < 1 or _digest(written, envelope["body"]) != envelope["sha256"]:
            raise ValueError("its checksum does not match")
        content = Content(_unpack(envelope["body"]))
        content.version = written
        yield content
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{name} is damaged: {error}") from None


def _digest(version: int, body: bytes) -> bytes:
    """From version 2 it covers the version, which decides how the body is read."""
    digest = hashlib.sha256(body)
    digest.update(b"%d" % version if version > 1 else b"")
    return digest.digest()


def checksum(content: object) -> bytes:
    return hashlib.sha256(_pack(content)).digest()


def _pack(content: object) -> bytes:
    return bytes(msgpack.packb(content, default=_extension, unicode_errors="surrogatepass"))


def _unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, ext_hook=_from_extension, unicode_errors="surrogatepass")


def _extension(value: object) -> Any:
    if isinstance(value, np.ndarray):
        dtype = _DTYPES[value.dtype.kind]
        return msgpack.ExtType(_ARRAY, _pack([dtype, value.shape, value.astype(dtype).tobytes()]))
    if isinstance(value, Emission):
        return msgpack.ExtType(_EMISSION, _pack([value.family, value.arguments()]))
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"cannot store a {type(value).__name__}")


def _from_extension(code: int, data: bytes) -> object:
    if code == _EMISSION:
        family, arguments = _unpack(data)
        return FAMILIES[family](**arguments)
    dtype, shape, raw = _unpack(data)
    if code != _ARRAY or dtype not in _DTYPES.values():
        raise ValueError("it holds an unknown kind of value")
    return np.frombuffer(raw, dtype).reshape(shape).astype(dtype[1:])
