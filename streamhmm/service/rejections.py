"""Everything that could not be used: counted, logged without a flood, and kept as dead letters."""

import json
import logging
import math
import os
import re
import threading
import time
from collections import Counter, deque
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from streamhmm.formats.events import Rejection
from streamhmm.kernels.runtime.files import sync_folder
from streamhmm.presentation.terminal import printable

log = logging.getLogger(__name__)

FILE_BYTES = 4 << 20  # a full log becomes FILE.1, in place of the one before
_PAYLOAD_CHARACTERS = 2000
_LINES, _SECONDS = 20, 10
_RECENT = 100
# A fixed set of reasons, so that no sender can make a counter of its own.
_REASON = re.compile(
    "(?P<limit>the limit of|characters long|longer than)"
    "|(?P<syntax>not valid|not JSON|rest of this stream)"
    "|(?P<time>not a time)|(?P<key>^the key)"
    "|(?P<channels>none of the channels|no names|no number|values, but)"
    "|(?P<value>not a number| in channel )"
)
REASONS = (*_REASON.groupindex, "other")


class Rejections:
    def __init__(self, dead_letters: Path | None = None) -> None:
        self.count = 0
        self.by_reason: Counter[str] = Counter()
        self.recent: deque[dict[str, str | None]] = deque(maxlen=_RECENT)
        self.path = dead_letters
        self._period_end = -math.inf
        self._count_before = 0
        self._lock = threading.Lock()
        for path in (dead_letters, Path(f"{dead_letters}.1")) if dead_letters else ():
            withdraw_from_others(path)

    def add(self, rejection: Rejection) -> None:
        """From any thread."""
        with self._lock:
            self._add(rejection.origin, rejection.reason, rejection.payload)

    def _add(self, origin: str, reason: str, payload: object) -> None:
        letter = {
            "time": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
            "origin": origin[:300],
            "reason": reason[:500],
            "payload": None if payload is None else _as_text(payload),
        }
        self.count += 1
        self.by_reason[((found := _REASON.search(reason)) and found.lastgroup) or "other"] += 1
        self.recent.append(letter)
        self._warn(f"rejected ({self.count} so far): {letter['origin']}: {letter['reason']}")
        if self.path:
            try:
                _append(self.path, json.dumps(letter))
            except OSError as error:  # the readings matter more than this log
                self._warn(f"cannot keep dead letters in {self.path}: {error.strerror}")

    def _warn(self, text: str) -> None:
        if (now := time.monotonic()) > self._period_end:
            self._period_end, self._count_before = now + _SECONDS, self.count - 1
        in_period = self.count - self._count_before
        if in_period <= _LINES:
            log.warning("%s", printable(text))
        elif in_period == _LINES + 1:
            log.warning("further rejections within %d s are counted, but not shown", _SECONDS)


def withdraw_from_others(path: Path) -> None:
    """If everyone may read the file, let its owner alone. Sharing with a group is left be."""
    with suppress(OSError):
        if path.is_file() and (mode := path.stat().st_mode) & 0o007:
            path.chmod(mode & 0o700)


def _append(path: Path, line: str) -> None:
    new = not path.exists()
    with open(path, "a", encoding="ascii", opener=partial(os.open, mode=0o600)) as file:
        file.write(line + "\n")
        full = path.is_file() and not path.is_symlink() and file.tell() >= FILE_BYTES
    if full:
        path.replace(f"{path}.1")
    if new or full:
        sync_folder(path.parent)


def _as_text(payload: object) -> str:
    if isinstance(payload, bytes):
        return payload[:_PAYLOAD_CHARACTERS].decode(errors="backslashreplace")
    try:
        return json.dumps(payload, default=repr, ensure_ascii=False)[:_PAYLOAD_CHARACTERS]
    except (TypeError, ValueError):
        return repr(payload)[:_PAYLOAD_CHARACTERS]
