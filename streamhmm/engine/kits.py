"""A program with the buffers around it. Fleets of one model and the same settings share these."""

from __future__ import annotations

import functools
from collections.abc import Callable

from streamhmm.engine import few, single
from streamhmm.engine.bulk import Bulk
from streamhmm.engine.settings import FleetSettings, LiveProgram
from streamhmm.model.hmm import HMM

SHELVES_KEPT = 6
LARGEST_SHARED_ROW = 1 << 20  # bytes: a model should not keep a larger one's template alive


class Kit:
    """It holds scratch and nothing of any sensor, so it serves one call at a time, of any fleet."""

    def __init__(self, model: HMM, settings: FleetSettings, paused: bool) -> None:
        self.program = LiveProgram(model, settings)
        if paused:
            self.program.stages[-1].set(paused=True)
        self.one = single.updater(self.program)

    @functools.cached_property
    def bulk(self) -> Bulk:
        return Bulk(self.program)

    @functools.cached_property
    def few(self) -> few.UpdateFew:
        return few.updater(self.program)


class KitShelf:
    """A call takes a kit and puts it back, so there are only as many as ever ran at once."""

    def __init__(self, model: HMM, settings: FleetSettings, paused: bool) -> None:
        self._new: Callable[[], Kit] = functools.partial(Kit, model, settings, paused)
        self.idle = [self._new()]
        self.program = self.idle[0].program  # to read from, and never to run

    def take(self) -> Kit:
        try:
            return self.idle.pop()
        except IndexError:
            return self._new()


def shelf_for(model: HMM, settings: FleetSettings, paused: bool = False) -> KitShelf:
    if not isinstance(model, HMM):
        raise ValueError(f"model is a {type(model).__name__}, not an HMM; `load` opens a file")
    shelves: dict[object, KitShelf] = vars(model.programs).setdefault("shelves", {})
    if (shelf := shelves.get((settings, paused))) is None:
        shelf = KitShelf(model, settings, paused)
        if len(shelves) == SHELVES_KEPT:
            shelves.clear()
        if shelf.program.template.nbytes <= LARGEST_SHARED_ROW:
            shelves[settings, paused] = shelf
    return shelf
