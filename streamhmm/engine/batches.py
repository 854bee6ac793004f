"""The path of many readings: sort them by sensor, make room for the results, and run."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamhmm.engine.estimates import Decisions, Estimates
from streamhmm.engine.findings import finding_size
from streamhmm.engine.rows import Key, checked_key
from streamhmm.engine.settings import LiveProgram
from streamhmm.kernels.block import SortedBatch
from streamhmm.kernels.grouping import group
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.model.readings import as_array

PAGE = 4096  # bytes
LEAST_SHARE = 2000  # fewer readings take less time than starting a thread


@dataclass(frozen=True)
class Groups:
    keys: list[Key]  # each once
    starts: IntArray  # where each one's positions start in `order`
    order: IntArray | None  # None for 0, 1, 2, ...


def grouped(keys: Any, size: int) -> Groups:
    """From a key for each of `size` readings, or one key for them all."""
    if isinstance(keys, str | int | np.integer):
        return Groups([checked_key(keys)][:size], np.array([0, size], np.int64), None)
    given = np.fromiter(keys, object) if isinstance(keys, list | tuple) else as_array(keys)
    if given.shape != (size,):
        raise ValueError(f"keys has shape {given.shape}, but there are {size} readings")
    if given.dtype.kind == "i":
        distinct, starts, order = group(np.ascontiguousarray(given, dtype=np.int64))
        return Groups(distinct.tolist(), starts, order)
    listed = given.tolist()
    if not {str, int}.issuperset(map(type, listed)):
        listed = [checked_key(key) for key in listed]
    numbers = {checked_key(key): number for number, key in enumerate(dict.fromkeys(listed))}
    _, starts, order = group(np.fromiter(map(numbers.__getitem__, listed), np.int64, size))
    return Groups(list(numbers), starts, order)


def run(
    programs: list[LiveProgram],
    groups: Groups,
    addresses: IntArray,
    values: Array,
    times: Array | None,
) -> Estimates:
    """Each program takes a share of the sensors, on a thread of its own."""
    size, settings = len(values), programs[0].settings
    filtered = np.empty((size, programs[0].states))
    columns: dict[str, Any] = {
        "index": np.empty(size, np.int64),
        "state": np.empty(size, np.int64),
        "filtered": filtered,
        "smoothed": np.empty_like(filtered),
        "surprise": np.empty(size),
        "alarm": np.empty(size, bool),
        "alarm_channels": np.zeros(values.shape, bool),
        "dropped": np.zeros(size),
    }

    def run_share(program: LiveProgram, first: int, end: int) -> tuple[IntArray, Array]:
        starts = groups.starts[first : end + 1]
        most = starts[-1] - starts[0] + (end - first) * settings.viterbi if settings.viterbi else 0
        decisions, decided = np.empty((most, 4), np.int64), np.zeros(1, np.int64)
        findings = np.empty((starts[-1] - starts[0], finding_size(program.channels)))
        found = np.zeros(1, np.int64)
        batch = SortedBatch(
            groups=end - first,
            sensors=addresses[first:end],
            starts=starts,
            order=groups.order,
            values=values,
            times=times,
            decisions=decisions,
            decided=decided,
            findings=findings,
            found=found,
            **columns,
        )
        program.run_batch(program.drive, batch)
        return decisions[: decided[0]], findings[: found[0]].copy()

    def touch_share(share: int) -> None:
        """Every thread writes to every page, and would wait for the others to clear them."""
        for column in columns.values():
            np.array_split(column.reshape(-1), threads)[share][:: PAGE // column.itemsize] = 0

    threads = min(len(programs), len(addresses), size // LEAST_SHARE)
    if threads > 1:
        cuts = np.searchsorted(groups.starts, np.linspace(0, size, threads + 1)).tolist()
        with ThreadPoolExecutor(threads) as pool:  # not kept, so that a fork is safe
            list(pool.map(touch_share, range(threads)))
            shares = pool.map(run_share, programs, cuts, cuts[1:])
            decided, findings = map(np.concatenate, zip(*shares, strict=True))
    else:
        decided, findings = run_share(programs[0], 0, len(addresses))
    path = Decisions.from_rows(decided) if settings.viterbi else None
    model = programs[0].model
    return Estimates(**columns, path=path, _model=model, _lag=settings.lag, _findings=findings)
