"""Online Viterbi with stays: hand out each step on whose state all the queued stays' paths agree.

As in the plain one, a step that has waited for `bound` more gets the best path's state, marked
inexact. The steps of a gap count towards that wait.
"""

from __future__ import annotations

from streamhmm.kernels.block import Block
from streamhmm.kernels.inference.stays.viterbi import (
    PhasedViterbi,
    advance,
    best_stay,
    start_block,
    steps_to,
)
from streamhmm.kernels.runtime.language import Floats, Ints, kernel, routine


class PhasedSurvivors(PhasedViterbi):
    bound: int
    ring: int  # (bound + 1, width) the pointers of step s, in slot s mod (bound + 1)
    read: int  # (bound + 1,) 1 for a step that has a reading
    undecided: int  # (1,) the index of the first reading not handed out
    oldest: int  # (1,) the first such step


@kernel
def _covering(stage: PhasedSurvivors, sensor: Floats, stay: int, step: int) -> tuple[int, int]:
    """The state at `step` on the path that ends in `stay`, and the first step after its stay."""
    width, end = stage.chain.width, int(sensor[stage.clock])
    while step < stay // width < end:
        end = stay // width
        stay = int(sensor[stage.ring + end % (stage.bound + 1) * width + stay % width])
    return min(stay % width, stage.chain.states - 1), end


@kernel
def _agreed_until(stage: PhasedSurvivors, sensor: Floats, step: int, state: int, end: int) -> int:
    """The step up to which every path is in `state` from `step` on."""
    for queue in range(2 * stage.chain.states):
        ends, times = sensor + (stage.ends + 2 * queue), stage.times + 2 * queue * stage.length
        for place in range(int(ends[0]), int(ends[0] + ends[1])):
            began = int(sensor[times + 2 * (place & stage.length - 1)])
            own, until = _covering(stage, sensor, began * stage.chain.width + queue // 2, step)
            if own != state:
                return step
            end = min(end, until)
    return end


@kernel
def _hand_out(stage: PhasedSurvivors, block: Block, t: int) -> None:
    sensor, batch, now = block.sensor, block.batch, int(block.sensor[stage.clock])
    leader, oldest = best_stay(stage, sensor), max(int(sensor[stage.oldest]), now - stage.bound - 1)
    while oldest < now:
        state, end = _covering(stage, sensor, leader, oldest)
        agreed = _agreed_until(stage, sensor, oldest, state, end)
        if agreed == oldest and now - oldest <= stage.bound:
            break
        for step in range(oldest, max(agreed, oldest + 1)):
            index = int(sensor[stage.undecided])
            if sensor[stage.read + step % (stage.bound + 1)] and index <= block.first + t:
                row = batch.decisions + 4 * batch.decided[0]
                row[0], row[1], row[2], row[3] = block.positions[t], index, state, agreed > oldest
                batch.decided[0] += 1
                sensor[stage.undecided] += 1
        oldest = max(agreed, oldest + 1)
    sensor[stage.oldest] = oldest


@routine
def decide_path(stage: PhasedSurvivors, block: Block) -> None:
    sensor = block.sensor
    start_block(stage, block)
    for t in range(block.size):
        for left in range(steps_to(stage, block, t), 0, -1):
            slot = int(sensor[stage.clock]) % (stage.bound + 1)
            sensor[stage.read + slot] = left == 1
            advance(stage, block, t, sensor + (stage.ring + slot * block.width), left == 1)
            _hand_out(stage, block, t)


@routine
def pending_path(stage: PhasedSurvivors, sensor: Floats, path: Ints, size: int) -> None:
    stay, now = best_stay(stage, sensor), int(sensor[stage.clock])
    state, end, filled = 0, 0, 0
    for step in range(max(int(sensor[stage.oldest]), now - stage.bound), now):
        if step >= end:
            state, end = _covering(stage, sensor, stay, step)
        if sensor[stage.read + step % (stage.bound + 1)] and filled < size:
            path[filled], filled = state, filled + 1
