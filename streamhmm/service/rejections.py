"""Counts everything that could not be used, and logs it without flooding the log."""

import logging
import math
import time

from streamhmm.formats.events import Rejection

log = logging.getLogger(__name__)

_LINES, _SECONDS = 20, 10


class Rejections:
    def __init__(self) -> None:
        self.count = 0
        self._period_end = -math.inf
        self._count_before = 0

    def add(self, rejection: Rejection) -> None:
        if (now := time.monotonic()) > self._period_end:
            self._period_end, self._count_before = now + _SECONDS, self.count
        self.count += 1
        in_period = self.count - self._count_before
        if in_period <= _LINES:
            origin, reason = rejection
            log.warning("rejected (%d so far): %.300s: %.500s", self.count, origin, reason)
        elif in_period == _LINES + 1:
            log.warning("further rejections within %d s are counted, but not shown", _SECONDS)
