"""`run --emit cycle` on real appliances, beside the usual automation: a threshold and a timeout."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import streamhmm

APPLIANCES = ["dishwasher-a", "dishwasher-b", "washer-a", "dryer-a"]
STEP, TRAINING, TOLERANCE = 10, 3 * 86_400, 900  # seconds


def bursts(plug, watts, pause):
    """Each spell above `watts`, joined over shorter pauses: its start, end, Wh and peak."""
    above = plug.time[plug.power > watts]
    spells = above.groupby((above.diff() - STEP >= pause).cumsum()).agg(["min", "max"]).to_numpy()
    powers = [plug.power[plug.time.between(*spell)] for spell in spells]
    found = {"start": spells[:, 0], "end": spells[:, 1] + STEP}
    found |= {"energy": [each.sum() * STEP / 3600 for each in powers], "peak": map(max, powers)}
    return pd.DataFrame(found)


def reference(plug):
    """Over 30 W for ten minutes or more, joined over pauses under twenty, and reaching 500 W."""
    found = bursts(plug, 30, 1200)
    return found[(found.end - found.start >= 600) & (found.peak >= 500)]


def threshold(plug):
    """10 W for two minutes, and then five minutes below it."""
    found = bursts(plug, 10, 300)
    return found[found.end - found.start >= 120].assign(time=found.end + 300)


def finishes(records):
    """Of `cycle` records as JSON objects."""
    rows = [
        [pd.Timestamp(each[name]).timestamp() for name in ("time", "end")]
        + [each["integrals"]["power"]]
        for each in records
        if not each["running"]
    ]
    return pd.DataFrame(rows, columns=["time", "end", "energy"])


def judge(jobs, told, since):
    """A row for each job that ended after `since`, and the number of false finishes."""
    jobs, told, rows = jobs[jobs.end >= since], told[told.end >= since], []
    for job in jobs.itertuples():
        near = told[abs(told.end - job.end) <= TOLERANCE].head(1)
        told = told.drop(near.index)
        rows.append(((near.time - job.end).mean() / 60, abs(near.energy / job.energy - 1).mean()))
    return pd.DataFrame(rows, columns=["delay", "error"]), len(told)


def on_change(plug):
    changed = plug.power.diff() != 0
    changed.iloc[-1] = True
    return plug[changed]


def command(*arguments):
    words = [sys.executable, "-m", "streamhmm", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, check=True).stdout.splitlines()


def run(rows, path, *options):
    rows.to_csv(path, index=False)
    lines = command("run", path, "--every", STEP, "--emit", "cycle", *options)
    return finishes(map(json.loads, lines))


def time_left_errors(model, plug, jobs, since):
    """Mean minutes wrong at the start record and halfway: ours, and the median length's."""
    left = pd.Series(model.time_left(plug.power, times=plug.time), plug.time)
    usual, errors = (jobs.end - jobs.start)[jobs.end < since].median(), []
    for job in jobs[jobs.end >= since].itertuples():
        during = left.loc[job.start : job.end].fillna(STEP)
        moments = during.index[during > 0][0], during.index[len(during) // 2]
        guesses = [(during[now], max(job.start + usual - now, 0)) for now in moments]
        errors.append(abs(np.array(guesses) - (job.end - np.array(moments))[:, None]).ravel())
    return np.array(errors) / 60


def main():
    if not (data := os.environ.get("STREAMHMM_DATA")):
        print("STREAMHMM_DATA does not name the folder of real recordings.\n")
        return
    scores, errors = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        table, model = Path(folder, "plug.csv"), Path(folder, "plug.model")
        for name in APPLIANCES:
            plug = pd.read_csv(Path(data, f"plugs/{name}.csv.gz"))
            since, jobs = plug.time[0] + TRAINING, reference(plug)
            plug[plug.time < since].to_csv(table, index=False)
            command("fit", table, "--every", STEP, "-o", model)
            later = plug[plug.time >= since]
            for method, told in {
                "10 W and a five-minute timeout": threshold(plug),
                "Fitted on three days": run(later, table, "--model", model),
                "Fitted, reports on change": run(on_change(later), table, "--model", model),
                "No model": run(plug, table),
                "No model, reports on change": run(on_change(plug), table),
            }.items():
                scores.setdefault(method, []).append(judge(jobs, told, since))
            errors[name] = time_left_errors(streamhmm.load(model), later, jobs, since)

    print("| Method | Jobs | Missed | False | Median delay | By appliance | Median energy error |")
    print("|---|---|---|---|---|---|---|")
    for method, results in scores.items():
        found, false = pd.concat(each for each, _ in results), sum(count for _, count in results)
        delays = ", ".join(f"{each.delay.median():.1f}" for each, _ in results)
        print(
            f"| {method} | {len(found)} | {found.delay.isna().sum()} | {false} "
            f"| {found.delay.median():.1f} min | {delays} | {found.error.median():.2%} |"
        )
    print("\n| Time left, mean minutes wrong | At the start | Baseline | Halfway | Baseline |")
    print("|---|---|---|---|---|")
    for name, each in (errors | {"All": np.concatenate(list(errors.values()))}).items():
        print(f"| {name} | {' | '.join(f'{error:.1f}' for error in each.mean(axis=0))} |")
    print()
