"""The parts of a source's URL."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int | None
    path: str  # as typed: in a topic, "#" and "?" are not the start of something else
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        scheme, _, rest = url.partition("://")
        authority, _, path = rest.partition("/")
        try:
            parts = urlsplit("//" + authority.replace("#", "%23").replace("?", "%3F"))
            port = parts.port
            if authority.endswith(":") and "@" in path:  # a password that starts with /
                raise ValueError
        except ValueError:
            shown = re.sub("://.*@", "://", url)
            raise ValueError(
                f"cannot read the host and port of {shown}: a port is a number up to 65535, "
                "and a / in a password is written %2F"
            ) from None
        username, password = (text and unquote(text) for text in (parts.username, parts.password))
        return cls(scheme.lower(), parts.hostname or LOOPBACK, port, path, username, password)

    def __str__(self) -> str:
        """The URL without its credentials."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port is None else f":{self.port}"
        return f"{self.scheme}://{host}{port}" + (f"/{self.path}" if self.path else "")


def scheme_of(name: str) -> str:
    """Empty for a path."""
    if mistyped := re.match("(mqtts?)(:(?!//)|//)", name, re.IGNORECASE):
        # Taken for a path, it would be shown whole, with any password.
        raise ValueError(f"a URL starts with {mistyped[0]!r}: write {mistyped[1]}://HOST/TOPIC")
    return name.partition("://")[0].lower() if "://" in name else ""


def path_named(url: str) -> Path:
    """The path in a URL such as unix:///run/plant.sock or tail://today.csv, as typed."""
    if not (path := url.partition("://")[2]):
        raise ValueError(f"{url} names no file: write {url}PATH")
    return Path(path)


def absolute(url: str) -> str:
    """The URL in a form that names the same source from any folder."""
    scheme = scheme_of(url)
    return f"{scheme}://{path_named(url).absolute()}" if scheme in ("tail", "unix") else url
