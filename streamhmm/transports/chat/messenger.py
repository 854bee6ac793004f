"""One of Apprise's services."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

import apprise
from apprise.plugins import N_MGR
from apprise.plugins.email import NotifyEmail

from streamhmm.transports.sender import Failure

UNEXPLAINED = Failure("it does not take the message: `apprise -vv -b test URL` says why")
_TONES = {
    **dict.fromkeys(["alarm", "changed"], "failure"),
    **dict.fromkeys(["stale", "notice"], "warning"),
    "normal": "success",
}
_heard: ContextVar[list[str] | None] = ContextVar("heard", default=None)


class Messenger:
    def __init__(self, url: str) -> None:
        """LookupError if Apprise has no such scheme."""
        scheme = url.partition("://")[0].lower()
        with _overheard():
            found = apprise.Apprise.instantiate(url, apprise.AppriseAsset(http_redirects=False))
            if found is None and scheme not in ("http", "https") and scheme not in N_MGR:
                raise LookupError(scheme)
        if found is None:
            raise ValueError(
                f"Apprise cannot use this {scheme}:// URL: `apprise --dry-run -vv URL` says why"
            )
        self._service = found
        self.is_mail = isinstance(found, NotifyEmail)

    def send(self, title: str, body: str, topics: set[str]) -> Failure | None:
        tone = next((tone for topic, tone in _TONES.items() if topic in topics), "info")
        if self._service.title_maxlen <= 0 and body.startswith(title):
            title = ""  # which would go before the body
        with _overheard() as heard, suppress(Exception):  # whose text may hold the URL
            if self._service.notify(
                body=body,
                title=title,
                notify_type=apprise.NotifyType(tone),
                body_format=apprise.NotifyFormat.TEXT,
                overflow=apprise.OverflowMode.TRUNCATE,
            ):
                return None
        # Apprise returns no reason, but its services log theirs in much the same words.
        said = "\n".join(heard)
        if status := re.search(r"error=([3-5]\d\d)\b", said):
            return Failure.of_status(int(status[1]))
        if status := re.search(r"was refused: (5\d\d)", said):
            return Failure(f"the mail server answers {status[1]} for a recipient", True)
        if re.search("connection error", said, re.IGNORECASE):
            return Failure("cannot connect, or cannot log in")
        return UNEXPLAINED


@contextmanager
def _overheard() -> Iterator[list[str]]:
    """What the libraries log on our behalf goes to no handler, since it may hold the URL."""
    token = _heard.set(heard := list[str]())
    try:
        yield heard
    finally:
        _heard.reset(token)


def _is_anothers(entry: logging.LogRecord) -> bool:
    if (heard := _heard.get()) is not None and entry.levelno >= logging.WARNING:
        heard.append(entry.getMessage())
    return heard is None


for _name in ("apprise", "urllib3.connection", "urllib3.connectionpool"):
    logging.getLogger(_name).addFilter(_is_anothers)
