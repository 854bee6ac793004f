"""The alarm: whether a sensor now behaves unlike its model."""

from __future__ import annotations

from streamhmm.kernels.block import Block, Stage
from streamhmm.kernels.language import INFINITY, routine


@routine
def raise_alarms(stage: Stage, block: Block) -> None:
    for t in range(block.size):
        block.alarm[t] = block.surprise[t] == INFINITY
