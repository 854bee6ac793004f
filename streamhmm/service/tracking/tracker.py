"""What a route asks of its sensors, whether they share a given model or each fits its own."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any, Protocol

from streamhmm.engine.fleet import Fleet
from streamhmm.engine.readings import Readings
from streamhmm.engine.recorder.record import Record
from streamhmm.engine.recorder.recorder import Recorder
from streamhmm.engine.recorder.records import Records
from streamhmm.engine.recorder.rule import Memories
from streamhmm.service.tracking.waitlist import Run


class Tracker(Protocol):
    """The same calls always give the same records. `types` are those of the records to build.

    Keys that it does not know are passed over wherever it takes several.
    """

    def update(self, readings: Readings, types: Collection[str]) -> list[Records]:
        """The records of the readings that need not wait for a fit."""

    def stale(self, key: str, time: float) -> list[Records]:
        """The sensor has fallen silent. `time` stands in the record if it has had no reading."""

    def finish(self, keys: Iterable[str], types: Collection[str]) -> list[Records]:
        """Their input has ended: all the records that they still owe. They may go on later."""

    def release(self, key: str, types: Collection[str]) -> list[Records]:
        """Wait for the sensor's fit, if it has one, and give the records that it held up."""

    def last(self, key: str) -> Record | None:
        """The sensor's last filtered record; None if it has had none under its model's names."""

    def held(self) -> list[str]:
        """The sensors that wait for a fit."""

    def due(self) -> list[str]:
        """Those whose fit has ended. Any thread may ask."""

    def unrecorded(self) -> int:
        """The readings in warm-ups, which a stop with no state file would drop."""

    def waiting(self, key: str) -> int:
        """About how many of the sensor's readings wait for a fit. Any thread may ask."""

    def warm_up(self, key: str) -> list[Run]:
        """The readings that wait for the sensor's first model. Any thread may ask."""

    def is_frozen(self, key: str) -> bool:
        """Any thread may ask."""

    def command(self, action: str, key: str) -> list[Records]:
        """Accept, freeze, resume or reset. After a ValueError, nothing has changed."""

    def forget(self, key: str) -> None:
        """Drop the sensor, if there is one, with the records that it owes."""

    def fleet_of(self, key: str) -> Fleet:
        """The fleet that holds the sensor, for any thread to read. ValueError in a warm-up."""

    def recorders(self, keys: Iterable[str]) -> list[tuple[Recorder, list[str]]]:
        """Those that hold these sensors, each with its own keys."""

    def keys(self) -> list[str]: ...

    def __contains__(self, key: object) -> bool: ...

    def save(self, keys: Iterable[str]) -> bytes: ...

    def restore(self, data: bytes, only: Collection[str] | None = None) -> None:
        """Add or replace the sensors that a tracker with these settings saved."""

    def restore_version_1(self, key: str, snapshot: Any) -> None:
        """The same for one sensor, as release 0.1.0 stored it."""

    def take_over(
        self, earlier: Tracker, keys: Iterable[str], types: Collection[str]
    ) -> list[Records]:
        """Move sensors here from a tracker with other settings, and give the records they owed.

        Under the same model's numbers, or with no model before and after and the same `states`,
        `channels` and `every`, they keep what they have learned. Else they keep their indexes.
        """

    def give_up(
        self, keys: Sequence[str], types: Collection[str]
    ) -> tuple[list[Records], list[Memories]]:
        """For `take_over`: finish and forget these sensors, and give what another model needs."""

    def close(self) -> None: ...
