"""Sentences sent through Apprise, at a pace that people can stand."""

import asyncio
import json
import sys
import time
from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from math import inf

from streamhmm.formats import sentences
from streamhmm.formats.records import Record
from streamhmm.formats.sentences import Sentence
from streamhmm.transports.addresses import fingerprint, scheme_of
from streamhmm.transports.chat.messenger import UNEXPLAINED, Messenger
from streamhmm.transports.sender import Failure, Sender
from streamhmm.transports.threads import abandonable

QUIET_SECONDS, GATHERING_SECONDS = 2.0, 30.0  # a message waits for this lull, but only so long
MESSAGES, PERIOD_SECONDS = 4, 60.0  # the most in that time
TRIES = 8  # of a message that fails for no known reason: some recipients may get it each time
_USUAL = frozenset(["alarm", "cycle", "stale"])
_SENDING_SECONDS, _LOOK_SECONDS = 60.0, 0.05


class ChatSink(Sender):
    def __init__(
        self,
        url: str,
        types: frozenset[str] | None,
        units: Mapping[str, Mapping[str, str]],  # by route and channel
        name: str | None = None,
    ) -> None:
        self._messenger, self._units = Messenger(url), units
        name = name or f"{scheme_of(url)}://...{fingerprint(url)}"  # even the host may be a token
        if not (types := (types or _USUAL) & sentences.TYPES):
            raise ValueError(f"{name} takes only {', '.join(sorted(sentences.TYPES))} records")
        super().__init__(name, types)
        self._sent = deque([-inf] * MESSAGES, MESSAGES)  # when the latest went
        self._written = -inf
        self._unexplained = 0

    def write(self, records: Sequence[Record]) -> None:
        said = (sentences.sentence(r, self._units.get(r.route or "", {})) for r in records)
        self._written = time.monotonic()
        self.outbox.put((json.dumps(each._replace(text="")), each.text.encode()) for each in said)

    async def _send_some(self) -> Failure | None:
        await self._gather()
        first, parcels = self.outbox.peek(0, sys.maxsize)
        allowed = sum(each <= time.monotonic() - PERIOD_SECONDS for each in self._sent)
        if len(parcels) < allowed:  # so that one is always left for a summary
            parcels = parcels[:1]
        said = [Sentence(*json.loads(rest))._replace(text=text.decode()) for rest, text in parcels]
        title, body = sentences.message(said, time.time(), for_chat=not self._messenger.is_mail)
        send = partial(self._messenger.send, title, body, {each.topic for each in said})
        try:
            failure = await asyncio.wait_for(abandonable(send), _SENDING_SECONDS)
        except TimeoutError:
            return Failure(f"no answer within {_SENDING_SECONDS:g} s")
        self._unexplained += failure is UNEXPLAINED
        if failure and not failure.permanent and self._unexplained < TRIES:
            return failure
        self._unexplained = 0
        self._sent.append(time.monotonic())
        self._settle(first, parcels, failure)
        return None

    async def _gather(self) -> None:
        latest = time.monotonic() + GATHERING_SECONDS
        while not (self.outbox.draining or self.outbox.full):
            lull = min(self._written + QUIET_SECONDS, latest)
            if time.monotonic() >= max(lull, self._sent[0] + PERIOD_SECONDS):
                return
            await asyncio.sleep(_LOOK_SECONDS)
