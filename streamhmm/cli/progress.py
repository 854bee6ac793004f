"""A progress bar, for a terminal."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_WIDTH = 24


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None] | None]:
    """What draws a stage and its share done; None if standard error is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return

    def draw(stage: str, share: float) -> None:
        _show(f"[{'#' * round(share * _WIDTH):-<{_WIDTH}}] {stage}")

    try:
        yield draw
    finally:
        _show("")


def _show(line: str) -> None:
    # The cursor goes back to the start, so that a log line takes the bar's place.
    print(line.ljust(2 * _WIDTH), end="\r", file=sys.stderr, flush=True)
