"""Records written to InfluxDB."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat
from urllib.parse import quote, unquote, urlencode

from streamhmm.formats.influx_records import InfluxRecords
from streamhmm.formats.records import Record
from streamhmm.transports.http.endpoint import OPTIONS, Endpoint
from streamhmm.transports.http.poster import Answer, Poster
from streamhmm.transports.sender import Failure

_PORT, _BATCH = 8086, 5000
_OF_THE_POINTS = (400, 413, 422)  # any other refusal is of the login or the database


class InfluxSink(Poster):
    content_type, token_word = "text/plain; charset=utf-8", "Token"

    def __init__(self, url: str, types: frozenset[str], name: str | None = None) -> None:
        endpoint = Endpoint(url, ["org"])
        if endpoint.query:  # not shown: it may be ?token=
            known = ", ".join(["org", *OPTIONS])
            raise ValueError(f"an InfluxDB URL has an unknown parameter: use {known}")
        if not (place := unquote(endpoint.path.strip("/"))):
            raise ValueError(f"name the database or bucket: {endpoint.scheme}://HOST:8086/NAME")
        shown = f"{endpoint.scheme}://{endpoint.authority}/{quote(place)}"
        if org := endpoint.options.get("org"):
            request = "api/v2/write?" + urlencode({"org": org, "bucket": place})
            shown += f"?org={quote(org)}"
        else:
            request = "write?" + urlencode([*zip(["db", "rp"], place.split("/", 1), strict=False)])
        scheme = "https" if endpoint.tls else "http"
        url = f"{scheme}://{endpoint.host}:{endpoint.port or _PORT}/{request}"
        super().__init__(name or shown, types, endpoint, url, _BATCH)
        self._points = InfluxRecords()

    def write(self, records: Sequence[Record]) -> None:
        self.outbox.put(zip(repeat(""), self._points.encode(records).splitlines()))

    def forget(self, route: str | None, key: str) -> None:
        self._points.forget(route, key)

    def _body(self, records: list[bytes]) -> bytes:
        return b"\n".join(records)

    async def _greet(self) -> None:
        """Writing nothing shows a wrong login or a missing database."""
        answer = await self._post(b"")
        if isinstance(answer, Answer) and answer.status in (401, 403, 404):
            raise ValueError(f"{self.name}: {self._failure(answer).why}")

    def _failure(self, answer: Answer) -> Failure:
        why = super()._failure(answer).why
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            said = json.loads(answer.body)
            why += f" ({said.get('error') or said['message']:.300})"
        return Failure(why, answer.status in _OF_THE_POINTS, answer.retry_after)
