"""A pipeline that commits each batch of events to a state file before it acts on them."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from copy import copy
from itertools import count
from math import nan
from operator import call
from pathlib import Path

from streamhmm.formats.events import RESTART, Command, Event, Listening, Replacement
from streamhmm.service.config import Route
from streamhmm.service.handover import Handover
from streamhmm.service.history.keeper import Keeper
from streamhmm.service.history.limits import Limits
from streamhmm.service.history.reader import History
from streamhmm.service.rejections import Rejections
from streamhmm.service.state import changes, database, requests, restored, schema
from streamhmm.service.state.checkpoints import CheckpointUnderWay, Commit, clear_some
from streamhmm.service.state.outboxes import StoredOutboxes
from streamhmm.service.state.restored import RestoredPipeline, Unfinished
from streamhmm.transports.sink import Sink
from streamhmm.transports.source import Source

log = logging.getLogger(__name__)

# A checkpoint costs by the sensor, so the journal may grow by the sensor before one is taken.
_JOURNAL_BYTES_A_SENSOR, _LEAST_JOURNAL_BYTES, _MOST_JOURNAL_BYTES = 32 << 10, 1 << 20, 64 << 20
_BYTES_A_BATCH, _BYTES_A_READING = 2000, 30  # further bytes that take as long to replay
_RETRY_SECONDS, _RETRIES_A_WARNING = 1.0, 60
_TURN_SECONDS = 0.03  # of a checkpoint, between two batches


class DurablePipeline(RestoredPipeline):
    """Making one takes the file, and writes the records that the last process may not have."""

    def __init__(
        self,
        path: Path,
        routes: Mapping[str, Route],
        sinks: Sequence[Sink],
        rejections: Rejections | None = None,
        history: Limits | None = None,
    ) -> None:
        self._path = path
        self._handover = next((sink for sink in sinks if isinstance(sink, Handover)), None)
        self._batches = self._checkpointed = 0  # the last one's number; the checkpoint's
        self._backlog = 0  # the cost of replaying the journal, as bytes
        self._under_way: CheckpointUnderWay | None = None
        self._clearing = False
        self._renamed: dict[str, str] = {}  # each stored route's new name, until it has taken that
        self._hurried = threading.Event()
        self._hurried.set()  # a disk that is full at the start is an error at once
        with database.explained(path):
            super().__init__(routes, sinks, rejections, history)
        self._hurried.clear()
        sensors = sum(len(route.intake.ledger.numbers) for route in self.routes.values())
        log.info("state: %s (sensors so far: %d)", path, sensors)

    @property
    def wants_small_batches(self) -> bool:
        return self._under_way is not None  # a batch's sensors are saved before it changes them

    def prepare(self, source: Source) -> None:
        source.resume(
            self.bookmarks if source.route is None else self.routes[source.route].bookmarks
        )

    def process(self, events: Sequence[Event], also: Callable[[], None] | None = None) -> None:
        self._append(events, also)
        readings = self.readings
        super().process(events)
        self._backlog += _BYTES_A_READING * (self.readings - readings)
        self._keep_up()

    def attend(self) -> bool:
        self._answer_requests()
        super().attend()
        if self._stored_outboxes.changed:
            self._append([])  # or what has been sent would be sent again after a kill
        return self._keep_up()

    def save_history(self, *, wait: bool = True) -> None:
        if self._keeper:
            self._commit_with_history(lambda: None)

    def hurry(self) -> None:
        super().hurry()
        self._hurried.set()

    def finish(self) -> None:
        for outbox in self._outboxes:
            outbox.drain()
            if len(outbox):
                log.warning("%s: %d records wait in the state file", outbox.name, len(outbox))
        self._checkpoint()

    def _start(self, routes: Mapping[str, Route]) -> None:  # type: ignore[override]
        super()._start(routes)
        self._held.enter_context(closing(database.lock(self._path)))
        self._stored_outboxes = StoredOutboxes(self._outboxes)
        unfinished, waiting, version = Unfinished([], [], 0), [], 0
        with database.reading(self._path) as opened:
            self._keeper = self._limits and Keeper(self._limits, opened)
            # The journal is replayed as it was first read, whatever has been changed since.
            if opened and (found := restored.read(opened, self._path)):
                unfinished = self.recover(found, self._handover.types if self._handover else ())
                waiting, version = found.requests, database.version_of(opened, self._path)
                self._checkpointed = found.checkpoint.number
                self._batches = self._checkpointed + unfinished.entries
                if version > 1:
                    self._stored_outboxes.restore(opened)
        stored = {name: each.route for name, each in self.known_routes().items()}
        coming = list(unfinished.events)
        for _, event in waiting:
            with suppress(ValueError):  # it will be refused in its turn
                coming.append(self.addressed(copy(event)))
        earlier = changes.predecessors(routes, stored, self.bookmarks, coming, self._path)

        self._database = self._held.enter_context(closing(database.writing(self._path)))
        self.history = self._limits and History.of_file(self._path)
        self._open_sinks()
        for outbox in self._outboxes:
            outbox.holds_back = False  # or a full one would keep the service from starting
        if self._handover:
            self._handover.write(unfinished.unread)
        self._renamed = {old: new for new, old in earlier.items()}
        keeper, types = self._keeper, self._types()
        self._keeper = None if unfinished.in_history else keeper
        for name, records in self.records(unfinished.events, types, self.rejections.add):
            self._write(name, [records])
        self._keeper = keeper
        if version == schema.FORMAT_VERSION:
            self._clearing = True  # of a checkpoint that a kill cut short
        else:
            self._write_anew([event for _, event in waiting])
        self._answer_requests()
        self._renamed = {}
        if self._take_up(routes, earlier):
            self._checkpoint()
        elif unfinished.entries:
            self._backlog = _MOST_JOURNAL_BYTES  # so that kills in a row cannot lengthen it
        self.process([Listening(RESTART, False, nan)])
        self.save_history()
        for outbox in self._outboxes:
            outbox.holds_back = True

    def _sinks_of(self, name: str) -> list[Sink]:
        return super()._sinks_of(self._renamed.get(name, name))

    def _write_anew(self, waiting: Sequence[Command | Replacement]) -> None:
        """In one transaction, so that a kill leaves the file as it was."""

        def write() -> None:
            self._database.execute("BEGIN")
            database.make_tables(self._database)
            for event in waiting:
                requests.leave(self._database, event)
            self._batches = self._checkpointed = 0
            self._stored_outboxes.committed(self._stored_outboxes.save(self._database))
            under_way = self._begin_checkpoint(call, call)
            while not under_way.step():
                pass

        self._sync_sinks()
        self._commit_with_history(write)

    def _take_up(self, routes: Mapping[str, Route], earlier: Mapping[str, str]) -> bool:
        """Go on with these routes, and return whether anything about them has changed."""
        before = {name: (schema.settings_of(r.route), r.types) for name, r in self.routes.items()}
        after = {name: (schema.settings_of(r), self._types(name)) for name, r in routes.items()}
        if changed := before != after:
            self._finish_checkpoint()
        self.dormant, self.routes = self.dormant | self.routes, {}
        for name, route in routes.items():
            if name not in earlier:
                self._add_route(name, route)
                continue
            live = self.routes[name] = self.dormant.pop(earlier[name])
            if self._keeper and name != earlier[name]:
                self._keeper.register.rename_route(earlier[name], name)
            if after[name] != before.get(name):
                owed = live.change_to(name, route, types := self._types(name), types)
                self._write(name, self._kept(name, live, owed))
            live.route = route
        self.dormant = {name: each for name, each in self.dormant.items() if each.tracker.keys()}
        for name, each in self.dormant.items():
            log.info(
                "the route %r is not in use; its %d sensors are kept, until `streamhmm forget`",
                name,
                len(each.tracker.keys()),
            )
        self._watch_routes()
        return changed

    def _answer_requests(self) -> None:
        with database.explained(self._path):
            waiting = requests.waiting(self._database)
        for number, event in waiting:
            try:
                done, text = [self.addressed(event)], requests.DONE
                what = requests.described(event)
                log.info("%s", f"{event.route}: {what}" if event.route else what)
            except ValueError as error:
                done, text = [], str(error)
            self.process(done, lambda: requests.answer(self._database, number, text))  # noqa: B023
        if waiting:
            self.save_history()

    def _append(self, events: Sequence[Event], also: Callable[[], None] | None = None) -> None:
        """Once this is committed, the records of the batch before it are not written again."""
        self._sync_sinks()
        batch = schema.pack_entry(events, self._handover.unread_count() if self._handover else 0)
        spans = {}

        def write() -> None:
            self._database.execute("INSERT INTO journal VALUES (?, ?)", [self._batches + 1, batch])
            spans.update(self._stored_outboxes.save(self._database))
            if also:
                also()

        self._commit(write)
        self._stored_outboxes.committed(spans)
        self._batches += 1
        self._backlog += len(batch) + _BYTES_A_BATCH

    def _keep_up(self) -> bool:
        """Give checkpoints a turn, and return whether they need more."""
        if not (self._under_way or self._clearing):
            if self._backlog < _LEAST_JOURNAL_BYTES:
                return False
            sensors = sum(len(each.intake.ledger.numbers) for each in self.known_routes().values())
            if self._backlog < min(_JOURNAL_BYTES_A_SENSOR * sensors, _MOST_JOURNAL_BYTES):
                return False
            self._append([])
            self._under_way = self._begin_checkpoint(self._commit, self._commit_with_history)
        end = time.monotonic() + _TURN_SECONDS
        self._step()
        while (self._under_way or self._clearing) and time.monotonic() < end:
            self._step()
        return bool(self._under_way or self._clearing)

    def _checkpoint(self) -> None:
        self._finish_checkpoint()
        self._append([])
        self._under_way = self._begin_checkpoint(self._commit, self._commit_with_history)
        self._finish_checkpoint()

    def _finish_checkpoint(self) -> None:
        while self._under_way or self._clearing:
            self._step()

    def _begin_checkpoint(self, commit: Commit, conclude: Commit) -> CheckpointUnderWay:
        self._backlog, unread = 0, self._handover.unread() if self._handover else []
        routes, number = self.known_routes(), self._batches
        return CheckpointUnderWay(
            self._database, commit, conclude, number, routes, self.routes, self.bookmarks, unread
        )

    def _step(self) -> None:
        def clear() -> None:
            self._clearing = clear_some(self._database, self._checkpointed)

        if not self._under_way:
            self._commit(clear)
        elif (not self._under_way.is_whole or self._may_save()) and self._under_way.step():
            self._checkpointed, self._under_way, self._clearing = self._under_way.number, None, True

    def _sync_sinks(self) -> None:
        for sink in self.sinks:
            sink.sync()

    def _commit_with_history(self, write: Callable[[], object]) -> None:
        """A checkpoint needs this, since the batches before it are not replayed again."""
        if not self._keeper:
            return self._commit(write)

        def commit(save: Callable[[], None]) -> None:
            self._commit(lambda: [each() for each in (write, save)])

        self._keeper.save(self._database, commit, self.known_routes(), lambda: self._batches)

    def _commit(self, write: Callable[[], object]) -> None:
        """As one transaction. While the disk is full this waits, so nothing is acknowledged."""
        for attempt in count():
            try:
                with self._database:
                    write()
                break
            except sqlite3.DatabaseError as error:
                if self._hurried.is_set() or not database.is_the_disks_fault(error):
                    with database.explained(self._path):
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
