"""What `fit` chose, and how it went."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FitReport:
    """Each field goes into the model file as it is: numbers, text, lists and arrays."""

    converged: bool
    iterations: int
    log_likelihood: float
