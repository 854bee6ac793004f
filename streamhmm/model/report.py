"""What `fit` chose, and how it went."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class FitReport:
    """Each field goes into the model file as it is: numbers, text, lists and arrays."""

    converged: bool  # false if EM stopped at the iteration cap
    iterations: int
    log_likelihood: float  # of the training readings, without the wild values
    history: list[float] = field(default_factory=list)  # that plus the log prior, by iteration
    emission: str = ""  # the family, or each channel's with commas between
    readings: int = 0
    wild: int = 0  # values that were left out
    states_tried: int = 0  # the largest count, if `fit` chose one
    accuracies: dict[str, float] = field(default_factory=dict)  # held out, by family
    window: int = 0  # its readings, if the states are rhythms
    muted: list[str] = field(default_factory=list)  # slow channels that tell no states apart

    def __str__(self) -> str:
        ending = "converged after" if self.converged else "NOT converged: stopped at the cap of"
        lines = [
            f"fitted to {self.readings:,} readings as {self.emission}; {ending} "
            f"{self.iterations} iterations; log-likelihood {self.log_likelihood:.4f}"
        ]
        if self.window:
            lines = [
                f"fitted to {self.readings:,} readings as rhythms, in windows of {self.window}"
            ]
        if self.muted:
            lines.append(f"slow channels that only the alarm watches: {', '.join(self.muted)}")
        if self.states_tried:
            lines.append(f"the number of states was chosen from 1 to {self.states_tried}")
        if self.accuracies:
            shares = (f"{family} {share:.1%}" for family, share in self.accuracies.items())
            lines.append(f"held-out accuracy: {', '.join(shares)}")
        if self.wild:
            lines.append(f"wild values left out: {self.wild:,}")
        return "\n".join(lines)
