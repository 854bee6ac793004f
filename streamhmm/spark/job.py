"""The settings that every task is sent, and which of them a checkpoint holds a query to."""

import functools
from dataclasses import asdict, dataclass
from typing import Any

from streamhmm.engine.fleet import Fleet
from streamhmm.engine.recorder.recorder import Recorder
from streamhmm.engine.recorder.rule import RecorderSettings
from streamhmm.engine.settings import FleetSettings
from streamhmm.learning.online.settings import OnlineEM
from streamhmm.model.hmm import HMM

# A process keeps its models between tasks, and with them the calibration of their alarms.
_model_from = functools.lru_cache(maxsize=8)(HMM.from_bytes)


@dataclass(frozen=True)
class Job:
    model_file: bytes
    settings: FleetSettings
    recording: RecorderSettings = RecorderSettings(types=())  # noqa: RUF009 (it is a tuple)
    buckets: int = 1
    expire: float | None = None

    @property
    def emit(self) -> frozenset[str]:
        return frozenset(self.recording.types)

    @property
    def model(self) -> HMM:
        return _model_from(self.model_file)

    def new_fleet(self) -> Fleet:
        return Fleet(self.model, **vars(self.settings))

    def new_recorder(self) -> Recorder:
        return Recorder(self.model, self.settings.lag, None, self.recording)

    def fixed(self) -> dict[str, Any]:
        """The settings under which the sensors' state has its meaning. The rest may change."""
        lag, learn = self.settings.lag, self.settings.learn and asdict(self.settings.learn)
        return {"model_file": self.model_file, "lag": lag, "learn": learn, "buckets": self.buckets}

    @classmethod
    def from_fixed(cls, fixed: dict[str, Any]) -> "Job":
        learn = fixed["learn"] and OnlineEM(**fixed["learn"])
        settings = FleetSettings(fixed["lag"], learn, 1.0, None, None)
        return cls(fixed["model_file"], settings, buckets=fixed["buckets"])

    def check_restart(self, saved: dict[str, Any]) -> None:
        changes = [
            f"{name}={saved[name]}, not {value}"
            for name, value in self.fixed().items()
            if name != "model_file" and saved[name] != value
        ]
        # A later release may write the same model as other bytes.
        if (file := saved["model_file"]) != self.model_file and _model_from(file) != self.model:
            changes.append("another model")
        if changes:
            raise ValueError(
                f"the checkpoint was made with {' and '.join(changes)}: restart with what it was "
                "made with, or start every sensor afresh with a new checkpointLocation"
            )
