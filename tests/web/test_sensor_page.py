"""A sensor's page, in Chromium."""

import re
import signal

import numpy as np
import pytest
from playwright.sync_api import expect

from streamhmm import fit
from tests.web.pages import colour, lanes, line, paint, row, shown, until
from tests.web.services import FAULT, IDLE, RUNNING, START, Service, readings

pytestmark = pytest.mark.slow


def test_it_draws_what_the_model_computes(serve, page, pump):
    service, X = serve("--no-learn"), pump.sample(200, rng=1)[1]
    service.send(*readings("pump1", X[:, 0]))
    page.goto(f"{service.url}sensor?key=pump1&span=900")
    smoothed = pump.smooth(X, lag=3)
    smoothed[-3:] = np.nan
    np.testing.assert_allclose(line(page, "amps"), X[:, 0])
    np.testing.assert_allclose(line(page, "running", "probabilities"), pump.filter(X)[:, 1])
    np.testing.assert_allclose(line(page, "idle", "probabilities", "area"), smoothed[:, 0])
    assert line(page, "surprise nats").sum() == pytest.approx(-pump.log_likelihood(X))
    expect(page.locator("#learning")).to_have_text("Learning is off.")
    episodes = pump.episodes(X, lag=3, times=START + np.arange(200.0))
    lengths = [f"{s // 60} min " * (s > 60) + f"{s % 60} s" for s in map(int, episodes.seconds)]
    expect(page.locator("#episodes .number")).to_have_text(lengths[-2::-1])


@pytest.mark.parametrize("units", [["W"], None])
def test_it_lists_cycles_and_tells_the_time_left(serve, page, tmp_path, units):
    day = np.repeat([1, 2000, 150, 1], [100, 12, 88, 100])
    watts = np.tile(day, 3) + np.random.default_rng(0).normal(0, 0.3, 900)
    times = START + 60.0 * np.arange(900)
    model = fit(watts, 3, times=times, channels=["power"]).replace(units=units)
    model.save(tmp_path / "m")
    service = serve(model=tmp_path / "m", state=tmp_path / "state")
    sent = zip(times[:441].tolist(), watts.tolist(), strict=False)
    service.send(*({"key": "washer", "time": t, "power": x} for t, x in sent))
    page.goto(service.url)
    expect(row(page, "washer")).to_contain_text("about 1 h left")
    until(lambda: len([*lanes(page, "timeline").values()][-1]["braces"]) == 2)
    page.click("text=washer")
    expect(page.locator("#tiles")).to_contain_text("about 1 h left")
    expect(page.locator("#cycles tr")).to_contain_text(["Running", "1 h 40 minpower 620 Wh"])

    page.goto("about:blank")
    service.command.stop()
    restarted = serve(model=tmp_path / "m", state=tmp_path / "state")
    cycle = restarted.json("/api/sensor", key="washer")["cycle"]
    assert cycle == {"start": "2026-03-04T17:40:00Z", "remaining": None}


def test_zoom_by_mouse_buttons_and_touch_lasts_through_reload(serve, page):
    service = serve()
    service.send(*readings("a", (IDLE * 50 + RUNNING * 50) * 15))
    page.goto(f"{service.url}sensor?key=a&span=3000&until={START + 3000}")
    until(lambda: line(page, "amps").size > 1000)  # the first 2,000 come thinned
    box = page.locator("#readings canvas").nth(1).bounding_box()
    y, gutter = box["y"] + 40, 46

    def x(share):
        return box["x"] + gutter + share * (box["width"] - gutter)

    def comes_to(since, to):
        wanted = pytest.approx([START + since, START + to], abs=6)
        until(lambda: shown(page) == wanted and f"until={shown(page)[1]:.15g}" in page.url)

    page.mouse.move(x(0.1), y)
    page.mouse.down()
    page.mouse.move(x(0.3), y, steps=3)
    page.mouse.up()
    comes_to(300, 900)
    page.reload()
    comes_to(300, 900)
    page.click("#readings [title=Later]")
    comes_to(600, 1200)

    touch = page.context.new_cdp_session(page)
    for step, apart in ("Start", 0.1), ("Move", 0.15), ("Move", 0.2), ("End", None):
        points = [{"x": x(0.5 + side * apart), "y": y} for side in (-1, 1) if apart]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{step}", "touchPoints": points})
    comes_to(750, 1050)
    page.click("#readings >> text=Reset")
    expect(page.locator("#span")).to_have_value("")
    page.go_back()
    comes_to(750, 1050)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_changes_neither_an_alarms_page_nor_a_silent_sensors(
    serve, page, problems, tmp_path, ending
):
    first, work = serve(state=tmp_path / "state"), IDLE * 30 + RUNNING * 20
    first.send(
        *readings("hot", work + FAULT, step=60), *readings("dead", work + [None] * 25, step=60)
    )

    def look(key):
        page.goto(f"{first.url}sensor?key={key}")
        expect(page.locator("#episodes")).to_contain_text("idle")
        shares = page.locator("#shares .number").all_inner_texts()
        words = re.sub("Silent for .*", "Silent", page.inner_text("#condition"))
        values, painted = line(page, "amps"), [paint(page, share) for share in (0.2, 0.9)]
        return words, page.text_content("#why"), shares, painted, np.nanmax(values)

    before = [look("hot"), look("dead")]
    assert before[1][2][1::2] == ["60%", "40%"]  # readings with no value are in no state
    assert [each[0] for each in before] == ["▲ Alarm: amps", "Silent"]
    first.command.stop(ending, 0 if ending == signal.SIGTERM else -ending)
    second = serve(http=first.port, state=tmp_path / "state")
    assert [look("hot"), look("dead")] == before
    second.command.stop()
    serve(http=first.port)
    expect(page.locator("#notice")).to_have_text("No sensor has this key.")
    assert "running" not in page.inner_text("main")
    problems[:] = [text for text in problems if "Failed to load" not in text]


def test_charts_stay_readable_after_an_outage_or_a_wrong_time(serve, page):
    service, amps = serve(), RUNNING * 10
    service.send(*readings("short", amps), *readings("short", amps, 60))
    service.send(*readings("day", amps), *readings("day", amps, 86_400))
    for key, odd in ("reset", [3 - START]), ("late", [-3600]):
        wrong = [{"key": key, "time": START + t, "amps": 4} for t in odd]
        service.send(*readings(key, amps), *wrong, *readings(key, amps, 21))
    service.send(*readings("back", amps), *readings("back", amps * 2, -5000))
    spans = {"reset": (0, 40), "late": (0, 40), "back": (-5000, -4961), "day": (86_400, 86_419)}
    for key, (since, to) in spans.items():
        page.goto(f"{service.url}sensor?key={key}")
        assert shown(page) == [START + since, START + to]
    expect(page.locator("#outage")).to_contain_text("No data for 23 h 59 min before this.")
    page.click("#outage a")
    until(lambda: shown(page) == [START, START + 20])

    page.goto(f"{service.url}sensor?key=short")
    np.testing.assert_array_equal(line(page, "amps"), [*amps, np.nan, *amps])
    assert [paint(page, 0.1), paint(page, 0.5)] == [colour(page, "state-1"), None]


def test_a_change_shows_in_the_chart_and_the_totals_before_it_is_smoothed(serve, page, tmp_path):
    service = serve(state=tmp_path / "state")
    service.send(*readings("pump", IDLE * 10 + [5] * 3, step=60))
    until(lambda: service.json("/api/totals"))
    for restarted in False, True:
        if restarted:
            page.goto("about:blank")
            service.command.stop()
            service = serve(state=tmp_path / "state")
        page.goto(f"{service.url}sensor?key=pump")
        expect(page.locator("#shares td:nth-child(3)")).to_contain_text(["20 min", "2 min1 start"])
        assert [paint(page, x) for x in (0.88, 0.95)] == [colour(page, f"state-{n}") for n in "01"]


def test_a_late_last_reading_leaves_the_charts_where_they_were(serve, page, tmp_path):
    service = serve(state=tmp_path / "state")
    service.send(*readings("late", IDLE * 10 + RUNNING * 10, step=60))
    service.send({"key": "late", "time": START - 5 * 86_400, "amps": 5})
    for restarted in False, True:
        if restarted:
            page.goto("about:blank")
            service.command.stop()
            service = serve(state=tmp_path / "state")
        for path, chart in ("sensor?key=late", "readings"), ("?span=2400", "timeline"):
            page.goto(service.url + path)
            assert shown(page, chart) == pytest.approx([START, START + 39 * 60], abs=180)
            assert paint(page, 0.7, chart) == colour(page, "state-1")


@pytest.mark.parametrize("flags", [(), ("--every", "60s")])
def test_a_sensor_that_never_gave_a_value_has_no_state(serve, page, tmp_path, flags):
    service = serve(*flags, state=tmp_path / "state")
    blanks = ["unavailable"] * 25
    service.tell(*readings("never", blanks, step=60), *readings("once", [1, *blanks], step=60))
    until(lambda: service.json("/api/status")["stale"] == 2)
    for restarted in False, True:
        if restarted:
            page.goto("about:blank")
            service.command.stop()
            service = serve(*flags, state=tmp_path / "state")
        found = [(each["state"], each["valued"]) for each in service.json("/api/sensors")]
        assert found == [(None, None), ("idle", "2026-03-04T11:00:00Z")]
        page.goto(service.url)
        expect(page.locator("#urgent .why").first).to_have_text("Its reports have no value.")
        page.click("#urgent >> text=never")
        expect(page.locator("#tiles")).to_contain_text("Last report")
        assert "idle" not in page.inner_text("#tiles")


def test_a_recording_with_no_times_is_drawn_by_reading(start, pump_file, page):
    command = start("run", "-", "--model", pump_file, "--no-state", "--http", 0, stdin=-1).ready()
    command.process.stdin.write(b"amps\n" + b"0.9\n1.1\n" * 10 + b"5.1\n4.9\n" * 10)
    command.process.stdin.flush()
    page.goto(Service(command).url)
    page.click("#timeline a")
    until(lambda: len(line(page, "amps")) == 40)
    assert [paint(page, 0.2), paint(page, 0.8)] == [colour(page, f"state-{n}") for n in (0, 1)]


def test_with_no_model_it_shows_the_warm_up_then_levels_and_colours_that_stay(serve, page):
    noise = np.random.default_rng(0).normal(0, 0.3, 4000)
    levels = np.r_[np.tile(np.repeat([10, 50], 60), 10), np.tile(np.repeat([30, 10, 50], 200), 4)]
    service, X = serve(model=None), (levels + noise[: len(levels)]).tolist()
    service.send(*readings("pump", X[:188], step=60))
    page.goto(service.url)
    expect(row(page, "pump")).to_contain_text("warming up, 188 of 256")
    page.click("#timeline a")
    expect(page.locator("#tiles")).to_contain_text(re.compile("188 of 256.*14:07:00"))
    np.testing.assert_array_equal(line(page, "amps"), X[:188])

    def legend(count):
        keys = page.locator("#legend .state")
        expect(keys).to_have_count(count)
        script = "all => all.map(one => [one.textContent, one.firstChild.style.background])"
        pairs = keys.evaluate_all(script)
        return {round(float(re.search(r"≈ ([\d.]+)", name)[1])): paint for name, paint in pairs}

    service.send(*readings("pump", X[188:1200], 188, 60))
    before = legend(2)
    expect(page.locator("#shares tr")).to_contain_text([re.compile("amps (10|9.9).* ± 0.")])
    service.send(*readings("pump", X[1200:], 1200, 60))
    after = legend(3)
    assert list(after) == [10, 30, 50]
    assert before.items() < after.items()
    assert after[30] not in before.values()


def test_a_held_value_shows_the_devices_own_last_report(serve, page):
    service = serve("--every", "0.2s")
    service.tell({"key": "plug", "time": START, "amps": 1})
    until(lambda: any(each["readings"] > 10 for each in service.json("/api/sensors")))
    sensor = service.json("/api/sensor", key="plug")
    assert sensor["reported"] == "2026-03-04T11:00:00Z"
    assert sensor["time"] > "2026-03-04T11:00:02"
    page.goto(service.url + "sensor?key=plug")
    expect(page.locator("#tiles")).to_contain_text(re.compile("Last report[^:]*11:00:00"))
