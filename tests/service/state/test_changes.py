"""What a service keeps when it starts with other routes, or is told to change."""

import stat
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from streamhmm import Gaussian, OnlineEM, Route
from streamhmm.formats.events import RESTART, Command, End, Listening, Replacement, Tick
from streamhmm.service.rejections import Rejections
from streamhmm.service.state import outside
from streamhmm.service.state.database import writing
from streamhmm.service.state.durable import DurablePipeline
from streamhmm.transports.outbox import Outbox
from streamhmm.transports.sink import Sink
from tests.events import NOW, Kept, message

SOURCE = "mqtt://user:secret@localhost/pumps/{key}"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "plant.state"


@pytest.fixture
def pumps(pump):
    return Route(SOURCE, pump, lag=4, learn=OnlineEM(every=16))


def readings(numbers, route="pumps", key="a"):
    return [
        message(1.6 + 3.2 * (n // 20 % 2) + n % 3 / 5, key, NOW + n, route=route) for n in numbers
    ]


def run(path, routes, *batches, killed=False):
    with closing(DurablePipeline(path, routes, [kept := Kept()])) as pipeline:
        for batch in batches:
            pipeline.process(batch)
        if not killed:
            pipeline.finish()
    return kept, pipeline


def learned(pipeline, route="pumps"):
    return pipeline.routes[route].fleet_of("a").model_of("a").emission.means.tolist()


CHANGES = {
    "a longer lag": lambda route: {"pumps": replace(route, lag=9)},
    "no lag": lambda route: {"pumps": replace(route, lag=0)},
    "new names": lambda route: {
        "pumps": replace(route, model=route.model.replace(states=["off", "on"]))
    },
    "no learning": lambda route: {"pumps": replace(route, learn=None)},
    "another route": lambda route: {"new": Route("tcp://:1", route.model), "pumps": route},
    "a new name": lambda route: {"renamed": route},
    "flags": lambda route: {"": route},
}


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_sensors_keep_what_they_have_learned_and_lose_no_record(path, pumps, change, killed):
    first, before = run(path, {"pumps": pumps}, readings(range(200)), [], killed=killed)
    *_, name = routes = CHANGES[change](pumps)
    second, after = run(path, routes)
    assert learned(after, name) == learned(before) != pumps.model.emission.means.tolist()
    third, _ = run(path, routes, readings(range(200, 230), name), [End()])
    smoothed = [record for each in (first, second, third) for record in each.of("smoothed")]
    assert [record.index for record in smoothed] == list(range(230))
    assert list(smoothed[-1].probabilities) == list(routes[name].model.states)
    assert smoothed[-1].route == (name or None)
    assert b"secret" not in path.read_bytes()


def test_a_route_that_is_taken_out_keeps_its_sensors_until_they_are_forgotten(path, pumps):
    others = {"others": Route("tcp://:1", pumps.model)}
    _, before = run(path, {"pumps": pumps} | others, readings(range(100)))
    kept, _ = run(path, others, [Listening(RESTART, True, NOW + 100), Tick(NOW + 1e6)])
    assert not kept.records
    assert learned(run(path, {"pumps": pumps} | others)[1]) == learned(before)
    run(path, others)
    outside.request(path, Command("forget", None, route="pumps"))
    run(path, others)
    assert not run(path, {"pumps": pumps})[1].routes["pumps"].tracker.keys()


@pytest.mark.parametrize("running", [True, False])
def test_a_model_is_replaced_with_keys_and_indexes_kept(path, pumps, running):
    wider = pumps.model.replace(emission=Gaussian([0, 5], [2, 2]), states=["low", "high"])
    with closing(DurablePipeline(path, {"pumps": pumps}, [kept := Kept()])) as pipeline:
        pipeline.process(readings(range(50)))
        if running:
            pipeline.control(Replacement(wider.to_bytes()))
        pipeline.process([])
    if not running:
        with pytest.raises(ValueError, match=r"streamhmm replace \S+ MODEL --route pumps"):
            run(path, {"pumps": replace(pumps, model=wider)})
        assert not outside.request(path, Replacement(wider.to_bytes()))
    later, _ = run(path, {"pumps": replace(pumps, model=wider)}, readings(range(50, 60)), [End()])
    smoothed = kept.of("smoothed") + later.of("smoothed")
    assert [(record.key, record.index) for record in smoothed] == [("a", n) for n in range(60)]
    x = [float(each.payloads[0]) for each in readings(range(50, 60))]
    found = [list(record.probabilities.values()) for record in later.of("filtered")]
    np.testing.assert_allclose(found, wider.filter(x), atol=1e-9)


def test_a_forgotten_sensor_frees_its_place_and_starts_anew(path, pumps):
    routes = {"pumps": replace(pumps, max_sensors=1, forget_after="1h")}
    batches = [
        [Listening(RESTART, True, NOW), *readings(range(10)), *readings([10], key="b")],
        [Command("forget", "a", route="pumps"), *readings([11], key="b")],
        [Tick(NOW + 4000), *readings([4000])],
    ]
    kept, pipeline = run(path, routes, *batches)
    firsts = [(record.key, record.index) for record in kept.of("filtered")[10:]]
    assert (firsts, pipeline.rejections.count) == ([("b", 0), ("a", 0)], 1)
    assert len(kept.of("smoothed")) == 11  # the last ones of each too
    assert run(path, routes)[1].routes["pumps"].tracker.keys() == ["a"]


class Remote(Sink):
    types = frozenset(["filtered"])

    def __init__(self, capacity=1 << 20):
        self.outbox = Outbox("remote", capacity)

    def write(self, records):
        self.outbox.put((record.key, b"%d" % record.index) for record in records)

    def deliver(self, most):
        first, parcels = self.outbox.peek(0, most)
        self.outbox.delivered(first + len(parcels))
        return [int(body) for _, body in parcels]


def test_an_outbox_outlasts_kills_and_holds_up_no_other_sink(path, pumps):
    delivered = []
    for start in range(0, 60, 20):
        remote, kept = Remote(), Kept()
        with closing(DurablePipeline(path, {"pumps": pumps}, [remote, kept])) as pipeline:
            for n in range(start, start + 20, 5):
                pipeline.process(readings(range(n, n + 5)))
            delivered += remote.deliver(7)
            pipeline.attend()
        assert len(kept.of("filtered")) == 20
    with closing(DurablePipeline(path, {"pumps": pumps}, [remote := Remote()])):
        assert delivered + remote.deliver(100) == list(range(60))


def test_a_full_outbox_holds_the_readings_back_until_there_is_room(path, pumps):
    with closing(DurablePipeline(path, {"pumps": pumps}, [remote := Remote(1000)])) as pipeline:
        (work := threading.Thread(target=pipeline.process, args=[readings(range(20))])).start()
        remote.outbox.peek(0, 1, timeout=60)
        work.join(0.3)
        assert work.is_alive()
        assert remote.deliver(100) == list(range(20))
        work.join()


def test_a_service_starts_though_its_last_batch_overfills_an_outbox(path, pumps):
    run(path, {"pumps": pumps}, readings(range(20)), killed=True)
    remote = Remote(1000)
    (watch := threading.Timer(30, remote.outbox.fail, [TimeoutError("it did not start")])).start()
    DurablePipeline(path, {"pumps": pumps}, [remote]).close()
    watch.cancel()
    assert remote.deliver(100) == list(range(20))


@pytest.mark.parametrize(("before", "after"), [(None, 0o600), (0o644, 0o600), (0o660, 0o660)])
def test_the_state_and_the_dead_letters_are_not_for_everyone(path, pumps, before, after):
    dead = path.with_name("dead")
    for file in (path, dead) if before else ():
        file.touch()
        file.chmod(before)
    with closing(DurablePipeline(path, {"pumps": pumps}, [], Rejections(dead))) as pipeline:
        pipeline.process([message(b"{", route="pumps")])
        files = [file for file in path.parent.iterdir() if not file.name.endswith("-lock")]
        assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [after] * 4


def test_renamed_routes_on_one_topic_are_told_apart_by_their_keys(path, pumps):
    a, b = (replace(pumps, keys=key) for key in "ab")
    run(path, {"one": a, "two": b}, readings(range(5), "one") + readings(range(5), "two", "b"))
    routes = run(path, {"bees": b, "ants": a})[1].routes
    assert {name: each.tracker.keys() for name, each in routes.items()} == {
        "bees": ["b"],
        "ants": ["a"],
    }


def test_sensors_are_not_handed_to_one_of_two_routes_that_both_fit(path, pumps):
    run(path, {"": pumps}, readings(range(5), ""))
    both = {"slow": pumps, "quick": replace(pumps, lag=0)}
    with pytest.raises(ValueError, match="could be those of slow or quick"):
        run(path, both)
    run(path, {"quick": pumps})
    assert [each.tracker.keys() for each in run(path, both)[1].routes.values()] == [[], ["a"]]


def test_a_waiting_commands_records_reach_the_sinks_of_a_renamed_route(path, pumps):
    run(path, {"": pumps}, readings(range(10), ""))
    outside.request(path, Command("forget", "a"))
    DurablePipeline(path, {"pumps": pumps}, [kept := Kept(routes={"pumps"})]).close()
    assert [record.index for record in kept.of("smoothed")] == [6, 7, 8, 9]


def test_a_model_that_was_left_for_a_service_that_died_counts_if_it_fits(path, pumps, monkeypatch):
    monkeypatch.setattr(outside, "_ANSWER_SECONDS", 0)
    pumps = replace(pumps, channels=["amps"])
    other = pumps.model.replace(emission=Gaussian([0, 5], [2, 2]))
    unfit = other.replace(emission=Gaussian([[0, 0], [5, 5]], 1.0), channels=["amps", "heat"])
    with closing(DurablePipeline(path, {"pumps": pumps}, [])):
        assert not outside.request(path, Replacement(other.to_bytes()))
        assert not outside.request(path, Replacement(unfit.to_bytes(), route="pumps"))
    assert run(path, {"pumps": replace(pumps, model=other)})[1].routes["pumps"].route.model == other


def test_replace_needs_no_name_where_only_one_route_is_in_use(path, pumps):
    run(path, {"old": Route("tcp://:1", pumps.model), "": pumps}, readings(range(5), "old"))
    run(path, {"": pumps})
    other = pumps.model.replace(emission=Gaussian([0, 5], [2, 2]))
    outside.request(path, Replacement(other.to_bytes()))
    pipeline = run(path, {"": replace(pumps, model=other)})[1]
    assert pipeline.dormant["old"].route.model == pumps.model


def test_what_an_earlier_run_has_logged_is_not_logged_again(path, caplog):
    caplog.set_level("INFO")
    routes = {"pumps": Route(SOURCE, states=2, forget_after="1h")}
    start = [Listening(RESTART, True, NOW), *readings(range(30))]
    run(path, routes, start, [End()], [Tick(NOW + 4000)], [], killed=True)
    assert "from reading 0" in caplog.text
    caplog.clear()
    outside.inspect(path).close()
    assert not caplog.text
    run(path, routes)
    assert "from reading 0" not in caplog.text


def test_a_commit_is_synced_in_full(tmp_path):
    with closing(writing(tmp_path / "state")) as database:
        names = "synchronous", "fullfsync", "checkpoint_fullfsync"
        assert [database.execute(f"PRAGMA {name}").fetchone()[0] for name in names] == [2, 1, 1]
