"""What a user's type checker makes of the public names."""

import dataclasses
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import get_type_hints

import pytest

import streamhmm
from streamhmm.service.monitor import RouteFields

PROGRAM = """
from typing import assert_type

import numpy as np

import streamhmm
from streamhmm import HMM, Gaussian, Live, Record, RecordType, evaluate, fit, load, monitor
from streamhmm import Gausian  # refused

model = HMM([1.0], [[1.0]], Gaussian([0.0], [1.0]))
assert_type(model.emission, Gaussian)
print(model.emission.means, load("pump.model").emission.means)
print(model.emission.rates)  # refused

X = np.zeros(9)
print(fit(X).report.converged, fit(X).emission.means)
print(fit(X).report.convergd)  # refused
assert_type(evaluate(model, X, X).accuracy, float)
assert_type(model.episodes(X), streamhmm.Episodes)
assert_type(model.cycles(X), streamhmm.Cycles)
model = model.replace(states=["on"])


async def follow(live: Live) -> None:
    async for record in live:
        assert_type(record, Record)


async def main(types: list[RecordType]) -> None:
    async with monitor("-", model, emit=["change", "alarm"], lag=2, every="10s") as live:
        await follow(live)
    monitor("-", model, emit="cycle")
    monitor("-", model, emit=types)
    monitor("-", model, emit="smothed")  # refused
    monitor("-", model, emit=["change", "alarms"])  # refused
    monitor("-", model, emitt=["change"])  # refused
    monitor("-", model, lag="2")  # refused
"""
CHECKERS = {
    "mypy": ["--strict", "--follow-imports=silent"],
    "pyright": ["--pythonpath", sys.executable],
}


@pytest.mark.slow
@pytest.mark.parametrize("checker", CHECKERS)
def test_a_checker_refuses_the_mistakes_and_nothing_else(checker, tmp_path):
    program = PROGRAM + "".join(f"print(streamhmm.{name})\n" for name in streamhmm.__all__)
    (tmp_path / "program.py").write_text(program)
    settings = {
        "PYTHONPATH": str(Path(streamhmm.__file__).parent.parent),
        "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1",  # or it would look for a newer release
    }
    command = [sys.executable, "-m", checker, *CHECKERS[checker], "program.py"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
    )
    refused = set(map(int, re.findall(r"program\.py:(\d+):.*error", done.stdout)))
    lines = enumerate(program.split("\n"), 1)
    assert refused == {n for n, line in lines if "# refused" in line}, done.stdout + done.stderr


def test_the_keywords_that_checkers_know_for_monitor_are_a_routes():
    hints = get_type_hints(streamhmm.Route)
    keywords = (field.name for field in dataclasses.fields(streamhmm.Route) if field.kw_only)
    assert get_type_hints(RouteFields) == {name: hints[name] for name in keywords}
