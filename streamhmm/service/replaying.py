"""Keeps what happened in an earlier run out of the log, while its journal is gone through."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_news = ContextVar("is_news", default=True)


def news_log(name: str) -> logging.Logger:
    """A logger that is silent within `replaying`."""
    log = logging.getLogger(name)
    log.addFilter(lambda _: _is_news.get())
    return log


@contextmanager
def replaying() -> Iterator[None]:
    before = _is_news.set(False)
    try:
        yield
    finally:
        _is_news.reset(before)
