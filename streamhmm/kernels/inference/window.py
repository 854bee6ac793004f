"""The last L readings of a sensor, in rings, and the smoother that walks back over them.

Reading t has the slot t mod L, which holds a(t-1), its steps and its version of the transitions.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import copy, copy_row, normalise_rows
from streamhmm.kernels.block import Block, Stage
from streamhmm.kernels.inference.backward import Backward, from_kept
from streamhmm.kernels.inference.chain import Chain
from streamhmm.kernels.runtime.language import NAN, Floats, call, kernel, routine, routine_by_width

FITTED = -1.0  # the version of a reading that arrived under the model's own transitions


class LagWindow(Stage):
    chain: Chain
    backward: Backward
    lag: int
    newest: int  # (width,) the latest a(t), as kept
    kept: int  # (L, width)
    steps: int  # (L,)
    history_size: int  # the versions of the transitions that a window can span; 0 if not learning
    history: int  # (history_size, chain.size), a ring
    last_version: int  # (1,) the slot of `history` written last
    versions: int  # (L,) slots of `history`, or FITTED


@kernel
def version_in_force(window: LagWindow, block: Block) -> float:
    """The version of the block's transitions, which go into the history if they are new."""
    chain, sensor = window.chain, block.sensor
    transitions, revision = block.parameters + chain.transitions, chain.edges + 1
    if transitions[revision] == 0:
        return FITTED
    slot = int(sensor[window.last_version])
    if sensor[window.history + slot * chain.size + revision] != transitions[revision]:
        slot = (slot + 1) % window.history_size
        sensor[window.last_version] = slot
        copy(sensor + (window.history + slot * chain.size), transitions, chain.size)
    return float(slot)


@kernel
def remember(window: LagWindow, block: Block, t: int, slot: int, version: float) -> None:
    sensor, width = block.sensor, block.width
    copy(sensor + (window.kept + slot * width), sensor + window.newest, width)
    copy(sensor + window.newest, block.kept + t * width, width)
    sensor[window.steps + slot] = block.steps[t]
    if window.history_size:
        sensor[window.versions + slot] = version


@kernel
def transitions_at(window: LagWindow, block: Block, slot: int) -> Floats:
    """The transitions that the reading in `slot` arrived with."""
    version = block.sensor[window.versions + slot] if window.history_size else FITTED
    return _transitions_of(window, block, version)


@kernel
def _transitions_of(window: LagWindow, block: Block, version: float) -> Floats:
    if version == FITTED:
        return block.fitted + window.chain.transitions
    return block.sensor + (window.history + int(version) * window.chain.size)


@kernel
def smoothed_row(block: Block, t: int, lag: int) -> tuple[Floats, bool]:
    """Where reading t's smoothed row goes, and whether it has one yet; if not, it is NaN."""
    out = block.batch.smoothed + block.positions[t] * block.states
    if block.first + t < lag:
        for j in range(block.states):
            out[j] = NAN
    return out, block.first + t >= lag


@kernel
def write_smoothed(window: LagWindow, block: Block) -> None:
    """From the backward step's rows, which need not sum to 1."""
    rows, width = window.backward.posteriors, block.width
    normalise_rows(rows, block.size, width, window.backward.ratios)
    for t in range(block.size):
        out, due = smoothed_row(block, t, window.lag)
        if due:
            copy_row(out, rows + t * width, block.states, width)


@routine_by_width
def smooth_directly(window: LagWindow, block: Block) -> None:
    """L backward steps a reading. The block's posteriors that cross a reading do so together."""
    backward, sensor, lag = window.backward, block.sensor, window.lag
    size, width, rows = block.size, block.width, window.backward.posteriors
    version, due = version_in_force(window, block), max(0, lag - block.first)
    for t in range(due, size):
        from_kept(window.chain, rows + t * width, block.kept + t * width)
    slot = (block.first + lag - 1) % lag
    for t in range(size - 1, due - lag if due < size else size, -1):
        if t >= 0:
            kept = block.kept + (t - 1) * width if t else sensor + window.newest
            steps, transitions = block.steps[t], _transitions_of(window, block, version)
        else:
            kept, steps = sensor + (window.kept + slot * width), sensor[window.steps + slot]
            transitions, slot = transitions_at(window, block, slot), slot - 1 if slot else lag - 1
        first, end = max(t, due), min(t + lag, size)
        if steps == 0:
            for row in range(first, end):
                from_kept(window.chain, rows + row * width, kept)
        else:
            crossing = rows + first * width
            call(backward.together, backward, transitions, kept, int(steps), crossing, end - first)
    write_smoothed(window, block)
    slot = block.first % lag
    for t in range(size):
        remember(window, block, t, slot, version)
        slot = slot + 1 if slot + 1 < lag else 0


@routine
def smooth_pending(window: LagWindow, block: Block, readings: int, out: Floats) -> None:
    """The posteriors of the last min(L, readings) readings, of which there is at least one."""
    backward, sensor, width, states = window.backward, block.sensor, block.width, block.states
    posteriors, versions = backward.posteriors, sensor + window.versions
    slot, count = (readings - 1) % window.lag, min(readings, window.lag) - 1
    from_kept(window.chain, posteriors, sensor + window.newest)
    copy(out + count * states, posteriors, states)
    while count > 0:
        n = min(count, slot + 1, backward.capacity)
        if window.history_size:
            alike = 1
            while alike < n and versions[slot - alike] == versions[slot]:
                alike += 1
            n = alike
        copy(posteriors + n * width, posteriors, width)
        first, transitions = slot + 1 - n, transitions_at(window, block, slot)
        kept, steps = sensor + (window.kept + first * width), sensor + (window.steps + first)
        call(backward.run, backward, transitions, kept, steps, n)
        count -= n
        for t in range(n):
            copy(out + (count + t) * states, posteriors + t * width, states)
        slot = first - 1 if first else window.lag - 1
