"""What the detectors have to say, as numbers. engine/findings.py makes sentences of them."""

from __future__ import annotations

from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import Floats, kernel

# The kinds, by rank: of two verdicts on one signal, the later is told. 0 is none.
DRIFT, PATTERN, SPREAD, LEVEL, STUCK, LONG_STAY, CYCLING, IMPOSSIBLE = 1, 2, 3, 4, 5, 6, 7, 8

# A verdict: the kind, the state that it is about, the figure found, and the range that is usual.
KIND, STATE, VALUE, LOW, HIGH = 0, 1, 2, 3, 4
VERDICT_SIZE = 5

# A finding: a verdict; its channel; the reading's position in the batch; the event; D flags.
CHANNEL, POSITION, EVENT, FLAGS = 5, 6, 7, 8
ALARM_ON, ALARM_OFF, NOTICE = 0, 1, 2  # a notice adds the number of the figure that gave it


@kernel
def new_finding(block: Block, t: int, event: int) -> Floats:
    """The batch's next row of findings. There is room for one a reading."""
    batch = block.batch
    finding = batch.findings + batch.found[0] * (FLAGS + block.channels)
    batch.found[0] += 1
    finding[POSITION], finding[EVENT] = block.positions[t], event
    for channel in range(block.channels):
        finding[FLAGS + channel] = 0.0
    return finding


@kernel
def give(verdict: Floats, kind: int, value: float, low: float, high: float) -> None:
    verdict[KIND], verdict[VALUE], verdict[LOW], verdict[HIGH] = kind, value, low, high
