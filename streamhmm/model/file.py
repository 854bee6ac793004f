"""The model file: its schema, and the upgrades that bring an older one up to it."""

from streamhmm.model.calibration_upgrade import limits_in_own_units
from streamhmm.model.durations.jobs import add_no_jobs
from streamhmm.model.lengths import add_no_stays
from streamhmm.model.storage import Format
from streamhmm.model.units import add_no_units
from streamhmm.model.with_window import add_no_window

MODEL_FILE = Format(
    "model",
    fields=(
        "initial",
        "transitions",  # compressed sparse rows: the rows' starts, the targets, the probabilities
        "emission",
        "states",
        "channels",
        "units",
        "interval",
        "every",
        "patience",
        "stays",  # the means and the deviations, or None
        "lengths",  # the fields of a Lengths, or None
        "anchored",
        "calibration",  # the fields of a Calibration, or None
        "report",  # the fields of a FitReport, or None
        "jobs",  # the fields of a Jobs, or None
        "window",  # the arguments of a Window, or None
        "portraits",  # the fields of a Portraits, or None
        "weight",
    ),
    upgrades={
        2: [
            add_no_jobs,
            add_no_stays,
            add_no_units,
            add_no_window,
            limits_in_own_units,
        ],
    },
)
