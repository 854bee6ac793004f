"""What the kernels hand each other: a batch, cut into blocks that pass through stages."""

from __future__ import annotations

from streamhmm.kernels.runtime.language import (
    Flags,
    Floats,
    Ints,
    Routine,
    Struct,
    kernel,
    prefetch,
)


class SortedBatch(Struct):
    """The T readings of one call, and where its results go. A result left null is not wanted."""

    groups: int  # the number of sensors in it
    sensors: Ints  # (groups,) the address of each one's row
    starts: Ints  # (groups + 1,) where each one's readings start in `order`
    order: Ints  # (T,) positions in the batch, sensor by sensor; null for 0, 1, 2, ...
    values: Floats  # (T, D)
    times: Floats  # (T,) or null
    steps: Floats  # (T,) in place of times, or null

    index: Ints  # (T,) with `state`
    state: Ints
    filtered: Floats  # (T, K)
    kept: Floats  # (T, K)
    scores: Floats  # (T, K)
    smoothed: Floats  # (T, K)
    surprise: Floats  # (T,)
    dropped: Floats  # (T,)
    alarm: Flags  # (T,)
    alarm_channels: Flags  # (T, D), false to begin with
    findings: Floats  # (T, any): the rows that alarms/findings.py lays out
    found: Ints  # (1,) the rows of `findings` filled
    decisions: Ints  # (any, 4): position, index, state, whether exact
    decided: Ints  # (1,) the rows of `decisions` filled


class Block(Struct):
    """Consecutive readings of one sensor, under one set of parameters; small enough for L1."""

    size: int  # n
    first: int  # the index of its first reading
    states: int  # K
    width: int  # K, padded
    channels: int  # D
    batch: SortedBatch
    positions: Ints  # (n,) each reading's row in the batch

    sensor: Floats  # the sensor's own row
    upcoming: Floats  # the next sensor's, for a stage to prefetch from; the same for the last
    parameters: Floats  # in force: the sensor's own if it learns, else `fitted`
    fitted: Floats  # the model's, as given
    statistics: Floats  # where the E-step adds up

    values: Floats  # (n, D); not finite where missing
    previous: Floats  # (D,) the reading before the first
    steps: Floats  # (n,) since the reading before; 0 starts a sequence
    scores: Floats  # (n, width) log p(reading | state); minus infinity in the padding
    filtered: Floats  # (n, width)
    kept: Floats  # (n, width) `filtered` as a backward step needs it: logs, for a wide chain
    likeliest: Floats  # (n,) the state with the largest of `filtered`, if that stage is there
    surprise: Floats  # (n,) finished only if the batch wants it
    alarm: Flags  # (n,)
    doubtful: Flags  # (n,) in an alarm that keeps it from being learned


class Stage(Struct):
    """One thing done to each block. Fields of type int that name data are offsets in a row."""

    run: Routine  # (stage, block)
    following: Stage


@kernel
def fetch_places(block: Block, t: int) -> None:
    """Where a live reading's results will go: for a slow stage, which leaves memory idle."""
    batch, position = block.batch, block.positions[t]
    prefetch(batch.index + position)
    prefetch(batch.state + position)
    prefetch(batch.surprise + position)
    for j in range(0, block.states + 1 if batch.smoothed else 0, 8):
        prefetch(batch.smoothed + (position * block.states + j))


def block_capacity(width: int) -> int:
    """Readings in a block: a multiple of LANES whose rows take some 8 KB."""
    return max(16, 1024 // width // 4 * 4)
