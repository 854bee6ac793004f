"""Puts a model's window in front of its live program."""

from __future__ import annotations

import numpy as np

from streamhmm.features.window import COUNTED, Window
from streamhmm.kernels.alarms.findings import FLAGS, LEVEL
from streamhmm.kernels.block import SortedBatch
from streamhmm.kernels.features.bank import HOPS
from streamhmm.kernels.features.following import Following, follow_hop, give_rows
from streamhmm.kernels.features.hops import TRAILING
from streamhmm.kernels.runtime.layout import Fields, IntArray, padded
from streamhmm.model.program import Program

ROOM_FOR_GAPS = 4  # times the hops that a lag spans with none


def hops_awaited(window: Window, viterbi: int) -> int:
    """The most that Viterbi may wait, if no reading is to wait for more than `viterbi`."""
    if viterbi < window.size:
        raise ValueError(f"viterbi is {viterbi}, but must be the window's {window.size} or more")
    return viterbi // window.hop - (HOPS // 2 + 2)


def add_window(program: Program, window: Window, lag: int, viterbi: int | None) -> Following:
    """Before the program is finished. Then it needs its `run` and `drive`."""
    states, hop_lag, reserve = program.states, window.hop_lag(lag), program.memory.reserve
    awaited = hops_awaited(window, viterbi) if viterbi else 0
    kept = ROOM_FOR_GAPS * (hop_lag + HOPS) + awaited
    job = Following(**window.bind(program.memory, kept), on_hop=follow_hop, on_readings=give_rows)
    whole = ("sensors", "index", "state", "found", "decided")
    job.set(
        inner=SortedBatch(
            groups=1,
            starts=np.array([0, 1], np.int64),
            values=job.get("features"),
            **{name: np.zeros(1, np.int64) for name in whole},
            **{name: np.zeros(1) for name in ("steps", "surprise", "dropped")},
            **{name: np.zeros(states) for name in ("filtered", "smoothed")},
            alarm=np.zeros(1, bool),
            alarm_channels=np.zeros(program.channels, bool),
            findings=np.zeros(FLAGS + program.channels),
            decisions=np.zeros((awaited + 1, 4), np.int64),
        ),
        states=states,
        lag=lag,
        hop_lag=hop_lag,
        beam=program.beam > 0,
        wait=viterbi or 0,
        filtered=program.memory.add("front/filtered", program.model.initial),
        flags=reserve("front/flags", 1 + window.channel_count),
        cause=reserve("front/cause", 2, start=(LEVEL, 0)),
        settled=reserve("front/settled", kept, states),
        settled_size=padded(states),
        told=reserve("front/told", 1, whole=COUNTED),
        decided=reserve("front/decided", 1, whole=COUNTED),
    )
    return job


def hops_of(memory: Fields, first: int) -> IntArray:
    """The hop that speaks for each of a sensor's readings from `first` on; -1 before any."""
    reaches, count = memory["front/reaches"], int(memory["count"][0])
    oldest = max(0, count + TRAILING + 1 - len(reaches))
    stops = reaches[np.arange(oldest, count) % len(reaches)]
    readings = np.arange(first, int(memory["front/readings"][0]))
    return np.minimum(oldest + stops.searchsorted(readings, "right"), count - 1)


def move_rings(old: Fields, new: Fields, hop_lag: int) -> None:
    """To those of another lag. The filtered row stands in for any that was not yet smoothed."""
    count, sizes = old["count"].astype(np.int64), [f["front/reaches"].shape[1] for f in (old, new)]
    sensors, hops = np.arange(len(count))[:, None], count + TRAILING - np.arange(min(sizes))
    source, target = ((sensors, hops % size) for size in sizes)
    new["front/reaches"][:], new["front/told"][:] = 0.0, 0.0
    new["front/reaches"][target] = old["front/reaches"][source]
    new["front/settled"][:] = now = old["front/filtered"][:, None]
    settled = (hops < count - hop_lag)[..., None]
    new["front/settled"][target] = np.where(settled, old["front/settled"][source], now)
