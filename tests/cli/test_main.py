import subprocess
import sys

import pytest

from streamhmm.cli.main import COMMANDS


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)])
def test_help_loads_no_numerical_or_network_library(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "streamhmm", *command, "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout.startswith("usage: streamhmm")
    assert "argparse" in imported
    assert imported.isdisjoint(["numba", "numpy", "paho", "aiomqtt"])


def test_no_command_is_wrong_usage(start):
    assert "usage" in start().ended(2).errors


def test_a_damaged_model_is_named_in_one_line(start, tmp_path):
    (tmp_path / "bad.model").write_bytes(b"\x00 not a model")
    [line] = start("run", "-", "--model", tmp_path / "bad.model").ended(1).errors.splitlines()
    assert line.startswith("error: ")
    assert "bad.model" in line


@pytest.mark.parametrize(
    ("arguments", "code"),
    [(["fit", "URL", "-o", "model"], 1), (["show", "model", "URL"], 2), (["show", "URL"], 1)],
)
def test_a_url_in_the_wrong_place_shows_no_password(start, arguments, code):
    given = [each.replace("URL", "mqtt://me:s3/cr@t@127.0.0.1/topic") for each in arguments]
    errors = start(*given).ended(code).errors
    assert "me:***@127.0.0.1" in errors
    assert "s3" not in errors
