"""Episodes and cycles through the command: files, a kill, and plugs on a real broker."""

import csv
import json
import signal

import pandas as pd
import pytest

from benchmarks import appliances
from benchmarks import cycles as bench
from tests.brokers import wait_until
from tests.model.durations.test_cycles import NIGHT, WASH, plug, recording
from tests.subscribers import subscribed


def messages(key, rows):
    reports = rows.to_dict("records")
    return [(f"plugs/{key}", json.dumps(report)) for report in reports]


def finished(command):
    return [each for each in command.records if each.get("running") is False]


@pytest.fixture
def model(tmp_path):
    plug(channels=["power"]).save(tmp_path / "plug.model")
    return tmp_path / "plug.model"


def test_named_rest_and_wait_reach_a_csv(start, tmp_path, model):
    power, time = recording(NIGHT, WASH, NIGHT)
    pd.DataFrame({"time": time, "power": power}).to_csv(tmp_path / "in.csv", index=False)
    flags = "--emit", "cycle,episode", "--rest", "idle,motor", "--wait", "1m"
    start(
        "run", tmp_path / "in.csv", "--model", model, *flags, "--to", tmp_path / "out.csv"
    ).ended()
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    [finish] = [row for row in rows if row["running"] == "false"]
    assert (finish["time"], float(finish["seconds"])) == ("2026-01-05T05:11:00Z", 600)
    episodes = [(row["state"], float(row["seconds"])) for row in rows if row["type"] == "episode"]
    assert episodes == [("idle", 18_000), ("heat", 600), ("motor", 3000), ("idle", 18_000)]


@pytest.mark.slow
def test_a_kill_in_mid_job_leaves_it_one_job(start, mosquitto, tmp_path, model):
    times, watts, jobs = appliances.simulate(appliances.dishwasher, 1, 5, standby=0)
    rows = bench.on_change(pd.DataFrame({"time": times, "power": watts}))
    first, last = jobs[0]
    out, source = tmp_path / "out.jsonl", mosquitto.start().url("plugs/{key}")
    flags = "--every", "10s", "--emit", "cycle,stale", "--state", tmp_path / "state", "--to", out
    flags += "--to", mosquitto.url("out"), "--home-assistant-state", "smoothed"
    with subscribed(mosquitto, "homeassistant/streamhmm/+/event") as events:
        command = start("run", source, "--model", model, *flags).ready()
        mosquitto.publish(messages("dishes", rows.loc[: (first + last) // 2]))
        wait_until(lambda: out.exists() and out.read_text())
        command.stop(signal.SIGKILL, -9)
        command = start("run", source, "--model", model, *flags).ready()
        mosquitto.publish(messages("dishes", rows.loc[(first + last) // 2 + 1 : last]))
        mosquitto.publish([("plugs/dishes", json.dumps({"time": times[last] + 1500, "power": 1}))])
        wait_until(lambda: events)
        command.stop()
    lines = dict.fromkeys(out.read_text().splitlines())  # the last batch may be written again
    started, ended = map(json.loads, lines)
    assert (started["running"], ended["start"]) == (True, started["start"])
    energy = watts[first:last].sum() / 360
    assert ended["integrals"]["power"] == pytest.approx(energy, rel=0.01)
    assert [json.loads(text)["energy"] for _, text in events] == [pytest.approx(energy, rel=0.01)]


@pytest.mark.slow
@pytest.mark.parametrize(("fitted", "missed", "false"), [(True, 0, 2), (False, 1, 4)])
def test_real_plugs_that_report_on_change(start, mosquitto, tmp_path, data, fitted, missed, false):
    mosquitto.start("max_queued_messages 100000")
    judged, falsely = [], 0
    for name in bench.APPLIANCES:
        whole = pd.read_csv(data / f"plugs/{name}.csv.gz")
        rows, jobs = bench.on_change(whole), bench.reference(whole)
        since, flags = whole.time[0] + bench.TRAINING, ["--every", "10s"]
        if fitted:
            bench.on_change(whole[whole.time < since]).to_csv(tmp_path / "days.csv", index=False)
            start("fit", tmp_path / "days.csv", *flags, "-o", tmp_path / name).ended()
            rows, flags = bench.on_change(whole[whole.time >= since]), ["--model", tmp_path / name]
        source = mosquitto.url("plugs/{key}")
        command = start("run", source, *flags, "--emit", "cycle,stale", "--no-state").ready()
        mosquitto.publish(messages(name, rows))
        last = jobs.end.iloc[-1] - bench.TOLERANCE
        command.wait_for(lambda: (bench.finishes(finished(command)).end >= last).any()).stop()  # noqa: B023
        assert {each["type"] for each in command.records} == {"cycle"}
        found, count = bench.judge(jobs, bench.finishes(finished(command)), since)
        judged, falsely = [*judged, found], falsely + count
    found = pd.concat(judged)
    assert len(found) == 39
    assert found.delay.isna().sum() <= missed
    assert falsely <= false
    assert found.delay.median() <= 5
    assert found.error.median() <= 0.03
