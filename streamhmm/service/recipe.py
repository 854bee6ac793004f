"""Everything that decides which records the events give."""

from dataclasses import asdict, dataclass
from datetime import tzinfo
from typing import Any, Self

from streamhmm.formats.messages.decoder import MessageDecoder
from streamhmm.formats.times import parse_zone
from streamhmm.learning.online.settings import OnlineEM
from streamhmm.model.hmm import HMM
from streamhmm.service.cold_start import ColdStart
from streamhmm.service.intake import Intake
from streamhmm.service.limits import MAX_SENSORS, MAX_SENSORS_WITH_NO_MODEL
from streamhmm.service.tracker import Tracker


@dataclass(frozen=True)
class Recipe:
    """With no model, each sensor is fitted one of its own, with `states` states if given."""

    model: HMM | None
    states: int | None = None
    lag: int = 0
    learn: OnlineEM | None = None
    sensitivity: float = 1.0
    every: float | None = None
    channels: tuple[str, ...] | None = None
    key: str | None = None
    time: str | None = None
    timezone: tzinfo | None = None
    max_sensors: int | None = None

    def intake(self) -> Intake:
        decoder = MessageDecoder(
            self.model, channels=self.channels, key=self.key, time=self.time, timezone=self.timezone
        )
        most = self.max_sensors or (MAX_SENSORS if self.model else MAX_SENSORS_WITH_NO_MODEL)
        return Intake(decoder, self.model, every=self.every, lag=self.lag, max_sensors=most)

    def tracker(self) -> Tracker | ColdStart:
        how: dict[str, Any] = {
            "lag": self.lag,
            "learn": self.learn,
            "sensitivity": self.sensitivity,
        }
        if self.model is None:
            return ColdStart(self.states, channels=self.channels, every=self.every, **how)
        model = self.model.replace(every=self.every) if self.every else self.model
        return Tracker(model, **how)

    def conflicts(self, stored: "Recipe") -> list[str]:
        """What keeps sensors that were saved under `stored` from going on under this recipe."""
        if self.model != stored.model:
            return ["another model" if stored.model else "no model"]
        fixed = ["states", "lag", "every", *([] if self.model else ["channels"])]
        changed = [name for name in fixed if getattr(self, name) != getattr(stored, name)]
        flags = [_as_flag(name, getattr(stored, name)) for name in changed]
        if self.learn != stored.learn:
            flags.append(f"learning by {stored.learn}" if stored.learn else "--no-learn")
        return flags

    def to_plain(self) -> dict[str, Any]:
        return vars(self) | {
            "model": self.model and self.model.to_bytes(),
            "learn": self.learn and asdict(self.learn),
            "timezone": self.timezone and str(self.timezone),
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        readers: dict[str, Any] = {
            "model": HMM.from_bytes,
            "learn": lambda settings: OnlineEM(**settings),
            "timezone": parse_zone,
            "channels": tuple,
        }
        return cls(
            **plain | {name: read(plain[name]) for name, read in readers.items() if plain[name]}
        )


def _as_flag(name: str, value: object) -> str:
    if value is None:
        return f"no --{name}"
    return f"--{name} {','.join(value) if isinstance(value, tuple) else value}"
