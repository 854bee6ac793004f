"""What the command line adds to `fit`: families by channel, and the progress bar."""

import sys

import numpy as np
import pytest

from streamhmm import load
from streamhmm.cli.main import main


@pytest.fixture
def command(tmp_path):
    rng, on = np.random.default_rng(0), np.arange(200) // 25 % 2
    table = np.c_[rng.normal(5 * on), on, rng.poisson(1 + 4 * on)]
    np.savetxt(tmp_path / "a.csv", table, "%g", ",", header="watts,door,pulses", comments="")
    return ["fit", str(tmp_path / "a.csv"), "--states", "2", "-o", str(tmp_path / "a.model")]


@pytest.mark.parametrize("families", ["auto,bernoulli,poisson", "Pulses=poisson, door=bernoulli"])
def test_each_channel_may_have_its_own_family(command, families):
    assert main([*command, "--emission", families]) == 0
    assert load(command[-1]).report.emission == "gaussian,bernoulli,poisson"


@pytest.mark.parametrize("terminal", [True, False])
def test_only_a_terminal_gets_the_bar(command, capsys, monkeypatch, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    assert main(command) == 0
    assert ("-] trying 2 states" in capsys.readouterr().err) == terminal
