"""Who may look: a browser that asks by one of our names, and brings the token if there is one."""

import hmac
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Access:
    names: frozenset[str]  # in lower case
    loopback: bool
    token: str | None = field(default=None, repr=False)
    control: bool = False  # whether whoever is admitted may also change things
    proxies: frozenset[str] = frozenset()  # names that may differ from the Host header that we get

    def knows(self, host_header: str) -> bool:
        """Any site can point a name of its own at this machine, but no address is its own."""
        with suppress(ValueError):
            host = urlsplit(f"//{host_header}").hostname or ""
            return host in self.names or ip_address(host).is_loopback or not self.loopback
        return False

    def is_own_page(self, headers: Mapping[str, str]) -> bool:
        """A browser adds the password to any site's request, but says whose it is."""
        if site := headers.get("Sec-Fetch-Site"):  # sent only over TLS and to loopback
            return site == "same-origin"
        with suppress(ValueError):
            origin = urlsplit(headers.get("Origin", f"//{headers.get('Host')}"))
            return origin.netloc == headers.get("Host") or origin.hostname in self.proxies
        return False

    def admits(self, authorization: str) -> bool:
        """The token comes as a program's bearer token, or as the password that a browser asks."""
        if self.token is None:
            return True
        scheme, _, given = authorization.partition(" ")
        with suppress(ValueError):
            secret = given.strip().encode(errors="surrogateescape")
            if scheme.lower() == "basic":
                secret = b64decode(secret).partition(b":")[2]
            return hmac.compare_digest(secret, self.token.encode())
        return False
