"""What the alarm knows of a healthy sensor."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Calibration:
    """Each field goes into the model file as it is: numbers, text, lists and arrays."""
