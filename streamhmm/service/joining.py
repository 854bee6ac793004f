"""One reading from channels that arrive on a topic each."""

from typing import Any

from msgspec import Struct

from streamhmm.formats.events import Reading
from streamhmm.formats.messages.channels import mentioned, merged

WINDOW = 1.0  # seconds to wait for the other channels, if the model has no interval


class Joining(Struct):
    """A reading that closes when all its channels have come, one repeats, or the window passes."""

    values: Any  # Values
    time: float  # the first part's, as is the arrival
    origin: str
    arrival: float

    def takes(self, part: Reading, window: float) -> bool:
        """Add the part, unless it starts the next reading."""
        late = part.arrival >= self.arrival + window or abs(part.time - self.time) >= window
        if late or mentioned(self.values) & mentioned(part.values):
            return False
        self.values = merged(self.values, part.values)
        return True

    @property
    def complete(self) -> bool:
        """With no model, more channels may always come."""
        return isinstance(self.values, list) and None not in self.values

    def reading(self, key: str) -> Reading:
        return Reading(key, self.values, self.time, self.origin, self.arrival)
