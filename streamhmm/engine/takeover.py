"""Rows for one program, from those of sensors that have run under another."""

from __future__ import annotations

import numpy as np

from streamhmm.engine.settings import LiveProgram
from streamhmm.engine.windows import move_rings
from streamhmm.kernels.inference.window import FITTED
from streamhmm.kernels.runtime.layout import Array, Fields, IntArray, within
from streamhmm.learning.online.settings import RINGS


def converted(rows: Array, earlier: LiveProgram, program: LiveProgram) -> Array:
    """Their derived fields are still to be computed."""
    before, after = earlier.settings, program.settings
    if (before.beam, before.viterbi) != (after.beam, after.viterbi):
        raise ValueError("sensors cannot move to a fleet with another beam or viterbi")
    result = np.tile(program.template, (len(rows), 1))
    old, new = earlier.stored_fields(rows), program.stored_fields(result)
    memory = new["memory"]
    if earlier.fingerprint != program.fingerprint:
        counts = (
            ("front/decided", "front/reaches") if program.model.front else ("viterbi/undecided",)
        )
        for name in memory.keys() & {program.counted, *counts}:
            memory[name][:] = old["memory"][earlier.counted]
        if not program.model.front:
            memory["time"][:] = old["memory"]["time"]
        memory["belief"][:] = _as_belief(program, program.chain.get("initial"))
        _start_rings(program, memory, learning=True)
        return result

    same_rings = bool(before.learn and after.learn and before.learn.every == after.learn.every)
    for group in new.keys() & old.keys():
        for name, field in new[group].items():
            given = old[group].get(name)
            anew = name.startswith("window/") or (name in RINGS and not same_rings)
            if given is not None and given.shape == field.shape and not anew:
                field[...] = given
    _start_rings(program, memory, learning=not same_rings)
    if program.model.front and before.lag != after.lag:
        move_rings(old["memory"], memory, earlier.lag)
    if earlier.lag and program.lag:
        steps = memory["count"].astype(np.int64)
        _move_window(within(old["memory"], "window/"), within(memory, "window/"), steps)
    for name in memory.keys() & {"window/steps", "learning/steps"} if not program.has_gaps else ():
        np.minimum(memory[name], 1, out=memory[name])
    return result


def _as_belief(program: LiveProgram, probabilities: Array) -> Array:
    shares = probabilities[: program.memory.fields["belief"].shape[-1]]
    if not program.wide:
        return shares
    halves, exponents = np.frexp(shares)
    return np.stack(
        [np.where(shares > 0, 2 * halves, 1), np.where(shares > 0, exponents - 1, -np.inf)]
    )


def _start_rings(program: LiveProgram, memory: Fields, learning: bool) -> None:
    """As if each earlier reading had been a sequence of its own, ending in the present belief."""
    belief = memory["belief"]
    with np.errstate(all="ignore"):  # a sensor that has had no reading has no belief
        if program.wide:
            kept = np.log(belief[:, 0]) + belief[:, 1] * np.log(2)
            kept -= np.logaddexp.reduce(kept, axis=1, keepdims=True)
        else:
            kept = belief / belief.sum(axis=1, keepdims=True)
    kept[memory["count"][:, 0] == 0] = 0.0
    if program.lag:
        memory["window/newest"][:], memory["window/kept"][:] = kept, kept[:, None]
    if learning and program.settings.learn:
        memory["learning/kept"][:] = kept[:, None]


def _move_window(old: Fields, new: Fields, counts: IntArray) -> None:
    """The latest readings go to their slots in rings of another length."""
    old_lag, lag = old["steps"].shape[1], new["steps"].shape[1]
    sensors, latest = np.arange(len(counts))[:, None], counts - 1 - np.arange(min(old_lag, lag))
    source, target = (sensors, latest % old_lag), (sensors, latest % lag)
    new["newest"][:] = old["newest"]
    for name in new.keys() & {"kept", "steps", "phases", "ratios"}:
        new[name][target] = old[name][source]
    if "history" in old and "history" in new:
        old_size, size = old["history"].shape[1], new["history"].shape[1]
        last, ages = old["last_version"].astype(np.int64), np.arange(min(old_size, size))
        new["history"][:, size - 1 - ages] = old["history"][sensors, (last - ages) % old_size]
        new["last_version"][:] = size - 1
        versions = old["versions"][source]
        moved = np.maximum(size - 1 - (last - versions) % old_size, 0)
        new["versions"][target] = np.where(versions == FITTED, FITTED, moved)
