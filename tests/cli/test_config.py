"""`run --config` and `check`, and the slips that flags can make."""

import csv
import gzip
import json
import random
import signal
import threading
from pathlib import Path

import pytest

from streamhmm import load
from streamhmm.cli.main import main
from tests.brokers import wait_until

ROUTE = '[routes.pumps]\nsources = ["mqtt://localhost/pumps/{key}"]\nmodel = "pump.model"\n'


@pytest.fixture
def refused(capsys):
    def refused(*arguments):
        with pytest.raises(SystemExit, match="2"):
            main(list(map(str, arguments)))
        return capsys.readouterr().err

    return refused


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (ROUTE + "lagg = 3", "routes.pumps.lagg: there is no such field; did you mean 'lag'?"),
        (ROUTE + 'lag = "3"', "routes.pumps.lag: give a whole number"),
        (ROUTE + "states = 2", "routes.pumps.states is for starting with no model"),
        (ROUTE + 'channels = ["a", "b"]', "routes.pumps.channels names 2"),
        (ROUTE + 'timezone = "Mars"', "routes.pumps.timezone: 'Mars' is not a time zone"),
        (ROUTE + 'no_learn = "yes"', "routes.pumps.no_learn: give true or false"),
        (ROUTE.replace("pump.model", "gone.model"), "routes.pumps.model: "),
        (ROUTE.replace("pump.model", "plant.toml"), "routes.pumps.model: "),
        (ROUTE.replace("{key}", "a#b"), "routes.pumps.sources: cannot use the topic"),
        (
            ROUTE.replace("mqtt://localhost/pumps/{key}", "gone.csv"),
            "routes.pumps.sources: there is no file",
        ),
        ('[routes.pumps]\nmodel = "pump.model"', "routes.pumps.sources: give URLs"),
        ('[routes.a]\nsources = "tcp://:9"\n[routes.b]\nsources = "tcp://:9"', "the route a has"),
        ('[routes."a b"]\nsources = "-"', "routes: a name is"),
        ("stat = 'x'\n" + ROUTE, "did you mean 'state'?"),
        ("lag = 3\n" + ROUTE, "lag: this is a route's field"),
        ("http = 'nowhere'\n" + ROUTE, "http: give HOST:PORT"),
        ("state = 'no/folder'\n" + ROUTE, "state: "),
        (ROUTE + '[[sinks]]\nto = "a.jsonl"\nemit = ["alarms"]', "sinks[1].emit: cannot emit"),
        (ROUTE + '[[sinks]]\nto = "-"\nroutes = ["pump"]', "did you mean 'pumps'?"),
        (ROUTE + '[[sinks]]\nto = "-"\n[[sinks]]\nto = "a.parquet"', "sinks[2].to: cannot write"),
        (ROUTE + '[[sinks]]\nto = "a"\n[[sinks]]\nto = "./a"', "sinks[2].to: "),
        (ROUTE + '[[sinks]]\nto = "mqtt://localhost/pumps/{key}"', "would read what"),
        (ROUTE + "[sinks]\nto = '-'", "under [[sinks]]"),
        (ROUTE + "lag = ", "line 4"),
        (ROUTE.replace("pump.model", "~nobody-here/m"), "routes.pumps.model: "),
        (ROUTE + '[[sinks]]\nto = ""', "sinks[1].to: give a path or a URL"),
        (ROUTE + '[[sinks]]\nto = "-"\nhome_assistant_state = "smoothed"', "needs its broker"),
        ('[routes.a]\nsources = "unix://no/socket"', "routes.a.sources: there is no folder"),
        ("", "routes: there is none"),
    ],
)
def test_check_names_the_field_at_fault(refused, pump_file, text, reason):
    (config := pump_file.with_name("plant.toml")).write_text(text + "\n")
    assert reason in refused("check", config)


def test_check_touches_nothing(pump_file, capsys):
    sinks = '[[sinks]]\nto = "out.csv"\n[[sinks]]\nto = "mqtt://localhost:1/out"\n'
    config = pump_file.with_name("plant.toml")
    config.write_text(f'state = "s"\n{ROUTE}max-sensors = 5\n{sinks}', "utf-8-sig", newline="\r\n")
    assert main(["check", str(config)]) == 0
    assert "route pumps: states idle, running" in capsys.readouterr().out
    assert {file.name for file in config.parent.iterdir()} == {"plant.toml", "pump.model"}


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("- --model a --model b", "--model is given twice"),
        ("- --emit alarm --to a --emit change --to b", "--emit is given twice"),
        ("- --lag 1 --lag 2", "--lag is given twice"),
        ("- --to x.parquet", "cannot write records as .parquet"),
        ("- --to x.SQLite", "cannot write records as .sqlite"),
        ("--config plant.toml --lag 0", "--lag goes in the file"),
        ("", "give a SOURCE, or --config"),
    ],
)
def test_a_slip_in_the_flags_is_refused(refused, arguments, reason):
    assert reason in refused("run", *arguments.split())


def lines_of(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


@pytest.mark.slow
def test_each_sink_gets_its_own_records_and_paths_go_by_the_file(start, pump_file):
    folder = pump_file.parent
    (folder / "a.csv").write_text("amps\n1\n1\n4\n4\n4\n")
    route = 'sources = ["a.csv"]\nmodel = "pump.model"\n'
    (folder / "plant.toml").write_text(
        f'state = "s"\n[routes.one]\n{route}[routes.two]\n{route}lag = 0\n'
        '[[sinks]]\nto = "changes.csv"\nemit = ["change"]\n'
        '[[sinks]]\nto = "two.jsonl"\nroutes = ["two"]\n'
    )
    for _ in range(2):  # the second finds nothing new
        assert not start("run", "--config", folder / "plant.toml", cwd="/").ended().output
    changes = csv.DictReader((folder / "changes.csv").read_text().splitlines())
    found = sorted((row["route"], row["state"]) for row in changes)
    assert found == [(name, state) for name in ("one", "two") for state in ("idle", "running")]
    found = [(r["type"], r["route"], r["index"]) for r in lines_of(folder / "two.jsonl")]
    assert found == [("smoothed", "two", n) for n in range(5)]
    assert "name one with --route" in start("forget", folder / "s", "a").ended(1).errors
    start("forget", folder / "s", "a", "--route", "one").ended()
    assert [
        line.split()[:3] for line in start("show", folder / "s").ended().output.splitlines()
    ] == [
        ["route", "sensor", "readings"],
        ["two", "a", "5"],
    ]


@pytest.mark.slow
def test_replace_works_on_a_running_service(start, mosquitto, pump, pump_file):
    state, other = pump_file.with_name("s"), pump_file.with_name("other.model")
    pump.replace(transitions=[[0.6, 0.4], [0.4, 0.6]], states=["low", "high"]).save(other)
    flags = mosquitto.start().url("in"), "--state", state, "--emit", "filtered"
    command = start("run", *flags, "--model", pump_file).ready()
    mosquitto.publish([("in", "4")])
    command.has_written(1)
    assert "in effect" in start("replace", state, other).ended().errors
    mosquitto.publish([("in", "4")])
    found = [(r["index"], r["state"]) for r in command.has_written(2).stop().records]
    assert found == [(0, "running"), (1, "high")]
    assert "streamhmm replace" in start("run", *flags, "--model", pump_file).ended(1).errors


@pytest.mark.parametrize("gaps", [[], [3000], [9000, 20_000, 10**6], [4000] * 3 + [30_000, 10**6]])
def test_fit_and_run_make_the_same_readings_of_a_file(tmp_path, capfd, gaps):
    rng, time, rows = random.Random(0), 1772622000, ["time,power"]
    for n in range(120):
        time += gaps[n // 20 - 1] if n % 20 == 0 < n <= 20 * len(gaps) else rng.randrange(1, 60)
        rows.append(f"{3 if n == 50 else time},{rng.gauss(500 * (1 + n // 7 % 2), 5)}")
    (data := tmp_path / "plug.csv").write_text("\n".join(rows))
    main(["fit", str(data), "--every", "10s", "--states", "2", "-o", str(tmp_path / "m")])
    main(["run", str(data), "--model", str(tmp_path / "m")])
    records = [json.loads(line) for line in capfd.readouterr().out.splitlines()]
    assert len(records) == load(tmp_path / "m").report.readings
    assert min(record["time"] for record in records) > "2026"


def recordings(data):
    """For each route, its flags for `fit`, and its messages."""
    _, *rows = csv.reader((data / "occupancy/datatest.txt").read_text().splitlines())
    names = ["time", "Temperature", "Humidity", "Light", "CO2", "HumidityRatio"]
    yield "office", [dict(zip(names, [row[1], *map(float, row[2:7])], strict=True)) for row in rows]
    for name, file in ("fridge", "fridge-a"), ("plugs", "fridge-b"):
        with gzip.open(data / f"plugs/{file}.csv.gz", "rt") as table:
            rows = list(csv.reader(table))[1:2666]
        yield name, [{"time": int(time), "power": float(watts or "nan")} for time, watts in rows]


@pytest.mark.slow
def test_a_plant_survives_kills_and_gives_each_route_its_own_records(
    start, mosquitto, data, tmp_path
):
    office, fridge = data / "occupancy/datatraining.txt", data / "plugs/fridge-a.csv.gz"
    start("fit", office, "--labels", "Occupancy", "-o", tmp_path / "office").ended()
    start("fit", fridge, "--states", 2, "-o", tmp_path / "fridge").ended()
    sent, text, expected = dict(recordings(data)), 'state = "s"\n[[sinks]]\nto = "out"\n', {}
    mosquitto.start("max_queued_messages 0")
    for name, messages in sent.items():
        model = {} if name == "plugs" else {"model": str(tmp_path / name)}
        fields = {"sources": [mosquitto.url(f"{name}/{{key}}")], **model}
        text += f"[routes.{name}]\n" + "".join(
            f"{k} = {json.dumps(v)}\n" for k, v in fields.items()
        )
        flags = [part for value in model.values() for part in ("--model", value)]
        alone = start("run", fields["sources"][0], "--no-state", *flags).ready()
        mosquitto.publish([(f"{name}/k", json.dumps(each)) for each in messages])
        for record in alone.has_written(len(messages) - 10).stop().records:
            expected[name, record["index"]] = record | {"route": name}
    (config := Path(tmp_path, "plant.toml")).write_text(text)

    command, rng = start("run", "--config", config).ready(), random.Random(0)
    mixed = [(f"{name}/k", json.dumps(sent[name][n])) for n in range(2665) for name in sent]
    for first in range(0, len(mixed), 1600):
        sending = threading.Thread(target=mosquitto.publish, args=[mixed[first : first + 1600]])
        sending.start()
        sending.join(rng.uniform(0, 0.3))
        command.stop(signal.SIGKILL, -signal.SIGKILL)
        command = start("run", "--config", config).ready()
        sending.join()
    wait_until(
        lambda: len({(r["route"], r["index"]) for r in lines_of(tmp_path / "out")}) >= len(expected)
    )
    command.stop()
    assert all(expected[r["route"], r["index"]] == r for r in lines_of(tmp_path / "out"))
