"""The path of many readings: sort them by sensor, make room for the results, and run."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Any, NamedTuple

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
FEW = 64  # so many readings are not worth sorting
PIECE_SECONDS = 0.02
PAGES_AT_ONCE = 4096
LEAST_SHARE = 2000  # fewer readings take less time than starting a thread


class Groups(NamedTuple):
    keys: list[Key]  # each once
    starts: IntArray  # where each one's positions start in `order`
    order: IntArray | None  # None for 0, 1, 2, ...


def checked_keys(keys: Any, size: int) -> Key | Sequence[Key] | IntArray:
    """A key for each of `size` readings, or one key for them all."""
    if isinstance(keys, str | int | np.integer):
        return checked_key(keys)
    given = keys if isinstance(keys, list | tuple) else as_array(keys)
    if (shape := given.shape if isinstance(given, np.ndarray) else (len(given),)) != (size,):
        raise ValueError(f"keys has shape {shape}, but there are {size} readings")
    if isinstance(given, np.ndarray) and given.dtype.kind == "i" and size > FEW:
        return np.ascontiguousarray(given, dtype=np.int64)
    listed = given.tolist() if isinstance(given, np.ndarray) else given
    return listed if {str, int}.issuperset(map(type, listed)) else [*map(checked_key, listed)]


def grouped(keys: Key | Sequence[Key] | IntArray, size: int) -> Groups:
    if isinstance(keys, str | int):
        return Groups([keys][:size], np.array([0, size], np.int64), None)
    if isinstance(keys, np.ndarray):
        distinct, starts, order = group(keys)
        return Groups(distinct.tolist(), starts, order)
    numbers = dict(zip(dict.fromkeys(keys), itertools.count()))
    if len(numbers) == size:
        return Groups(list(numbers), np.arange(size + 1, dtype=np.int64), None)
    _, starts, order = group(np.fromiter(map(numbers.__getitem__, keys), np.int64, size))
    return Groups(list(numbers), starts, order)


def by_owner(keys: Sequence[Key], owners: IntArray) -> Groups:
    distinct, starts, order = group(np.ascontiguousarray(owners, dtype=np.int64))
    return Groups([*map(keys.__getitem__, distinct.tolist())], starts, order)


def most_unsorted(program: LiveProgram) -> int:
    """Their buffers are kept, so a model of thousands of states gets short ones."""
    return 0 if program.settings.viterbi else min(FEW, 1 + FEW * FEW // program.states)


def new_columns(program: LiveProgram, size: int) -> dict[str, Any]:
    """Room for the results that every reading has."""
    return {
        "index": np.empty(size, np.int64),
        "state": np.empty(size, np.int64),
        "filtered": np.empty((size, len(program.model.states))),
        "smoothed": np.empty((size, len(program.model.states))),
        "surprise": np.empty(size),
        "alarm": np.empty(size, bool),
        "alarm_channels": np.zeros((size, program.model.channel_count), bool),
        "dropped": np.zeros(size),
    }


def run(
    programs: list[LiveProgram],
    groups: Groups,
    addresses: IntArray,
    values: Array,
    times: Array | None,
) -> Estimates:
    """Each program takes a share of the sensors, on a thread of its own."""
    size, settings, model = len(values), programs[0].settings, programs[0].model
    columns = new_columns(programs[0], size)
    stopping: list[bool] = []

    def run_share(program: LiveProgram, first: int, end: int) -> tuple[IntArray, Array]:
        starts = groups.starts[first : end + 1]
        count = int(starts[-1] - starts[0])
        most = count + (end - first) * settings.viterbi if settings.viterbi else 0
        decisions, decided = np.empty((most, 4), np.int64), np.zeros(1, np.int64)
        findings, found = np.empty((count, finding_size(values.shape[1]))), np.zeros(1, np.int64)
        batch = SortedBatch(
            order=groups.order,
            values=values,
            times=times,
            decisions=decisions,
            decided=decided,
            findings=findings,
            found=found,
            **columns,
        )
        if repeated:
            batch.set(smoothed=None)
        told = [findings[:0]]
        for _ in _run_in_pieces(program, batch, addresses[first:end], starts):
            told.append(findings[: found[0]].copy())
            if stopping:
                break
        return decisions[: decided[0]], np.concatenate(told)

    def run_guarded(busy: threading.Lock, *share: Any) -> Any:
        with busy:
            return None if stopping else run_share(*share)

    def touch_share(share: int) -> None:
        """Every thread writes to every page, and would wait for the others to clear them."""
        for column in columns.values():
            pages = np.array_split(column.reshape(-1), threads)[share][:: PAGE // column.itemsize]
            for first in range(0, len(pages), PAGES_AT_ONCE):
                if not stopping:
                    pages[first : first + PAGES_AT_ONCE] = 0

    threads = min(len(programs), len(addresses), size // LEAST_SHARE)
    # With no lag the smoothed rows are the filtered ones, sooner copied in order than scattered.
    repeated = threads <= 1 and groups.order is not None and not (settings.lag or model.front)
    if threads > 1:
        cuts = np.searchsorted(groups.starts, np.linspace(0, size, threads + 1)).tolist()
        locks = [threading.Lock() for _ in range(threads)]
        with ThreadPoolExecutor(threads) as pool:  # not kept, so that a fork is safe
            try:
                list(pool.map(touch_share, range(threads)))
                shares = pool.map(run_guarded, locks, programs, cuts, cuts[1:])
                decided, findings = map(np.concatenate, zip(*shares, strict=True))
            finally:
                stopping.append(True)
                for busy in locks:  # the pool would miss a thread that Ctrl-C caught it starting
                    busy.acquire()
                    busy.release()
    else:
        decided, findings = run_share(programs[0], 0, len(addresses))
    if repeated:
        columns["smoothed"][:] = columns["filtered"]
    path = Decisions.from_rows(decided) if settings.viterbi else None
    return Estimates(**columns, path=path, _model=model, _lag=settings.lag, _findings=findings)


def _run_in_pieces(
    program: LiveProgram,
    batch: SortedBatch,
    sensors: IntArray,
    starts: IntArray,
) -> Iterator[None]:
    """Python notices Ctrl-C only between kernels, so none runs for long."""
    done, end, (routine, job) = int(starts[0]), int(starts[-1]), program.entry
    while done < end:
        until, first, bounds = min(end, done + program.piece), 0, starts
        if until - done < end - starts[0]:
            first, last = np.searchsorted(starts, [done + 1, until]).tolist()
            first, bounds = first - 1, starts[first - 1 : last + 1].clip(done, until)
        batch.set(groups=len(bounds) - 1, sensors=sensors[first:], starts=bounds)
        begun = perf_counter()
        routine(job, batch)
        pace = (until - done) / max(perf_counter() - begun, 1e-6)
        most = max(program.piece, 4 * (until - done))  # a sensor's first readings are cheaper
        program.piece, done = min(most, 1 + int(pace * PIECE_SECONDS)), until
        yield
