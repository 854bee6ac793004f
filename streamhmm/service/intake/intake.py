"""A route's events as readings: decoded, joined, checked, dated and held.

Time comes only from the events, so a sensor's readings are the same in a replay, and however the
events are cut into batches.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from itertools import groupby, repeat
from math import inf, isnan, nan
from typing import Any, cast

import numpy as np
from msgspec import Struct

from streamhmm.engine.readings import Readings
from streamhmm.formats.events import (
    LAG,
    RESTART,
    End,
    Event,
    Listening,
    Messages,
    Rejection,
    Rows,
    Tick,
)
from streamhmm.formats.messages.channels import AnyChannels, has_value
from streamhmm.formats.messages.decoder import MessageDecoder
from streamhmm.formats.messages.reports import Report, Reports, input_number
from streamhmm.kernels.intake import desk
from streamhmm.kernels.intake.reports import ENDED, LIVE, REPLAYED
from streamhmm.kernels.intake.silence import MOST_BLANKS
from streamhmm.service.config import Route
from streamhmm.service.intake.blocks import with_samples
from streamhmm.service.intake.checking import checked, empty_cells_unchanged, own_columns
from streamhmm.service.intake.joining import WINDOW, Joiner
from streamhmm.service.intake.ledger import Ledger, Silent
from streamhmm.service.intake.patience import Patience
from streamhmm.service.limits import MAX_KEY_LENGTH

_WITNESS_SECONDS = 1.0  # that a doubted time waits for later ones
_MOST_STRANGERS = 1000

Reject = Callable[[Rejection], None]


class Ended(Struct):
    keys: list[str]


_Items = Iterator[Readings | Silent]


class Intake:
    def __init__(self, route: Route) -> None:
        self.route, self._wants = route, route.key_filter()
        model, every = route.model, route.step
        self.decoder = MessageDecoder(
            model,
            channels=route.channels,
            key=route.key,
            time=route.time,
            timezone=cast(tzinfo | None, route.timezone),
            wants=self._wants,
            holds=every is not None,
        )
        interval = model.interval if model else None
        width = model.channel_count if model else len(route.channels or ()) or 1
        self._step = interval or every or 0.0  # between the samples of a block with no rate
        patience = Patience.of(model, every, route.lag)
        self.ledger = Ledger(width, patience, every, interval, cast(float, route.forget_after))
        if isinstance(self.decoder.channels, AnyChannels):
            self.ledger.fields = []
        window = min(every, WINDOW) if every else interval or WINDOW
        self.joiner = Joiner(window, 2 * route.most_sensors)
        self.deaf: set[str] = set()  # the sources that are not listening
        self.latest = nan  # the last time at which the service is known to have been listening
        self.strangers: dict[str, int] = {}  # keys with refused values alone, and how many

    @property
    def due(self) -> float:
        """No tick before this time would do anything."""
        return float(self.ledger.clock[desk.DUE])

    def is_stale(self, key: str) -> bool:
        number = self.ledger.numbers.get(key)
        return number is not None and bool(self.ledger.rows[number, desk.STALE])

    def forget(self, key: str) -> None:
        if key in self.ledger.numbers:
            self.ledger.remove(key)
        for known in (self.joiner.joints, self.joiner.open, self.strangers):
            known.pop(key, None)

    def feed(
        self, events: Sequence[Event], reject: Reject
    ) -> Iterator[Readings | Silent | Ended | Event]:
        """Readings, silences and ends, and in its place any event that is not the intake's."""
        for kind, run in groupby(events, type):
            if kind is Messages:
                yield from self._messages(list(run), reject)  # type: ignore[arg-type]
                continue
            for event in run:
                match event:
                    case Rows():
                        yield from self._rows(event, reject)
                    case Tick(time, None):
                        yield from self._tick(time, reject)
                    case Tick(time, keys):
                        yield from self._catch_up(keys or (), time)
                    case End():
                        yield from self._end(event, reject)
                    case Listening(source, _, time) if source == LAG:
                        self.joiner.lagged = time
                    case Listening():
                        self._listen(event)
                    case Rejection():
                        reject(event)
                    case _:
                        yield event

    def flush(self, reject: Reject) -> _Items:
        """Give up waiting for further parts and for later times."""
        yield from self._reports([*self.joiner.close([*self.joiner.open])], reject)
        yield from self.ledger.settle([*self.ledger.parked])

    def _messages(self, events: list[Messages], reject: Reject) -> _Items:
        self.latest = events[-1].arrival
        reports = self.decoder.read(events, reject)
        if isinstance(reports, list):
            if self.joiner.open or any(report.part for report in reports):
                wanted = (report for report in reports if self._wants(report.key))
                reports = [*self.joiner.join(wanted, self.ledger.back)]
                self.ledger.wake_by(self.latest)
            yield from self._reports(reports, reject)
        else:
            yield from self._columns(reports, reject)
        strays, self.decoder.strays = self.decoder.strays, []
        for key, rejection in strays:
            if key not in self.ledger.numbers:
                reject(rejection)

    def _rows(self, rows: Rows, reject: Reject) -> _Items:
        values: Any = rows.values
        if self.ledger.fields is not None:
            values = [dict(zip(rows.channels, row, strict=True)) for row in values.tolist()]
        reports = Reports(
            rows.keys,
            values,
            rows.times,
            lambda row: f"{rows.name}, line {rows.lines[row]}",
            rows.arrival,
            desk.WAITED * rows.waited,
            rows.owners,
        )
        self.latest = self.latest if isnan(rows.arrival) else rows.arrival
        return self._columns(reports, reject)

    def _columns(self, reports: Reports, reject: Reject) -> _Items:
        if self.joiner.open:  # a whole reading ends a half-joined one
            yield from self._reports([*self.joiner.close(reports.keys)], reject)
        yield from self._take(reports, reject)

    def _reports(self, reports: list[Report], reject: Reject) -> _Items:
        return self._take(Reports.of(reports), reject) if reports else iter(())

    def _take(self, reports: Reports, reject: Reject) -> _Items:
        ledger, size, holds = self.ledger, len(reports.times), self.route.step is not None
        if not size:
            return
        values, refused = checked(reports.values, self.route, holds)
        numbers = list(map(ledger.numbers.get, reports.keys, repeat(-1)))
        owners = numbers if reports.owners is None else np.array(numbers)[reports.owners]
        times, arrivals, flags = reports.times, reports.arrivals, reports.flags
        blocks = {row: each for row, each in (reports.blocks or {}).items() if row not in refused}
        if refused or -1 in numbers:
            owners, flags = np.array(owners), np.array(np.broadcast_to(flags, size))
            for row, reason in refused.items():
                flags[row] |= desk.REFUSED
                if self._wants(reports.key(row)):
                    reject(Rejection(reports.origin(row), reason, reports.row(row)))
            yield from self._admit(reports, owners, flags, reject)
            if owners.min() < 0:
                kept = np.flatnonzero(owners >= 0)
                columns = owners, times, np.broadcast_to(arrivals, size), flags
                owners, times, arrivals, flags = (np.asarray(each)[kept] for each in columns)
                values = [values[row] for row in kept] if type(values) is list else values[kept]
                places = enumerate(kept.tolist() if blocks else ())
                blocks = {place: blocks[row] for place, row in places if row in blocks}
        if ledger.fields is not None:
            values = own_columns(values, owners, ledger, holds)
        if holds and reports.owners is not None:
            values = empty_cells_unchanged(values)
        if blocks:
            reported = owners, values, times, arrivals, flags
            each = with_samples(blocks, self._step, ledger.fields, *reported)
            owners, values, times, arrivals, flags = each
        yield from ledger.take(owners, values, times, arrivals, flags)
        if ledger.parked:
            ledger.wake_by(self.latest + _WITNESS_SECONDS)

    def _admit(self, reports: Reports, owners: Any, flags: Any, reject: Reject) -> Iterator[Silent]:
        """Number the new sensors. A key takes no place until it has a reading that can be used."""
        rows = np.flatnonzero(owners < 0)
        if reports.owners is not None and not (flags[rows] & desk.REFUSED).any():
            # A table has many rows for each key, of which only the first needs a look.
            _, firsts = np.unique(reports.owners[rows], return_index=True)
            for row in np.sort(rows[firsts]).tolist():
                if self._wants(key := reports.key(row)) and not self._objection(key):
                    self._add(key)
            numbers = np.array([*map(self.ledger.numbers.get, reports.keys, repeat(-1))])
            owners[:] = numbers[reports.owners]
            wanted = np.array([bool(self._wants(key)) for key in reports.keys])
            rows = np.flatnonzero((owners < 0) & wanted[reports.owners])
        for row in rows.tolist():
            if (key := reports.key(row)) in self.ledger.numbers:
                owners[row] = self.ledger.numbers[key]
            elif not self._wants(key) or (
                flags[row] & desk.ASIDE and not has_value(reports.row(row))
            ):
                continue
            elif objection := self._objection(key):
                if not flags[row] & desk.REFUSED:
                    reject(Rejection(reports.origin(row), objection, reports.row(row)))
            elif not flags[row] & desk.REFUSED:
                owners[row] = self._add(key)
            elif key in self.strangers or len(self.strangers) < _MOST_STRANGERS:
                self.strangers[key] = self.strangers.get(key, 0) + 1
                if self.strangers[key] == MOST_BLANKS:
                    arrival = np.broadcast_to(reports.arrivals, len(owners))[row]
                    yield Silent(key, float(reports.times[row] if isnan(arrival) else arrival))

    def _add(self, key: str) -> int:
        self.strangers.pop(key, None)
        return self.ledger.add(key)

    def _objection(self, key: str) -> str | None:
        if len(key) > MAX_KEY_LENGTH:
            return f"the key {key!r:.60} is over {MAX_KEY_LENGTH:,} characters long"
        if not key.isascii() and key.encode(errors="replace").decode() != key:
            return f"the key {key!r:.60} is not valid Unicode"
        if len(self.ledger.numbers) >= self.route.most_sensors:
            return (
                f"{key!r:.60} is a sensor over the limit of {self.route.most_sensors:,}: check "
                "what names the sensors, forget dead ones, or raise --max-sensors (max_sensors)"
            )
        return None

    def _tick(self, now: float, reject: Reject) -> _Items:
        ledger, joiner = self.ledger, self.joiner
        self.latest, ledger.clock[desk.DUE] = now, inf
        yield from self._reports([*joiner.close(joiner.overdue(now, ledger.back))], reject)
        ledger.wake_by(joiner.due(ledger.back))
        deadlines = {
            number: max(parked[-1][1], ledger.back) + _WITNESS_SECONDS
            for number, parked in ledger.parked.items()
        }
        yield from ledger.settle([number for number, end in deadlines.items() if now >= end])
        ledger.wake_by(min((end for end in deadlines.values() if end > now), default=inf))
        yield from ledger.pass_time(np.arange(len(ledger.keys)), now, LIVE)

    def _catch_up(self, keys: Any, time: float) -> _Items:
        """Some of a replay's sensors may have stopped before the others."""
        ledger = self.ledger
        numbers = [ledger.numbers[key] for key in sorted(keys) if key in ledger.numbers]
        yield from ledger.settle(numbers)
        believed = np.fmax.reduce(ledger.rows[numbers, desk.TIME], initial=-inf)
        yield from ledger.pass_time(numbers, min(time, believed), REPLAYED)

    def _end(self, end: End, reject: Reject) -> Iterator[Readings | Silent | Ended]:
        ledger, named = self.ledger, input_number(end.input) if end.input else -1

        def is_ended(key: str, mark: float) -> bool:
            return end.keys is None or key in end.keys or mark == named

        joints = self.joiner.open.items()
        halves = [k for k, joint in joints if is_ended(k, joint.report.flags >> desk.INPUT_SHIFT)]
        yield from self._reports([*self.joiner.close(halves)], reject)
        inputs = ledger.rows[:, desk.INPUT].tolist()
        for number, parked in ledger.parked.items():
            inputs[number] = parked[-1][2] >> desk.INPUT_SHIFT
        ended = {key: n for key, n in ledger.numbers.items() if is_ended(key, inputs[n])}
        numbers = list(ended.values())
        yield from ledger.settle(numbers)
        yield from ledger.pass_time(numbers, nan, ENDED)
        arrivals = ledger.rows[numbers, desk.ARRIVAL]
        ledger.clear(numbers)  # an input that has ended is not silent
        ledger.rows[numbers, desk.ARRIVAL] = arrivals
        yield Ended(list(ended))

    def _listen(self, event: Listening) -> None:
        ledger = self.ledger
        if event.on:
            if event.source in self.deaf:
                self.deaf.remove(event.source)
                ledger.clock[desk.BACK] = inf if self.deaf else event.time
                ledger.wake_by(event.time)
            return
        restart = event.source == RESTART  # with other sources, perhaps
        self.deaf = {RESTART} if restart else self.deaf | {event.source}
        left, live = ledger.rows[:, desk.LEFT], ~np.isnan(ledger.rows[:, desk.ARRIVAL])
        np.fmin(left, self.latest if restart else event.time, out=left, where=live)
        ledger.clock[desk.BACK] = inf
