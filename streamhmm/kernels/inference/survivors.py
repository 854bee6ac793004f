"""Online Viterbi: hand out the path up to the last reading on which all survivors agree.

A reading still undecided after `bound` more is given the best survivor's state, marked inexact.
The other survivors live on, so every state marked exact is the one that batch Viterbi gives.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import row_argmax
from streamhmm.kernels.block import Block
from streamhmm.kernels.inference.viterbi import Viterbi, viterbi_step
from streamhmm.kernels.runtime.language import INFINITY, Floats, Ints, kernel, routine


class Survivors(Viterbi):
    bound: int
    ring: int  # (bound, width) the pointers of reading t, in slot t mod bound
    undecided: int  # (1,) the index of the first reading not handed out
    alive: Ints  # (K,) scratch: the distinct ancestors
    seen: Ints  # (K,) scratch, zero between uses


@kernel
def _pointers(stage: Survivors, sensor: Floats, index: int) -> Floats:
    return sensor + (stage.ring + index % stage.bound * stage.chain.width)


@routine
def decide_path(stage: Survivors, block: Block) -> None:
    sensor, alive, seen = block.sensor, stage.alive, stage.seen
    for t in range(block.size):
        now, oldest = block.first + t, int(sensor[stage.undecided])
        viterbi_step(stage, block, t, _pointers(stage, sensor, now))
        count = 0
        for j in range(block.states):
            if sensor[stage.best + j] > -INFINITY:
                alive[count] = j
                count += 1
        index, leader = now, row_argmax(sensor + stage.best, block.width)
        while count > 1 and index > oldest:
            pointers, distinct = _pointers(stage, sensor, index), 0
            for survivor in range(count):
                ancestor = int(pointers[alive[survivor]])
                if not seen[ancestor]:
                    seen[ancestor], alive[distinct] = 1, ancestor
                    distinct += 1
            for survivor in range(distinct):
                seen[alive[survivor]] = 0
            index, count, leader = index - 1, distinct, int(pointers[leader])
        if count == 1 or now - oldest >= stage.bound:
            _hand_out(stage, block, t, index, leader, count == 1)


@kernel
def _hand_out(stage: Survivors, block: Block, t: int, last: int, state: int, exact: bool) -> None:
    batch, oldest = block.batch, int(block.sensor[stage.undecided])
    for index in range(last, oldest - 1, -1):
        row = batch.decisions + 4 * (batch.decided[0] + index - oldest)
        row[0], row[1], row[2], row[3] = block.positions[t], index, state, exact
        state = int(_pointers(stage, block.sensor, index)[state])
    batch.decided[0] += last + 1 - oldest
    block.sensor[stage.undecided] = last + 1
