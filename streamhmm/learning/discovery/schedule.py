"""When a sensor with no given model is fitted again, and on which of its readings.

A new state and a fault look alike at first, so the rules go by what is known of the sensor:
- While it lacks states (it has one, or fewer than were asked for), a new condition is the next one.
- For SETTLING readings after that, and after its start, all that it does is taken as normal.
- Later a new condition is an alarm, however long it lasts, until it has come and gone twice.
- Once it has a window, all that it does is normal until the last of WINDOW_REFITS, and then none.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamhmm.kernels.runtime.layout import Array
from streamhmm.learning.discovery.memory import DWARFING_WIDTHS, STRETCH, Memory, Stretch, values_of
from streamhmm.learning.discovery.refit import Refit, far_from_all, moments_of
from streamhmm.model.hmm import HMM

WARM_UP, SETTLING = 256, 1024  # readings
REFITS = (64, WARM_UP, SETTLING, 4096)  # readings after a state has come, as its evidence grows
WINDOW_REFITS = (1024, 3072, 7168, 15_360)  # readings after the first model with a window
MOST_STATES = 16  # unless a number is asked for
BACK_OFF = 4  # what the evidence that a refit needs is multiplied by, when one finds no state


@dataclass
class Discovery:
    """`fitted` is always the model as it was last fitted, and `now` the same after learning."""

    memory: Memory
    most_states: int | None
    warm_up: int  # its length: less than WARM_UP if the input ended
    schedule: list[int]  # the indexes of the refits to come
    count: int = 0  # readings reviewed
    opened: int = 0  # the index from which the sensor is settling
    visiting: bool = False  # the last visit goes on
    evidence: int = 0  # far readings since the last refit
    enough: int = STRETCH
    on_trial: list[int] = field(default_factory=list)  # the visits in the refit that is due
    trusted: bool = True  # that refit takes effect even if it finds no new state

    @classmethod
    def after(cls, warm_up: int, channels: int, most_states: int | None) -> Discovery:
        memory = Memory(*np.full((2, channels), np.nan))
        return cls(memory, most_states, warm_up, [index for index in REFITS if index > warm_up])

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> Discovery:
        return replace(cls(**saved), memory=Memory.restore(saved["memory"]))

    def saved(self) -> dict[str, Any]:
        return vars(self) | {"memory": vars(self.memory)}

    def review(self, stretch: Stretch, alarm: bool, fitted: HMM, now: Callable[[], HMM]) -> bool:
        """Remember the next stretch, and say whether a refit is due."""
        self.count = stretch.start + len(stretch.times)
        if self.count <= self.warm_up:
            self.memory.add_known(stretch)
            return False
        if fitted.window:
            return self._review_rhythm(stretch)
        dwarfed = alarm and len(fitted.states) > 1 and self.memory.is_dwarfed_by(stretch.values)
        if dwarfed and (self.memory.is_flicker() or self._has_come_back()):
            self._open()
        settling = self._is_settling(fitted)
        eager = settling or self._lacks_states(fitted)
        # The first readings of a vast change come before its alarm, and must not pass for known.
        far = self.memory.count_beyond_range(stretch.values, 1.0 if eager else DWARFING_WIDTHS)
        if alarm and (unexplained := far_from_all(now(), stretch.values).sum()) >= STRETCH / 4:
            far = max(far, int(unexplained))

        if far:
            self.memory.add_to_visit(stretch, new=not self.visiting)
        elif settling or not alarm:
            self.memory.add_known(stretch)
            self.memory.thin(now)
        ended, self.visiting = self.visiting and not far, far > 0
        self.evidence += far
        if ended and eager:
            self.enough = STRETCH

        scheduled = bool(self.schedule) and self.schedule[0] <= self.count
        self.on_trial, self.trusted = [], settling
        if (eager and self.evidence >= self.enough) or (settling and scheduled):
            self.on_trial = list(range(len(self.memory.visits)))
        elif ended and self.evidence >= self.enough and self._has_room(fitted):
            self.on_trial = self._returning_visits(now())
        if scheduled and (settling or not (alarm or self.on_trial)):  # a refit ends an alarm
            self.schedule, self.trusted = self.schedule[1:], True
            return True
        return bool(self.on_trial)

    def _review_rhythm(self, stretch: Stretch) -> bool:
        """A rhythm shows only in long stretches, so all are kept until the last refit."""
        if not self.schedule:
            self.memory.known = []
            return False
        self.memory.known.append(stretch)
        if due := self.schedule[0] <= self.count:
            self.schedule, self.trusted = self.schedule[1:], True
        return due

    def accept(self, fitted: HMM) -> bool:
        """Whether a refit is due, to take in the present visit. If not, the alarm has to."""
        if self.visiting and self._has_room(fitted):
            self.on_trial, self.trusted = [len(self.memory.visits) - 1], True
            return True
        self.schedule = []  # a refit would undo that
        return False

    def first_fit(self, blank: HMM, warm_up: Stretch) -> Refit:
        return Refit(blank, [warm_up], self.most_states or MOST_STATES, may_regroup=False)

    def refit(self, now: HMM) -> Refit:
        """The one that is due. A search is slow, so it looks for no more states than are likely."""
        settling = self._is_settling(now)
        further = 2 if self.on_trial else int(settling or self._lacks_states(now))
        further = MOST_STATES if now.window else further
        most = min(len(now.states) + further, self.most_states or MOST_STATES)
        stretches = self.memory.with_visits(self.on_trial)
        return Refit(now, stretches, most, may_regroup=settling and most == self.most_states)

    def adopt(self, fitted: HMM, found: HMM) -> bool:
        """Whether the refit's model takes effect."""
        grown = len(found.states) > len(fitted.states)
        self.evidence = 0
        in_vain = not grown and (self.visiting or not self.trusted)
        self.enough = min(self.enough * BACK_OFF, SETTLING) if in_vain else STRETCH
        if not (grown or self.trusted):
            for visit in self.memory.visits[: -1 if self.visiting else None]:
                self.memory.widen(values_of(visit))  # or each blip would call for a refit
            return False
        if found.window:
            if not fitted.window:
                self.schedule = [self.count + later for later in WINDOW_REFITS]
        elif grown and self._lacks_states(fitted):
            self._open()
        elif grown and not self._is_settling(fitted):
            self.schedule = [self.count + later for later in REFITS]
        self.memory.take_in(self.on_trial)
        self.visiting, self.on_trial = False, []
        return True

    def _open(self) -> None:
        self.opened, self.schedule = self.count, [self.count + later for later in REFITS]

    def _has_come_back(self) -> bool:
        """Whether a visit that has ended dwarfed the known readings too. A lone fault does not."""
        ended = self.memory.visits[: -1 if self.visiting else None]
        return any(len(v) > 1 and self.memory.is_dwarfed_by(values_of(v)) for v in ended)

    def _returning_visits(self, now: HMM) -> list[int]:
        """The last visit and those like it, if there are any: much nearer to it than any state."""
        means, deviations = moments_of(now)
        unit = np.ptp(means, axis=0) + deviations.max(axis=0)
        centres = np.array([_centre(values_of(visit), now) for visit in self.memory.visits])

        def distances(points: Array) -> Array:
            return np.asarray(np.fmax.reduce(abs(points - centres[-1]) / unit, axis=1))

        alike = np.flatnonzero(distances(centres) < distances(means).min() / 3).tolist()
        return alike if len(alike) > 1 else []

    def _has_room(self, model: HMM) -> bool:
        return len(model.states) < (self.most_states or MOST_STATES)

    def _lacks_states(self, model: HMM) -> bool:
        return len(model.states) < (self.most_states or 2)

    def _is_settling(self, model: HMM) -> bool:
        return self.count <= self.opened + SETTLING or not model.anchored


def _centre(values: Array, model: HMM) -> Array:
    """Each channel's median over the readings that no state explains; NaN if there is none."""
    columns = (column[~np.isnan(column)] for column in values[far_from_all(model, values)].T)
    return np.array([np.median(column) if len(column) else np.nan for column in columns])
