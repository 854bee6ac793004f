import csv
import json
import random
import shutil
import signal
import sys
import time
from datetime import UTC, datetime

import numpy as np
import pytest

from streamhmm.cli.main import main
from streamhmm.formats.events import Command
from streamhmm.service.history.reader import History
from tests.events import NOW, table
from tests.oracle import history as oracle
from tests.service.history.plants import MACHINE, recording, service

FORMULA = "=cmd()\x1b[2J"


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    with service(path := tmp_path_factory.mktemp("history") / "state") as pipeline:
        times, values = NOW + 60 * np.r_[:90, 240:270], [[0]] * 30 + [[2000]] * 90
        pipeline.process([table(times, values, FORMULA)])
        pipeline.control(Command("name", FORMULA, {"running": "washing"}))
    return str(path)


def test_totals_are_json_in_a_pipe(state, capsys):
    assert (
        main(["history", state, "--of", "totals", "--by", "day", "--timezone", "Asia/Tokyo"]) == 0
    )
    found = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(x["start"], x["state"], x["seconds"], x["starts"]) for x in found] == [
        ("2026-03-04T00:00:00+09:00", "off", 1800, 1),
        ("2026-03-04T00:00:00+09:00", "running", 3600, 1),
        ("2026-03-04T00:00:00+09:00", None, 9000, 0),
        ("2026-03-05T00:00:00+09:00", "running", 1800, 1),
    ]
    assert {x["key"] for x in found} == {FORMULA}


def test_a_terminal_gets_a_table(state, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for of in "alarms", "notices", "cycles", "episodes", "totals":
        capsys.readouterr()
        assert main(["history", state, "--of", of]) == 0
    header, _, running, no_data = (out := capsys.readouterr().out).splitlines()
    assert "start (UTC)" in header
    assert ("1 h 30 min" in running, running.endswith("washing")) == (True, True)
    assert ("no data" in no_data, "2 h 30 min" in no_data, "\x1b" in out) == (True, True, False)


def test_csv_has_a_column_for_each_channel_and_no_formula(state, tmp_path):
    flags = ["--of", "episodes", "--timezone", "Europe/Oslo", "-o", str(tmp_path / "out.csv")]
    assert main(["history", state, *flags]) == 0
    with (tmp_path / "out.csv").open() as file:
        _, row = csv.DictReader(file)
    assert row["key"].startswith("'=cmd()")
    assert (row["start"], row["seconds"]) == ("2026-03-04T12:30:00+01:00", "3600.0")
    assert row["mean(watts)"] == "2000.0"


def test_a_dash_is_csv_in_a_pipe_and_a_json_file_is_json(state, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["history", state, "-o", "-"]) == main(["history", state, "-o", "a.json"]) == 0
    rows = csv.DictReader(capsys.readouterr().out.splitlines())
    [written] = tmp_path.iterdir()
    lines = map(json.loads, written.read_text().splitlines())
    assert [float(x["seconds"]) for x in [*rows, *lines]] == 2 * [1800, 5400, 9000]


def test_mistakes_are_named_and_lose_nothing(state, pump_file, capsys):
    for arguments, cause in [
        ([state, "--key", "x"], "no sensor with the key 'x'"),
        ([state, "-o", state], "is a state file"),
        ([state, "-o", f"{state}-wal"], "is a state file"),
        ([state, "-o", str(shutil.copy(pump_file, f"{state}.hmm"))], "is a model file"),
        ([state, "-o", f"{state}.xlsx"], "cannot write records as .xlsx"),
        ([f"{state}.missing"], "No such file"),
        ([str(pump_file)], "is no state file"),
    ]:
        assert main(["history", *arguments]) == 1
        assert cause in capsys.readouterr().err
    with pytest.raises(SystemExit, match="2"):
        main(["history", state, "--by", "fortnight"])
    assert "--by: give a length" in capsys.readouterr().err
    assert History.of_file(state).totals()


def test_the_flags_of_run_set_the_limits(tmp_path, capsys):
    times, _, values = recording(NOW, 3000)
    rows = "".join(f"{at},{x}\n" for at, [x] in zip(times, values.tolist(), strict=True))
    (tmp_path / "m.csv").write_text(f"time,watts\n{rows}")
    MACHINE.save(tmp_path / "model")
    run = ["run", f"{tmp_path}/m.csv", "--model", f"{tmp_path}/model", "--emit", "alarm"]
    assert main([*run, "--state", f"{tmp_path}/a", "--history-age", "1d"]) == 0
    capsys.readouterr()
    assert main(["history", f"{tmp_path}/a"]) == 0
    out, err = capsys.readouterr()
    assert "has been dropped, for --history-age" in err
    total = sum(json.loads(line)["seconds"] for line in out.splitlines())
    assert total == pytest.approx(86_400, abs=120)
    assert main([*run, "--state", f"{tmp_path}/b", "--no-history"]) == 0
    assert History.of_file(tmp_path / "b").sensors() == []


@pytest.mark.slow
def test_real_kills_leave_each_record_once(start, tmp_path):
    times, states, values = recording(NOW, 20_000, outages=[(9000, 7200)])
    values[15_000:15_300] *= 1.3  # an alarm, in the same states
    rows = [f"{at},{x}\n" for at, [x] in zip(times, values.tolist(), strict=True)]
    MACHINE.save(tmp_path / "model")
    (log := tmp_path / "m.csv").write_text("time,watts\n")
    flags = "--model", tmp_path / "model", "--lag", 0, "--emit", "filtered,episode,cycle,alarm"
    state, rng, written = tmp_path / "state", random.Random(0), set()

    for kill in range(8):
        command = start("run", f"tail://{log}", "--state", state, *flags).ready()
        pause = rng.uniform(0, 0.08)  # so that some kills come before any save, and some after
        for at in range(2500 * kill, 2500 * (kill + 1), 100):
            with log.open("a") as file:
                file.writelines(rows[at : at + 100])
            time.sleep(pause)
        if kill < 7:
            command.stop(signal.SIGKILL, -signal.SIGKILL)
        else:
            command.wait_for(lambda: '"index":19999' in command.output).stop()  # noqa: B023
        written |= {json.dumps(record) for record in command.records}

    for of in "episodes", "cycles", "alarms":
        found = sorted(map(json.dumps, start("history", state, "--of", of).ended().records))
        assert found == sorted(x for x in written if f'"type": "{of[:-1]}"' in x) != []
    totals = start("history", state, "--by", "day").ended().records
    seconds = oracle.state_of_each_second(times, states, 60, 600)
    assert {
        (datetime.fromisoformat(x["start"]).date(), x["state"]): (x["seconds"], x["starts"])
        for x in totals
    } == oracle.totals(seconds, times[0], times[-1] + 60, datetime.date, UTC, 60)
    history = History.of_file(state)
    assert history.readings(*history.sensors()).count.sum() == 20_000
