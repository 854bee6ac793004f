"""Runs the sections that are named, or all. A contest of speed.py may be named too."""

import ctypes
import importlib
import os
import platform
import sys
from importlib import metadata
from pathlib import Path

SECTIONS = [
    "speed",
    "growth",
    "peak",
    "install",
    "fitting",
    "learning",
    "stays",
    "windows",
    "accuracy",
    "segments",
    "alarms",
    "alarm_tuning",
    "no_model",
    "cycles",
    "tables",
    "messages",
    "service",
    "dashboard",
    "history",
    "report",
    "scale",
    "mqtt",
    "sinks",
    "spark",
    "soak",
]
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # glibc's
PLOT = Path("build/speed.png")


def keep_freed_memory():
    """Else whoever needs large temporaries is timed on the system's page faults, at some sizes."""
    mallopt = ctypes.CDLL(None).mallopt
    for setting, value in {M_TRIM_THRESHOLD: 2**31 - 1, M_MMAP_MAX: 0, M_ARENA_MAX: 1}.items():
        mallopt(setting, value)


def main(names):
    # One core for everyone, before any library starts its threads.
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    for library in ("OMP_NUM", "OPENBLAS_NUM", "POLARS_MAX"):
        os.environ[f"{library}_THREADS"] = "1"
    keep_freed_memory()
    from benchmarks import growth, plot, spark, speed

    contests = {contest.__name__ for contest in speed.CONTESTS}
    if unknown := set(names) - contests - set(SECTIONS):
        sys.exit(f"{', '.join(unknown)}: choose from {', '.join([*SECTIONS, *sorted(contests)])}")
    versions = (f"{name} {metadata.version(name)}" for name in ("hmmlearn", "dynamax", "jax"))
    print(f"Python {platform.python_version()} on {platform.machine()}; {', '.join(versions)}\n")
    only = contests.intersection(names)
    for section in SECTIONS:
        if names and section not in names and not (only and section == "speed"):
            continue
        print(f"## {section}\n", flush=True)
        if section == "speed":
            if results := speed.main(only):
                plot.draw(results, PLOT)
                print(f"The plot is {PLOT}.\n")
        elif section == "growth":
            growth.main(cores)
        elif section == "spark":
            spark.main(cores)
        else:
            importlib.import_module(f"benchmarks.{section}").main()


main(sys.argv[1:])
