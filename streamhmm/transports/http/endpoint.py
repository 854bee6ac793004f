"""An HTTP sink's URL, any part of which but the host may be a secret."""

import base64
import math
import re
import ssl
from collections.abc import Collection
from contextlib import suppress
from os.path import expanduser
from urllib.parse import quote, unquote

from streamhmm.transports import credentials
from streamhmm.transports.addresses import NO_USER, Address

OPTIONS = ("token_env", "token_file", "password_env", "password_file", "ca_file", "send_timeout")
TIMEOUT = 10.0
_PARTS = re.compile(r"([^/?#]*)([^?#]*)\??([^#]*)(#.*)?", re.DOTALL)
_AS_TYPED = "%/?:@!$&'()*+,;=[]"


class Endpoint:
    """Making one reads its files and variables, so that a fault in them shows at once."""

    def __init__(self, url: str, further_options: Collection[str]) -> None:
        self.scheme, _, rest = url.strip().partition("://")
        self.scheme = self.scheme.lower()
        authority, path, query, fragment = _PARTS.findall(rest)[0]
        try:
            if not authority.rpartition("@")[2].partition(":")[0]:
                raise ValueError
            self._address = address = Address.parse(f"{self.scheme}://{authority}")
            if not re.fullmatch(r"[\w.:%-]+", host := address.host.encode("idna").decode()):
                raise ValueError
        except ValueError:
            raise ValueError(
                f"cannot read the host and port of a URL that starts with {self.scheme}://: a port "
                "is a number up to 65535, and in a password / is written %2F, ? %3F and # %23"
            ) from None
        if "@" in path + query + fragment and ":" in authority and not NO_USER.fullmatch(authority):
            # What stands for the host and port may be a user and the start of a password.
            raise ValueError("in a password / is written %2F, ? %3F and # %23; in a path @ is %40")
        self.host, self.port = f"[{host}]" if ":" in host else host, address.port
        self.options: dict[str, str] = {}
        others = []
        for pair in filter(None, query.split("&")):
            name, _, value = pair.partition("=")
            if name in OPTIONS or name in further_options:
                self.options[name] = unquote(value)
            else:
                others.append(pair)
        self.path, self.query = (quote(part, _AS_TYPED) for part in (path, "&".join(others)))
        self.timeout = self.number("send_timeout", TIMEOUT, 0.01, 3600)
        self.tls = self._tls()
        self.authorization("")

    @property
    def authority(self) -> str:
        return self.host if self.port is None else f"{self.host}:{self.port}"

    def number(self, option: str, default: float, least: float, most: float) -> float:
        number = math.nan
        with suppress(ValueError):
            number = float(self.options.get(option, default))
        if not least <= number <= most:
            raise ValueError(f"{option} is a number from {least:g} to {most:,g}")
        return number

    def authorization(self, token_word: str) -> str | None:
        """The header's value. Files are read anew, so a secret may be changed at any time."""
        token, user = self._secret("token"), self._address.username
        password = self._address.password or self._secret("password")
        if token and (user or password):
            raise ValueError("a URL has both a token and a login: give one")
        if token:
            if not token.isascii():
                raise ValueError("a token must be ASCII")
            return token if re.match(r"[A-Za-z]+ ", token) else f"{token_word} {token}"
        if password and user is None:
            raise ValueError(f"a password needs a user: write {self.scheme}://USER@HOST")
        login = f"{user}:{password or ''}".encode()
        return f"Basic {base64.b64encode(login).decode()}" if user or password else None

    def _secret(self, kind: str) -> str | None:
        variable, path = (self.options.get(f"{kind}_{place}") for place in ("env", "file"))
        if variable is not None and path is not None:
            raise ValueError(f"give {kind}_env or {kind}_file, not both")
        if variable is not None:
            return credentials.in_variable(variable, f"{kind}_env")
        return None if path is None else credentials.in_file(path, f"{kind}_file")

    def _tls(self) -> ssl.SSLContext | None:
        path = self.options.get("ca_file")
        if not self.scheme.endswith("s"):
            if path is not None:
                raise ValueError(f"ca_file is for {self.scheme}s://, not {self.scheme}://")
            return None
        try:
            return ssl.create_default_context(cafile=path and expanduser(path))
        except OSError as error:
            raise ValueError(f"ca_file names no PEM certificate: {error.strerror}") from None
