"""Where a service with a dashboard and no state file keeps its history."""

import logging
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from streamhmm.service.history.keeper import Keeper
from streamhmm.service.history.limits import Limits
from streamhmm.service.history.reader import History
from streamhmm.service.live_route import LiveRoute

log = logging.getLogger(__name__)

MOST_BYTES = 250 * 10**6  # the temporary folder may be memory


class TemporaryHistory:
    """A database with no name, of which even a kill leaves nothing. It outlasts the pipeline."""

    def __init__(self, limits: Limits) -> None:
        self.keeper = Keeper(limits._replace(size=min(limits.size, MOST_BYTES)))
        self.history = History(self._opened)
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("PRAGMA page_size = 16384")
        self._lock, self._failing = threading.Lock(), False
        weakref.finalize(self, self._database.close)

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            yield self._database

    def save(self, routes: Mapping[str, LiveRoute], *, wait: bool) -> None:
        """Unless it must `wait`, a query that is under way puts it off."""
        if not self._lock.acquire(wait):
            return
        try:
            self.keeper.save(self._database, self._commit, routes)
            self._failing = False
        except sqlite3.OperationalError as error:
            if not self._failing:
                log.error("history is being lost (%s): is the temporary folder full?", error)
            self._failing = True
            self.keeper.discard()
        finally:
            self._lock.release()

    def _commit(self, write: Callable[[], None]) -> None:
        with self._database:
            write()
