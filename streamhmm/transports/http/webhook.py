"""Records posted as JSON."""

from collections.abc import Sequence
from itertools import repeat

from streamhmm.formats.records import Record, json_lines
from streamhmm.transports.addresses import fingerprint
from streamhmm.transports.http.endpoint import Endpoint
from streamhmm.transports.http.poster import Poster


class WebhookSink(Poster):
    content_type, token_word = "application/json", "Bearer"

    def __init__(self, url: str, types: frozenset[str], name: str | None = None) -> None:
        endpoint = Endpoint(url, ["send_batch"])
        origin = f"{endpoint.scheme}://{endpoint.authority}"
        url = f"{origin}{endpoint.path or '/'}{endpoint.query and '?'}{endpoint.query}"
        self._in_arrays = "send_batch" in endpoint.options
        batch = int(endpoint.number("send_batch", 1, 1, 10_000))
        super().__init__(name or f"{origin}/...{fingerprint(url)}", types, endpoint, url, batch)

    def write(self, records: Sequence[Record]) -> None:
        self.outbox.put(zip(repeat(""), json_lines(records).splitlines()))

    def _body(self, records: list[bytes]) -> bytes:
        return b"[%b]" % b",".join(records) if self._in_arrays else records[0]
