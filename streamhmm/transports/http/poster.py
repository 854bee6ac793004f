"""Delivery over HTTP, for any format."""

import os
import time
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

import aiohttp
from yarl import URL

from streamhmm.transports.http.endpoint import Endpoint
from streamhmm.transports.sender import Failure, Sender

_ANSWER_BYTES, _REQUEST_BYTES = 1 << 16, 1 << 20
_LONGEST_RETRY_AFTER = 3600.0


class Answer(NamedTuple):
    status: int
    retry_after: float  # seconds
    body: bytes  # its start, without the token


class Poster(Sender):
    content_type: str
    token_word: str  # before a token, in the Authorization header

    def __init__(
        self, name: str, types: frozenset[str], endpoint: Endpoint, url: str, batch: int
    ) -> None:
        super().__init__(name, types)
        self._endpoint, self._url = endpoint, URL(url, encoded=True)
        self._batch = self._most = batch

    @abstractmethod
    def _body(self, records: list[bytes]) -> bytes: ...

    def _failure(self, answer: Answer) -> Failure:
        return Failure.of_status(answer.status, answer.retry_after)

    async def _greet(self) -> None:
        """Before the first record. What it raises stops the service."""

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[None]:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._endpoint.tls or True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=self._endpoint.timeout),
            headers={"Content-Type": self.content_type, "User-Agent": "streamhmm"},
            skip_auto_headers=["Accept-Encoding"],
            auto_decompress=False,
        ) as self._client:
            await self._greet()
            yield

    async def _send_some(self) -> Failure | None:
        first, parcels = self.outbox.peek(0, self._most)
        while len(body := self._body([text for _, text in parcels])) > _REQUEST_BYTES:
            if len(parcels) == 1:
                break
            parcels = parcels[: len(parcels) // 2]
        answer = await self._post(body)
        if isinstance(answer, Failure):
            return answer
        if 200 <= answer.status < 300:
            self._settle(first, parcels, None)
            self._most = min(2 * self._most, self._batch)
        elif not (failure := self._failure(answer)).permanent:
            return failure
        elif len(parcels) == 1:
            self._settle(first, parcels, failure)
        else:  # only those that are refused alone are given up
            self._most = len(parcels) // 2
        return None

    async def _post(self, body: bytes) -> Answer | Failure:
        try:
            login = self._endpoint.authorization(self.token_word)
        except ValueError as error:  # its file is being replaced, perhaps
            return Failure(str(error))
        headers = {"Authorization": login} if login else None
        try:
            request = self._client.post(
                self._url, data=body, headers=headers, allow_redirects=False
            )
            async with request as response:
                text = b""
                with suppress(aiohttp.ClientError, OSError):  # the status has said enough
                    while part := await response.content.read(_ANSWER_BYTES - len(text)):
                        text += part
                text = text.replace(login.split()[-1].encode(), b"***") if login else text
                return Answer(response.status, _seconds(response.headers.get("Retry-After")), text)
        except TimeoutError:
            return Failure(f"no answer within {self._endpoint.timeout:g} s")
        except (aiohttp.ClientError, OSError) as error:
            return Failure(_cause(error))


def _seconds(retry_after: str | None) -> float:
    if not retry_after:
        return 0.0
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
    return min(seconds, _LONGEST_RETRY_AFTER) if seconds > 0 else 0.0


def _cause(error: Exception) -> str:
    """In words of our own, since the library's hold the URL."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            why = getattr(error.certificate_error, "verify_message", "")
            return f"its certificate is not trusted ({why}): name its authority with ca_file"
        case aiohttp.ClientSSLError():
            return "TLS failed: does the server speak it on this port?"
        case aiohttp.ClientConnectorDNSError():
            return "its host's name is not found"
        case OSError(errno=int(number)):
            return os.strerror(number).lower()
        case aiohttp.ClientResponseError():
            return "its answer is not HTTP"
    return "the connection was lost"
