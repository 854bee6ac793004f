"""The parts of a source's or a sink's URL."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

LOOPBACK = "127.0.0.1"
MQTT_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}  # by scheme
_OPEN_PATHS = (*MQTT_PORTS, "tcp", "udp")  # in any other URL, the path may be a secret
_OPTIONS = ("client_id", "password_env", "password_file", "rebirth", "ws_path")
_QUERY = re.compile(r"\?(\w+=.*)", re.DOTALL)
NO_USER = re.compile(r"(localhost|\d+(\.\d+){3}|\[[^@]*\])(:\d*)?")


@dataclass(frozen=True, repr=False)
class Address:
    scheme: str
    host: str
    port: int | None
    path: str  # as typed: in a topic, "#" and "?" are not the start of something else
    username: str | None = None
    password: str | None = None
    options: tuple[tuple[str, str], ...] = ()  # from a broker's ?name=value&name=value
    # Where the URL can also be read as having a password with a "/" in it: all that follows that.
    # Nothing else is then shown.
    safe_part: str | None = field(default=None, compare=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        scheme, _, rest = url.partition("://")
        scheme, options = scheme.lower(), {}
        if scheme in MQTT_PORTS and (query := _QUERY.search(rest, rest.rfind("@") + 1)):
            rest, options = rest[: query.start()], _options(query[1])
        elif scheme in MQTT_PORTS and _QUERY.search(rest.partition("/")[2]):
            raise ValueError("in a URL, an @ in a parameter is %40, and a ? in a password is %3F")
        authority, _, path = rest.partition("/")
        login, _, after = rest.rpartition("@")
        unsure = "@" in path and ":" in login and not NO_USER.fullmatch(authority)
        try:
            parts = urlsplit("//" + authority.replace("#", "%23").replace("?", "%3F"))
            port, host = parts.port, parts.hostname or LOOPBACK
            host.encode("idna")
            if authority.endswith(":") and "@" in path:  # a password that starts with /
                raise ValueError
        except ValueError:
            # With no @, what stands for the port may be a password whose host was left out.
            shown = after if login else authority.partition(":")[0]
            shown = shown if scheme in _OPEN_PATHS else "..."
            raise ValueError(
                f"cannot read the host and port of {scheme}://{shown}: a port is a number up to "
                "65535, and a / in a password is written %2F"
            ) from None
        username, password = (text and unquote(text) for text in (parts.username, parts.password))
        safe_part = after if unsure else None
        return cls(scheme, host, port, path, username, password, (*options.items(),), safe_part)

    def option(self, name: str) -> str | None:
        return dict(self.options).get(name) or None

    @property
    def location(self) -> str:
        """The URL without its login and options. It identifies; `str` is what may be shown."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port is None else f":{self.port}"
        return f"{self.scheme}://{host}{port}" + (f"/{self.path}" if self.path else "")

    def __repr__(self) -> str:
        """The URL with nothing that could be part of a password."""
        if self.scheme not in _OPEN_PATHS and (self.path or re.search("[?#%]", self.host)):
            return f"{self.scheme}://..."
        return self.location if self.safe_part is None else f"{self.scheme}://...@{self.safe_part}"


def _options(query: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in query.split("&")]
    if any(name not in _OPTIONS for name, _, _ in pairs):  # not shown: it may be ?password=
        raise ValueError(f"a broker's URL has an unknown parameter: use {', '.join(_OPTIONS)}")
    return {name: unquote(value) for name, _, value in pairs}


def scheme_of(name: str) -> str:
    """Empty for a path."""
    if mistyped := re.match(r"(mqtts?|wss?(?=.*@))(:(?!//)|//)", name, re.IGNORECASE):
        # Taken for a path, it would be shown whole, with any password.
        raise ValueError(f"a URL starts with {mistyped[0]!r}: write {mistyped[1]}://HOST/TOPIC")
    if mistyped := re.match(r"(https?|influxs?)(:(?!//)|//)", name, re.IGNORECASE):
        raise ValueError(f"a URL starts with {mistyped[0]!r}: write {mistyped[1]}://HOST/PATH")
    if "://" not in name and re.match(r"[^/\\:]{2,}:.*@", name) and not os.path.exists(name):
        raise ValueError("a login stands with no scheme before it: write mqtt://USER@HOST/TOPIC")
    return name.partition("://")[0].lower() if "://" in name else ""


def fingerprint(url: str) -> str:
    """Tells URLs apart without showing them. It is slow, so that it is no help in guessing one."""
    text = url.encode(errors="surrogateescape")
    return hashlib.scrypt(text, salt=b"streamhmm", n=1 << 12, r=8, p=1, dklen=4).hex()


def path_named(url: str) -> Path:
    """The path in a URL such as unix:///run/plant.sock or tail://today.csv, as typed."""
    if not (path := url.partition("://")[2]):
        raise ValueError(f"{url} names no file: write {url}PATH")
    return Path(path)


def absolute(url: str) -> str:
    """The URL in a form that names the same source from any folder."""
    scheme = scheme_of(url)
    return f"{scheme}://{path_named(url).absolute()}" if scheme in ("tail", "unix") else url
