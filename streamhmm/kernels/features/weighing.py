"""Windows overlap, so each one's log-likelihoods count for only a share."""

from __future__ import annotations

from streamhmm.kernels.block import Block, Stage
from streamhmm.kernels.runtime.language import LANES, load, routine, store


class Weighing(Stage):
    weight: float


@routine
def weigh(stage: Weighing, block: Block) -> None:
    for at in range(0, block.size * block.width, LANES):
        store(block.scores + at, stage.weight * load(block.scores + at))
