"""Places and lengths on a sensor's axis, and its values, in words."""

import math
from datetime import datetime, tzinfo
from typing import NamedTuple

from streamhmm.engine.recorder.record import in_words
from streamhmm.model.hmm import HMM
from streamhmm.presentation import words


class Wording(NamedTuple):
    unit: str  # of the axis: "date", "seconds" or "reading"
    zone: tzinfo
    seconds: float | None = 1.0  # to a step of the axis, if that is known

    def step_of(self, model: HMM) -> float | None:
        """How far the axis goes in one of the model's steps."""
        return 1.0 if self.unit == "reading" else model.interval

    def length(self, x: float) -> str:
        return in_words(x * self.seconds) if self.seconds else words.counted(x, "reading")

    def moment(self, x: float, since: float | None = None) -> str:
        """With no date if that is the one of `since`. An hour that comes twice names its zone."""
        if self.unit != "date":
            return words.moment(x, self.unit)
        time = datetime.fromtimestamp(round(x, 3), self.zone)
        twice = time.replace(fold=0).utcoffset() != time.replace(fold=1).utcoffset()
        clock = f"{time:%H:%M:%S}" + f" {time:%Z}" * twice
        if since is not None and datetime.fromtimestamp(since, self.zone).date() == time.date():
            return clock
        return f"{time:%Y-%m-%d} {clock}"


def figure(value: float, spread: float = math.inf) -> str:
    """In three digits, or as many as show a hundredth of the spread."""
    if not math.isfinite(value):
        return "unknown"
    finer = math.log10(min(abs(value) / spread, 1e9)) if abs(value) > spread > 0 else 0
    digits = max(3 + int(finer), len(f"{abs(value):.0f}") if abs(value) < 1e9 else 0)
    return f"{float(f'{value:.{digits}g}') + 0.0:,.12g}"
