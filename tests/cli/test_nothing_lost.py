"""Real kills, a real broker and a disk that really refuses."""

import json
import random
import re
import resource
import signal
import threading
import time
from itertools import cycle

import numpy as np
import pytest

from streamhmm import OnlineEM, Stream

TOPIC = "plant/{key}/data"


@pytest.fixture
def run(start, pump_file):
    return lambda *arguments, **options: start("run", *arguments, "--model", pump_file, **options)


def publish(broker, values, key="pump1", **options):
    broker.publish([(f"plant/{key}/data", str(value)) for value in values], **options)


def indexes(command):
    return [record["index"] for record in command.records]


def state_of(command):
    return re.search(r"state: (\S+)", command.ready().errors)[1]


@pytest.mark.slow
def test_twenty_kills_under_load_give_the_records_of_an_unbroken_run(run, mosquitto, pump):
    url = mosquitto.start("max_queued_messages 0").url(TOPIC)
    # Whole numbers with no times, so that most messages are equal to one just before.
    values = cycle((pump.sample(9973, rng=0)[1].ravel() + 0.4).round().tolist())
    sent, enough, rng = {f"pump{n}": [] for n in range(5)}, threading.Event(), random.Random(0)

    def load():
        while not enough.wait(0.02):
            messages = [(key, next(values)) for key in [*sent] * 20]
            mosquitto.publish([(f"plant/{key}/data", str(x)) for key, x in messages])
            for key, x in messages:
                sent[key].append(x)

    commands = [run(url).ready()]
    (loader := threading.Thread(target=load)).start()
    try:
        for kill in range(20):
            if kill % 5 < 4:  # the others fall while it starts and recovers
                commands[-1].wait_for(lambda: "state: " in commands[-1].errors).has_written(200)
            time.sleep(rng.uniform(0, 0.6 if kill % 5 < 4 else 1.5))
            commands[-1].stop(signal.SIGKILL, -signal.SIGKILL)
            commands.append(run(url))
    finally:
        enough.set()
        loader.join()
    publish(mosquitto, [1] * 11, "last")
    commands[-1].wait_for(lambda: '"last"' in commands[-1].output).stop()

    found = {key: {} for key in [*sent, "last"]}
    for record in (record for command in commands for record in command.records):
        assert found[record["key"]].setdefault(record["index"], record) == record
    for key, x in sent.items():
        assert list(found[key]) == list(range(len(x) - 10))
        expected = Stream(pump, lag=10, learn=OnlineEM()).update_many(x).smoothed[10:]
        probabilities = [list(record["probabilities"].values()) for record in found[key].values()]
        np.testing.assert_allclose(probabilities, expected, atol=1e-9)


def test_a_restart_goes_on_with_what_was_published_meanwhile(run, mosquitto, state_folder):
    url = (broker := mosquitto.start()).url(TOPIC)
    publish(broker, [4], retain=True)
    first = run(url, "--lag", 2)
    assert state_of(first).startswith(str(state_folder))
    publish(broker, [1] * 4)
    assert indexes(first.has_written(3).stop()) == [0, 1, 2]
    publish(broker, [1] * 3)
    assert indexes(run(url, "--lag", 2).has_written(3).stop()) == [3, 4, 5]


@pytest.mark.slow
def test_files_keep_no_state_unless_asked(run, tmp_path, state_folder):
    days = [tmp_path / f"day{day}.csv" for day in (1, 2)]
    for day in days:
        day.write_text("key,amps\na,1.2\na,3.9\n")
    assert indexes(run(days[0]).ended()) == [0, 1]
    assert not state_folder.exists()
    assert [indexes(run(day, "--state", tmp_path / "s").ended()) for day in days] == [
        [0, 1],
        [2, 3],
    ]


def test_a_second_process_is_refused_and_the_first_goes_on(run, mosquitto):
    first = run(url := mosquitto.start().url(TOPIC), "--lag", 0).ready()
    assert "in use by another process" in run(url, "--lag", 0).ended(1).errors
    publish(mosquitto, [1])
    assert indexes(first.has_written(1).stop()) == [0]


def test_the_password_is_in_no_log_and_not_in_the_state(run, mosquitto, state_folder):
    command = run(mosquitto.start().url(TOPIC, "me:sesame@")).ready().stop()
    assert "sesame" not in command.errors
    assert not any(b"sesame" in file.read_bytes() for file in state_folder.iterdir())


@pytest.mark.skipif(
    not hasattr(resource, "prlimit"), reason="only Linux can limit a running process"
)
@pytest.mark.parametrize("killed", [False, True])
def test_a_full_disk_stops_the_acknowledgements_and_says_so(run, mosquitto, killed):
    command = run(url := mosquitto.start().url(TOPIC), "--lag", 0).ready()
    resource.prlimit(command.process.pid, resource.RLIMIT_FSIZE, (200_000, -1))
    publish(mosquitto, [json.dumps({"amps": 1, "note": "x" * 5000})] * 100)
    command.wait_for(lambda: "is the disk full?" in command.errors)
    if killed:
        assert "not full" in command.stop(code=1).errors
        assert len(before := indexes(command)) < 100
        command = run(url, "--lag", 0)
    else:
        resource.prlimit(command.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
        before = []
    publish(mosquitto, [1], "last")
    command.wait_for(lambda: '"last"' in command.output).stop()
    assert sorted({*before, *indexes(command)[:-1]}) == list(range(100))


@pytest.mark.slow
def test_commands_reach_a_running_service_and_outlast_a_kill(run, start, mosquitto, pump):
    url, x = mosquitto.start().url(TOPIC), pump.sample(1800, rng=0)[1].ravel() + 0.5
    stream, expected, found = Stream(pump, learn=OnlineEM()), [], {}
    for action, part in zip(["freeze", "resume", "reset"], np.split(x, 3), strict=True):
        service = run(url, "--lag", 0)
        state = state_of(service)
        publish(mosquitto, part)
        expected += stream.update_many(part).filtered[:, 1].tolist()
        last = len(expected) - 1
        service.wait_for(lambda service=service, last=last: last in indexes(service))
        assert "is in effect" in start(action, state, "pump1").ended().errors
        getattr(stream, action)()
        if action == "resume":
            assert "no sensor has the key 'x'" in start(action, state, "x").ended(1).errors
            shown = start("show", state).ended().output
            assert re.search(r"pump1 +1200 .* on +\+0\.\d+ sd: amps \+0\.\d+ when", shown)
        service.stop(signal.SIGKILL, -signal.SIGKILL)
        found |= {r["index"]: r["probabilities"]["running"] for r in service.records}
    np.testing.assert_allclose(list(found.values()), expected, atol=1e-9)
    assert start("show", state, "--key", "pump1").ended().output.strip() == pump.describe().strip()


@pytest.mark.slow
def test_a_command_for_a_stopped_service_waits_for_its_start(run, start, tmp_path, pump):
    state, rng = tmp_path / "plant.state", np.random.default_rng(0)
    for name, x in [
        ("a", [*pump.sample(100, rng=0)[1].ravel(), *rng.normal(30, 1, 100)]),
        ("b", rng.normal(30, 1, 100)),
    ]:
        (tmp_path / f"{name}.csv").write_text("key,amps\n" + "".join(f"p,{each}\n" for each in x))
    assert run(tmp_path / "a.csv", "--state", state).ended().records[-1]["alarm"]
    assert "no sensor has the key" in start("accept", state, "q").ended(1).errors
    assert "No such file" in start("accept", tmp_path / "absent", "p").ended(1).errors
    assert "next runs" in start("accept", state, "p").ended().errors
    after = run(tmp_path / "b.csv", "--state", state).ended().records
    assert [record["alarm"] for record in after] == [False] * 100


@pytest.mark.slow
def test_a_retained_change_at_qos_0_while_the_service_was_away_counts_once(run, mosquitto):
    url, states = mosquitto.start().url(TOPIC), []
    for change in ([9], [-9], []):
        if change:
            publish(mosquitto, change, qos=0, retain=True)
        command = run(url, "--lag", 0).ready().has_written(len(change)).stop()
        states += [record["state"] for record in command.records]
    assert states == ["running", "idle"]


def test_a_second_process_leaves_the_firsts_output_alone(run, tmp_path):
    arguments = ["tcp://:0", "--to", output := tmp_path / "out.jsonl"]
    run(*arguments).ready()
    output.write_text(being_written := '{"type":"smoothed","key":"pu')
    assert "in use by another process" in run(*arguments).ended(1).errors
    assert output.read_text() == being_written


def test_growing_files_of_one_name_in_two_folders_have_a_state_each(run, tmp_path):
    for name in ("north", "south"):
        (folder := tmp_path / name).mkdir()
        (folder / "log.csv").write_text("amps\n1\n")
        assert indexes(run("tail://log.csv", "--lag", 0, cwd=folder).has_written(1).stop()) == [0]
