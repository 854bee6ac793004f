"""When a device was last heard. With held values, that is not its last reading's time."""

import time
from math import nan
from typing import NamedTuple

from streamhmm.kernels.intake import desk
from streamhmm.service.live_route import LiveRoute


class Contact(NamedTuple):
    """On the device's own clock. NaN is not known."""

    reported: float = nan
    gave_a_value: float = nan
    now: float = nan  # only of a live source
    blanks: float = 0.0  # reports in a row with no value
    held: float = 0.0  # reports that had one; counted only where values are held

    @classmethod
    def of(cls, route: LiveRoute, key: str) -> "Contact":
        """From any thread."""
        ledger = route.intake.ledger
        try:
            row = ledger.rows[ledger.numbers[key]].tolist()
        except LookupError:  # it is just being added or forgotten
            return cls()
        now = time.time() + row[desk.OFFSET]
        return cls(row[desk.TIME], row[desk.SINCE], now, row[desk.BLANKS], row[desk.REPORTS])

    def never_gave_a_value(self, readings: int, holding: bool) -> bool:
        return self.blanks > 0 and (not self.held if holding else self.blanks >= readings)

    @property
    def silent_seconds(self) -> float:
        return max(self.now - self.gave_a_value, 0.0)
