"""The stage that finds each reading's likeliest state, for all that come after it."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import four_row_argmaxes, row_argmax
from streamhmm.kernels.block import Block, Stage
from streamhmm.kernels.runtime.language import LANES, routine_by_width, store


@routine_by_width
def find_likeliest(stage: Stage, block: Block) -> None:
    width, whole = block.width, block.size // LANES * LANES
    for t in range(0, whole, LANES):
        store(block.likeliest + t, four_row_argmaxes(block.filtered + t * width, width))
    for t in range(whole, block.size):
        block.likeliest[t] = row_argmax(block.filtered + t * width, width)
