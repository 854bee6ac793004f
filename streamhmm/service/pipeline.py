"""Events in, records out. It reads no clock and no socket, so a replay equals the live run."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from streamhmm.engine.recorder.records import Records
from streamhmm.formats.events import Bookmark, Command, Event, Fitted, Rejection, Replacement
from streamhmm.service.config import Route
from streamhmm.service.history.limits import Limits
from streamhmm.service.intake.intake import Reject
from streamhmm.service.live_route import LiveRoute, keep
from streamhmm.service.rejections import Rejections
from streamhmm.transports.sink import Sink
from streamhmm.transports.source import Source

if TYPE_CHECKING:
    from streamhmm.service.history.keeper import Keeper
    from streamhmm.service.history.reader import History

log = logging.getLogger(__name__)


class Pipeline:
    """Making one opens its sinks. It keeps nothing when it ends; `DurablePipeline` does."""

    def __init__(
        self,
        routes: Mapping[str, Route],
        sinks: Sequence[Sink],
        rejections: Rejections | None = None,
        history: Limits | None = None,
    ) -> None:
        self.history: History | None = None
        self._keeper: Keeper | None = None
        self._limits = history
        self.sinks, self.rejections = sinks, rejections or Rejections()
        self.routes: dict[str, LiveRoute] = {}
        self.bookmarks: dict[str, Any] = {}  # of the sources that serve several routes
        self._given_up = 0
        self._outboxes = [sink.outbox for sink in sinks if sink.outbox is not None]
        with ExitStack() as self._held:
            self._start(routes)
            self._held = self._held.pop_all()

    @property
    def readings(self) -> int:
        return sum(route.readings for route in self.routes.values())

    @property
    def due(self) -> float:
        """No tick before this time would do anything."""
        return min(route.intake.due for route in self.routes.values())

    @property
    def wants_small_batches(self) -> bool:
        return False

    def route_of(self, key: str | None, name: str | None = None) -> LiveRoute:
        """The route of this name or, if none is given, the only one that fits."""
        routes = self.known_routes()
        if name is not None and name not in routes:
            known = ", ".join(routes) or "none by name"
            raise ValueError(f"there is no route {name!r:.80}: the service has {known}")
        if name is not None or len(routes) == 1:
            return routes[name] if name is not None else next(iter(routes.values()))
        found = [
            each for each in routes.values() if key is None or key in each.intake.ledger.numbers
        ]
        if not found:
            raise ValueError(f"no sensor has the key {key!r:.60}")
        if len(found) > 1:
            names = " and ".join(each.name or '""' for each in found)
            what = "there are" if key is None else f"{key!r:.60} is a key in"
            raise ValueError(f"{what} the routes {names}: name one with --route (route=)")
        return found[0]

    def prepare(self, source: Source) -> None:
        """Tell a source what it needs to know before it runs."""

    def process(self, events: Sequence[Event]) -> None:
        """Take the events in order, and return once their records are written."""
        for name, records in self.records(events, None, self.rejections.add):
            self._write(name, [records])
        if self._keeper and self._keeper.is_full and self._may_save():
            self.save_history()

    def records(
        self, events: Iterable[Event], types: Collection[str] | None, reject: Reject
    ) -> Iterator[tuple[str, Records]]:
        """With each one's route. Without `types`, they are of those that its sinks take."""
        for name, run in groupby(events, attrgetter("route")):
            own = list(run)
            if name is None:
                for event in own:
                    if isinstance(event, Bookmark):
                        keep(self.bookmarks, event)
                    elif isinstance(event, Rejection):
                        reject(event)
                if not (own := [each for each in own if type(each) not in (Bookmark, Rejection)]):
                    continue
            for route in self.routes.values() if name is None else [self.known_routes()[name]]:
                wanted = route.types if types is None else types
                if self._keeper and types is not None:
                    wanted = self._keeper.types.union(wanted)
                for records in self._kept(route.name, route, route.records(own, wanted, reject)):
                    yield route.name, records

    def control(self, event: Command | Replacement) -> None:
        """ValueError says why it cannot be done, and then nothing has changed."""
        self.process([self.addressed(event)])
        self.save_history()

    def addressed(self, event: Command | Replacement) -> Event:
        """The command with its route's name, once it is known that it can be carried out."""
        if isinstance(event, Replacement) and event.route is None and len(self.routes) == 1:
            [event.route] = self.routes  # rather than one that is not in use
        route = self.route_of(event.key if isinstance(event, Command) else None, event.route)
        route.check(event)
        event.route = route.name
        return event

    def attend(self) -> bool:
        """Do what has come up between batches, and say if there is more. Call it often."""
        routes = self.routes.items()
        if fitted := [Fitted(key, route=name) for name, r in routes for key in r.tracker.due()]:
            self.process(fitted)
        if self._keeper and self._keeper.is_due and self._may_save():
            self.save_history(wait=False)
        return False

    def save_history(self, *, wait: bool = True) -> None:
        """Let `history` show all that has happened. It is done by itself every few seconds."""
        if self._keeper:
            self._temporary.save(self.routes, wait=wait)

    def _may_save(self) -> bool:
        return not self._keeper or self._keeper.get_ready(self.known_routes())

    def hurry(self) -> None:
        """The service is stopping, so wait for nothing that may never come. From any thread."""
        for outbox in self._outboxes:
            outbox.hurry()

    def finish(self) -> None:
        """No more events will come."""
        for name, route in self.routes.items():
            self._write(
                name, self._kept(name, route, route.flush(route.types, self.rejections.add))
            )
            if dropped := route.tracker.unrecorded():
                route.readings -= dropped
                log.warning(
                    "%d readings in warm-ups were dropped, with no records: "
                    "a state file would have kept them",
                    dropped,
                )
        self.save_history()
        for outbox in self._outboxes:
            outbox.drain()
        for outbox in filter(len, self._outboxes):
            raise TimeoutError(f"{outbox.name} has not taken the last {len(outbox)} records")
        if self._given_up and not self.rejections.path:
            raise OSError(f"{self._given_up} records could not be sent: the lines above say why")

    def close(self) -> None:
        self._held.close()

    def _start(self, routes: Mapping[str, Route]) -> None:
        if self._limits:
            from streamhmm.service.history.temporary import TemporaryHistory

            self._temporary = TemporaryHistory(self._limits)
            self._keeper, self.history = self._temporary.keeper, self._temporary.history
        for name, route in routes.items():
            self._add_route(name, route)
        self._open_sinks()

    def _add_route(self, name: str, route: Route, types: Iterable[str] | None = None) -> LiveRoute:
        wanted = self._types(name) if types is None else frozenset(types)
        live = self.routes[name] = LiveRoute(name, route, wanted)
        self._held.callback(lambda: live.tracker.close())
        return live

    def _open_sinks(self) -> None:
        for sink in self.sinks:
            sink.give_up = self._give_up
            sink.open()
            self._held.callback(sink.close)
        self._watch_routes()

    def _give_up(self, record: Rejection) -> None:
        self._given_up += 1
        self.rejections.add(record)

    def _watch_routes(self, sinks: bool = True) -> None:
        for route in self.known_routes().values():
            route.on_forget = partial(self._forget, route, sinks)

    def known_routes(self) -> Mapping[str, LiveRoute]:
        return self.routes

    def _sinks_of(self, name: str) -> list[Sink]:
        return [sink for sink in self.sinks if sink.routes is None or name in sink.routes]

    def _types(self, name: str | None = None) -> frozenset[str]:
        """Those that a route's sinks take, or else that any does."""
        sinks = self.sinks if name is None else self._sinks_of(name)
        kept = self._keeper.types if self._keeper else frozenset[str]()
        return kept.union(*[sink.types for sink in sinks])

    def _kept(self, name: str, route: LiveRoute, batches: Iterable[Records]) -> Iterable[Records]:
        """The route's batches, which the history takes as they pass."""
        return self._keeper.following(name, route, batches) if self._keeper else batches

    def _write(self, name: str, batches: Iterable[Records]) -> None:
        for records in batches:
            for sink in self._sinks_of(name):
                if taken := records.only(sink.types):
                    sink.write(taken)

    def _forget(self, route: LiveRoute, sinks: bool, key: str) -> None:
        if self._keeper:
            self._keeper.register.forget(route.name, key)
        for sink in self._sinks_of(route.name) if sinks else ():
            sink.forget(route.name or None, key)
