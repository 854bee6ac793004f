"""A pipeline that commits each batch of events to a state file before it acts on them."""

import logging
import sqlite3
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import msgspec

from streamhmm.formats.events import Command, Event
from streamhmm.formats.records import Record
from streamhmm.service.handover import Handover
from streamhmm.service.pipeline import Pipeline
from streamhmm.service.recipe import Recipe
from streamhmm.service.rejections import Rejections
from streamhmm.service.state import database, recovery, requests
from streamhmm.service.state.packing import pack, plain_events, unpack
from streamhmm.transports.sinks import Sink
from streamhmm.transports.source import Source

log = logging.getLogger(__name__)

# A checkpoint costs by the sensor, so the journal may grow by the sensor before one is taken.
_JOURNAL_BYTES_A_SENSOR, _LEAST_JOURNAL_BYTES, _MOST_JOURNAL_BYTES = 48 << 10, 1 << 20, 256 << 20
_RETRY_SECONDS, _RETRIES_A_WARNING = 1.0, 60
# In place, since the rows' order is the sensors', on which the order of a tick's records depends.
_SAVE_SENSOR = (
    "INSERT INTO sensors VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET snapshot = excluded.snapshot"
)


class DurablePipeline(Pipeline):
    """Making one takes the file, and writes the records that the last process may not have."""

    def __init__(
        self,
        path: Path,
        recipe: Recipe,
        sinks: Sequence[Sink],
        rejections: Rejections | None = None,
        handover: Handover | None = None,
    ) -> None:
        self._path = path
        self._handover = handover
        self._journal_bytes = 0
        self._hurried = threading.Event()
        with ExitStack() as held, database.explained(path):
            held.enter_context(closing(database.lock(path)))
            with database.reading(path) as found:
                stored = found and recovery.stored_recipe(found)
                if stored and (conflicts := recipe.conflicts(stored)):
                    cause = (
                        f"was kept with {' and '.join(conflicts)}, and goes on only with the same"
                    )
                    raise database.refusal(path, cause)
                # The journal is replayed as it was first read, whatever has been changed since.
                super().__init__(stored or recipe, sinks, rejections)
                types = self._handover.types if self._handover else frozenset()
                unfinished = recovery.recover(found, self, types) if found and stored else None
            self._database = held.enter_context(closing(database.writing(path)))
            if unfinished:
                if self._handover:
                    self._handover.write(unfinished.unread)
                super().process(unfinished.events)
            if recipe != self.recipe:
                self._rebuild(recipe)
            self._hurried.set()  # a disk that is full at the start is an error at once
            self._checkpoint()
            self._hurried.clear()
            self._held = held.pop_all()
        log.info("state: %s (sensors so far: %d)", path, len(self.tracker.sensors))

    def prepare(self, source: Source) -> None:
        source.resume(self.intake.bookmarks)

    def process(self, events: Sequence[Event]) -> None:
        self._commit(lambda: self._append(events))
        super().process(events)
        allowed = max(_LEAST_JOURNAL_BYTES, _JOURNAL_BYTES_A_SENSOR * len(self.changed))
        if self._journal_bytes > min(allowed, _MOST_JOURNAL_BYTES):
            self._checkpoint()

    def control(self, command: Command) -> None:
        super().control(command)  # first, so that one that is refused is not journaled
        self._commit(lambda: self._append([command]))

    def attend(self) -> None:
        with database.explained(self._path):
            waiting = requests.waiting(self._database)
        for number, command in waiting:
            self._answer(number, command)
        super().attend()

    def hurry(self) -> None:
        super().hurry()
        self._hurried.set()

    def finish(self) -> None:
        self._checkpoint()

    def close(self) -> None:
        self._held.close()
        super().close()

    def _rebuild(self, recipe: Recipe) -> None:
        sensors = {key: unpack(pack(self.snapshot_of(key))) for key in self.intake.keys()}  # noqa: SIM118
        bookmarks = self.intake.bookmarks
        super().close()
        super().__init__(recipe, self.sinks, self.rejections)
        self.intake.bookmarks.update(bookmarks)
        for key, snapshot in sensors.items():
            self.restore_sensor(key, snapshot)
        self.changed.update(sensors)

    def _answer(self, number: int, command: Command) -> None:
        try:
            super().control(command)
            log.info("%s: %s", command.key, command.action)
            done, answer = [command], requests.DONE
        except ValueError as error:
            done, answer = [], str(error)

        def write() -> None:
            self._append(done)
            requests.answer(self._database, number, answer)

        self._commit(write)

    def _append(self, events: Iterable[Event]) -> None:
        batch = pack([len(self._unread()), plain_events(events)])
        self._database.execute("INSERT INTO journal (batch) VALUES (?)", [batch])
        self._journal_bytes += len(batch)

    def _checkpoint(self) -> None:
        """Save the sensors that have changed, in place of the journal."""

        def write() -> None:
            whole = {
                "recipe": self.recipe.to_plain(),
                "bookmarks": self.intake.bookmarks,
                "unread": msgspec.msgpack.encode(self._unread()),
            }
            entries = ((name, pack(value)) for name, value in whole.items())
            keys = filter(self.changed.__contains__, self.intake.keys())
            sensors = ((key, pack([key, self.snapshot_of(key)])) for key in keys)
            self._database.execute("DELETE FROM journal")
            self._database.executemany("REPLACE INTO checkpoint VALUES (?, ?)", entries)
            self._database.executemany(_SAVE_SENSOR, sensors)

        self._commit(write)
        self.changed.clear()
        self._journal_bytes = 0

    def _unread(self) -> list[Record]:
        return self._handover.unread() if self._handover else []

    def _commit(self, write: Callable[[], None]) -> None:
        """As one transaction. While the disk is full this waits, so nothing is acknowledged."""
        for sink in self.sinks:  # once this is committed, their records are not written again
            if hasattr(sink, "sync"):
                sink.sync()
        with database.explained(self._path):
            for attempt in count():
                try:
                    with self._database:
                        write()
                    break
                except sqlite3.OperationalError as error:
                    if self._hurried.is_set() or not database.is_the_disks_fault(error):
                        raise
                    if attempt % _RETRIES_A_WARNING == 0:
                        log.error(
                            "cannot write the state file %s (%s): is the disk full? "
                            "Nothing is acknowledged or processed until there is room",
                            self._path,
                            error,
                        )
                self._hurried.wait(_RETRY_SECONDS)
        if attempt:
            log.warning("the state file %s can be written again", self._path)
