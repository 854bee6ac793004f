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
        "stays",  # the means and the deviations, or None
        "lengths",  # the fields of a Lengths, or None
        "anchored",
        "calibration",  # the fields of a Calibration, or None
        "report",  # the fields of a FitReport, or None
    ),
    upgrades={
        2: [
            lambda body: body.update(stays=None, lengths=None),
        ],
    },
)
