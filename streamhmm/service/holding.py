"""The last values of a device that reports only on change, repeated on a steady clock."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from streamhmm.formats.messages.channels import Value, Values, has_value, merged

MOST_STEPS = 100_000  # that one value is ever held for
_ROUNDING = 1e-5  # seconds; epoch times are exact to about a hundredth of this
_LATE = 2.0  # seconds by which a report may miss its step before the clock counts as set back

Steps = Iterator[tuple[float, Values]]


class Hold(Struct):
    """Steps are `every` seconds apart from the first report, and each has the latest values."""

    every: float
    values: Any  # Values
    start: float
    steps: int = 0
    unused: bool = False  # no step has had the latest report yet

    @property
    def next_time(self) -> float:
        return self.start + self.steps * self.every

    def before(self, time: float) -> Steps:
        while self.next_time < time - _ROUNDING:
            yield self._step()

    def report(self, time: float, values: Values, *, afresh: bool) -> Steps:
        """Take a report, once the steps `before` it are done or, `afresh`, given up."""
        if afresh or time < self.next_time - self.every - _LATE:
            yield from self.finish()
            self.start, self.steps = time, 0
        self.values, self.unused = merged(self.values, values), True
        if self.next_time <= time + _ROUNDING:
            yield self._step()

    def finish(self) -> Steps:
        """One more step, if the latest report would otherwise never count."""
        if self.unused:
            yield self._step()

    def _step(self) -> tuple[float, Values]:
        time = self.next_time
        self.steps, self.unused = self.steps + 1, False
        return time, self.values


def changes_in(row: list[Value]) -> list[Value]:
    """In a table an empty cell has not changed, unless the whole row is empty."""
    return [cell if cell == cell else None for cell in row] if has_value(row) else row
