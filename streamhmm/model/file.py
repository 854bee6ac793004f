"""The model file: its schema, and the upgrades that bring an older one up to it."""

from streamhmm.model.storage import Format

MODEL_FILE = Format(
    "model",
    fields=(
        "initial",
        "transitions",  # compressed sparse rows: the rows' starts, the targets, the probabilities
        "emission",
        "states",
        "channels",
        "interval",
        "every",
        "anchored",
        "calibration",  # the fields of a Calibration, or None
        "report",  # the fields of a FitReport, or None
    ),
    upgrades={
        2: [],
    },
)
