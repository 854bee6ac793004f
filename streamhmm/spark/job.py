"""The settings that every task is sent, and which of them a checkpoint holds a query to."""

import functools
from dataclasses import asdict, dataclass
from typing import Any

from streamhmm.engine.fleet import Fleet
from streamhmm.learning.online.settings import OnlineEM
from streamhmm.model.hmm import HMM

_FREE = ("sensitivity", "expire", "emit")  # a restart may change these

# A process keeps its models between tasks, and with them the calibration of their alarms.
_model_from = functools.lru_cache(maxsize=8)(HMM.from_bytes)


@dataclass(frozen=True)
class Job:
    model_file: bytes
    lag: int
    learn: OnlineEM | None
    sensitivity: float
    buckets: int
    expire: float | None
    emit: frozenset[str]

    @property
    def model(self) -> HMM:
        return _model_from(self.model_file)

    def new_fleet(self) -> Fleet:
        return Fleet(self.model, lag=self.lag, learn=self.learn, sensitivity=self.sensitivity)

    def fixed(self) -> dict[str, Any]:
        """The settings under which the sensors' state has its meaning."""
        return {name: value for name, value in asdict(self).items() if name not in _FREE}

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
