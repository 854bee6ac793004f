"""The report in a browser. Each test also fails on a console error or an outside request."""

import numpy as np
import pytest
from playwright.sync_api import expect

from streamhmm import (
    HMM,
    Autoregressive,
    Bernoulli,
    Categorical,
    Gaussian,
    GaussianMixture,
    LogLikelihoods,
    Poisson,
    Product,
    Stream,
    StudentT,
    fit,
)
from tests.web.report.conftest import START, lanes, rows, shown

MOVES = [[0.95, 0.05], [0.1, 0.9]]
PUMP = HMM(
    [0.5, 0.5],
    MOVES,
    Gaussian([0, 20], [1, 1]),
    states=["idle", "on"],
    channels=["amps"],
    interval=1,
)
EVERY_FAMILY = Product(
    [
        Gaussian([[0, 0], [9, 9]], covariances=[[[1, 0.5], [0.5, 1]]] * 2),
        StudentT([1e9, 1e9 + 5], 1, dof=1),
        GaussianMixture([[0.5, 0.5]] * 2, [[0, 4], [8, 12]], [[1, 1]] * 2),
        Autoregressive([0, 3], [1, 1], [0.8, 0.5]),
        Poisson([0, 40]),
        Bernoulli([0.1, 0.9]),
        Categorical([[0.8, 0.2, 0], [0.1, 0.2, 0.7]], ["eco", "boost", "max"]),
        Categorical(np.full((2, 30), 1 / 30)),
    ]
)


def two_pumps():
    """Pump "a" runs a fifth of the time. "b" runs half of it, and gets hot at 00:05:00."""
    model = PUMP.replace(
        transitions=[[0.99, 0.01], [0.01, 0.99]],
        emission=Gaussian([[0, 50], [20, 50]], np.ones((2, 2))),
        channels=["amps", "heat"],
    )
    amps, heat = np.random.default_rng(0).normal([0, 50], 1, (1200, 2)).T
    amps += np.repeat([0, 20, 0, 20], [480, 120, 300, 300])
    heat[900:960] += 40
    columns = {"time": [*range(600)] * 2, "key": ["a"] * 600 + ["b"] * 600}
    return model, columns | {"amps": amps, "heat": heat}


def test_it_opens_with_when_a_washer_ran_and_for_how_long(report, page):
    day = np.repeat([1, 2000, 150, 1], [600, 20, 177, 643])
    watts = np.tile(day, 3) + np.random.default_rng(0).uniform(-0.2, 0.2, 3 * 1440)
    time = 60 * np.arange(len(watts))
    model = fit(watts, 3, times=time, channels=["power"])
    model = model.replace(states=["off", "wash", "heat"], units=["W"])
    report(model, {"time": time, "power": watts}).open_in(page)
    headings = page.locator("h2").all_text_contents()
    assert headings[:5] == ["The model fits well", "States", "Cycles", "Alarms", "Readings"]
    assert rows(page, "states")[1] == ["wash", "8 h 51 min 12.3%", "150", "3 each 2 h 57 min"]
    energy = f"{(2000 * 20 + 150 * 177) / 60:,.0f}"
    assert rows(page, "cycles") == [
        [f"2026-03-0{day} 10:00:00", "13:17:00", "3 h 17 min", energy] for day in (4, 5, 6)
    ]
    assert "power, in Wh" in page.inner_text("#cycles")
    assert rows(page, "episodes")[2] == ["wash", "2026-03-04 10:20:00", "13:17:00", "2 h 57 min"]
    page.click("#cycles a")
    assert START + 8 * 3600 < shown(page)[0] < shown(page)[1] < START + 15 * 3600


def test_the_tables_count_states_moves_and_labels(report, page):
    states = np.repeat([0, 1, 0, 1], [10, 4, 20, 6])
    labels = np.array(["Idle", "ON"], object)[states]
    labels[[0, 1]], labels[2] = "ON", None
    columns = {"time": np.arange(40), "amps": 20 * states + np.arange(40) % 3 - 1, "truth": labels}
    report(PUMP, columns, "--labels", "truth").open_in(page)
    assert rows(page, "states") == [
        ["idle", "30 s 75.0%", "0 -1 to 1", "2 usually 15 s, at most 20 s"],
        ["on", "10 s 25.0%", "20 19 to 21", "2 usually 5 s, at most 6 s"],
    ]
    assert rows(page, "transitions")[1] == ["on", "10.0% seen 11.1%", "90.0% seen 88.9%"]
    assert rows(page, "confusion") == [["Idle", "27 100%", "0 0%"], ["ON", "2 16.7%", "10 83.3%"]]
    assert "94.9% of 39 labelled readings" in page.inner_text("#confusion")
    assert "69.2% would be right by always guessing “Idle”" in page.inner_text("#confusion")
    assert "No alarms" in page.inner_text("#alarms")


def test_an_accuracy_that_is_just_the_commonest_label_is_a_poor_fit(report, page):
    columns = {"amps": np.sin(np.arange(100)), "truth": ["idle"] * 68 + ["on"] * 32}
    report(PUMP, columns, "--labels", "truth").open_in(page)
    assert "fits poorly" in page.inner_text("#verdict h2")
    assert "68.0% of the labels, no better than the 68.0%" in page.inner_text("#verdict")


def test_states_named_otherwise_are_matched_to_their_commonest_label(report, page):
    columns = {"amps": [0, 1, 20, 21], "truth": [1, 1, 0, 0]}
    report(PUMP.replace(states=["0", "1"]), columns, "--labels", "truth").open_in(page)
    assert "100% of 4 labelled readings agree if" in page.inner_text("#confusion")


@pytest.mark.parametrize("every", [None, 1])
def test_a_sensor_that_sent_only_unavailable_has_no_data(report, page, every):
    amps = [*["unavailable"] * 60, *[20.5, 19.5] * 15, *["unavailable"] * 28, 20, 21]
    columns = {"time": [*range(60)] * 2, "key": ["dead"] * 60 + ["live"] * 60, "amps": amps}
    report(PUMP.replace(every=every), columns).open_in(page)
    dead, live = rows(page, "sensors")
    assert dead[0] == "dead no data"
    assert live[1] == "on 32 s no data 28 s"
    assert "1 sensor gave no data" in page.inner_text("#verdict")
    page.select_option("select", "dead")
    assert page.inner_text("#verdict h2") == "No data"
    assert "idle" not in page.inner_text("main")


def test_an_alarm_before_a_weekend_with_no_logging_does_not_last_through_it(report, page):
    time = 10 * np.arange(900) + 3 * 86_400 * (np.arange(900) >= 600)
    amps = np.random.default_rng(0).normal(size=900)
    amps[558:600] += 70
    model = PUMP.replace(interval=10)
    alarm = Stream(model).update_many(amps, time).alarm
    assert alarm[599:601].all()
    assert round(alarm.sum() / 6) == 8
    report(model, {"time": time, "amps": amps}).open_in(page)
    assert rows(page, "alarms")[0][1] == "8 min"
    assert "72 h 0 min\nwith no data" in page.inner_text(".tiles")


@pytest.mark.slow
def test_the_table_of_sensors_gives_numbered_states_their_levels(report, page):
    model, columns = two_pumps()
    near_nothing = Gaussian([[1e-9, 50], [20, 50]], np.ones((2, 2)))
    report(model.replace(states=["0", "1"], emission=near_nothing), columns).open_in(page)
    assert rows(page, "sensors")[1][1] == "state 0 (amps ≈ 0) 8 min state 1 (amps ≈ 20) 2 min"


@pytest.mark.slow
def test_each_sensor_has_its_own_tables_through_back_and_reload(report, page):
    def is_of(key, time_on):
        expect(page.locator("select")).to_have_value(key)
        expect(page.locator("h1")).to_have_text(f"data.csv: {key}")
        expect(page.get_by_role("img", name=f"the states of {key}")).to_be_visible()
        assert rows(page, "states")[1][1] == time_on
        assert bool(rows(page, "alarms")) == (key == "b")

    report(*two_pumps()).open_in(page)
    assert page.inner_text("#verdict h2") == "1 of 2 sensors had an alarm"
    times = [row[1] for row in rows(page, "sensors")]
    assert times == ["idle 5 min on 5 min", "idle 8 min on 2 min"]
    page.click("#sensors a")
    is_of("b", "5 min 50.0%")
    page.select_option("select", "a")
    is_of("a", "2 min 20.0%")
    page.goto("about:blank")
    page.go_back()
    is_of("a", "2 min 20.0%")
    page.reload()
    is_of("a", "2 min 20.0%")
    page.go_back()
    is_of("b", "5 min 50.0%")
    page.go_back()
    expect(page.locator("select")).to_have_value("All sensors")
    assert len(rows(page, "sensors")) == 2


def test_an_alarms_row_leads_to_the_chart_with_its_channel_marked_and_first(report, page):
    report(*two_pumps()).open_in(page)
    ((start, key, _, cause),) = rows(page, "alarms")
    assert "2026-03-04 00:05:00" <= start <= "2026-03-04 00:05:10"
    assert (key, cause[:8]) == ("b", "heat is ")
    page.click("#alarms td:last-child")
    for _ in "clicked", "reloaded":
        expect(page.locator(".lane.marked")).to_be_in_viewport(ratio=1)
        assert page.inner_text(".lane.marked") == "heat"
        assert [name for name in lanes(page) if name != "cycles"][:2] == ["heat", "amps"]
        assert cause in page.inner_text("#chosen")
        assert START + 200 < shown(page)[0] < START + 300 < shown(page)[1] < START + 500
        page.reload()
    page.go_back()
    expect(page.locator("#sensors")).to_be_visible()


def test_the_page_says_how_it_was_made(report, page):
    model = HMM([1], [[1]], Poisson([3]), channels=["pulses"])
    columns = {"key": ["a"] * 23 + ["b"] * 9, "pulses": [3, 2, -1, *[4, 1] * 14, 2]}
    report(model, columns, "--sensor", "a", "--sensitivity", "2").open_in(page)
    assert page.locator(".caution").all_text_contents() == [
        "Only the sensor “a” is shown, of 2 in the recording (--sensor).",
        "The alarm's sensitivity is 2, not 1 (--sensitivity).",
        "1 bad row was left out.",
    ]
    method = page.inner_text("#method")
    assert "Line 4 was left out: -1 in channel 'pulses' is not a count" in method
    assert "a.model was run on 22 readings" in method
    assert "given the whole recording" in method


def test_every_family_is_drawn_with_missing_values_and_a_gap(report, page):
    model = HMM([0.5, 0.5], MOVES, EVERY_FAMILY, channels=list("abcdefghi"), interval=1)
    X = model.sample(600, rng=0)[1]
    X[np.random.default_rng(0).random(X.shape) < 0.1] = None
    X[7, 0], X[8, 0] = 1.7e308, -1.7e308
    time = np.arange(600) + 500 * (np.arange(600) > 300)
    report(model, {"time": time, **dict(zip(model.channels, X.T, strict=True))}).open_in(page)
    assert {*"abcdef", "g: 1", "h: eco", "i: 14 more", "surprise, in nats"} <= set(lanes(page))
    assert page.locator("#distributions h3").all_text_contents() == model.channels
    assert "of the values missing" in page.inner_text("#method")
    assert "fits well" in page.inner_text("#verdict")


@pytest.mark.parametrize(
    ("model", "columns", "length"),
    [
        (PUMP, {"amps": [3.0]}, "1 s"),
        (PUMP, {"time": [0, None, 2], "amps": [5, 5, 5]}, "3 s"),
        (PUMP, {"time": [None, 5, 7], "amps": [5, 5, 5]}, "4 s"),
        (PUMP, {"time": [9, 9, 9], "amps": [5, 5, 5]}, "3 s"),
        (PUMP.replace(transitions=np.eye(2), channels=None), {"amps": [0.5, 1, 0] * 20}, "60 s"),
        (
            HMM([0.5, 0.5], MOVES, LogLikelihoods(2)),
            {"a": [-1, -3, -2.5] * 20, "b": [-2, -1, -7] * 20},
            "60 readings",
        ),
    ],
    ids=["one reading", "constant", "late clock", "stopped clock", "no moves", "log-likelihoods"],
)
def test_odd_recordings_and_models_give_a_page(report, page, model, columns, length):
    report(model, columns).open_in(page)
    assert page.inner_text(".tile strong") == length
    assert shown(page)[0] < shown(page)[1]
    assert "nan" not in page.inner_text("main").lower()


def test_the_figures_of_a_large_model_count_the_states_that_are_not_shown(report, page):
    model = HMM(np.full(40, 1 / 40), np.full((40, 40), 1 / 40), Gaussian(range(40), [0.01] * 40))
    states = np.arange(200) * 7 % 40
    report(model, {"level": states, "truth": states}, "--labels", "truth").open_in(page)
    assert rows(page, "states")[-1][:2] == ["24 more", "120 readings 60.0%"]
    assert "100% of 200 labelled readings are in" in page.inner_text("#confusion")
    assert rows(page, "confusion")[-1][::17] == ["24 more", "120 100%"]


def test_dragging_zooms_pointing_names_the_state_and_a_reload_keeps_the_zoom(report, page):
    report(PUMP, {"amps": [20] * 100}).open_in(page)
    (amps := page.get_by_role("img", name="amps", exact=True)).hover()
    assert page.inner_text(".chart-readout").split("\n")[1:] == ["20", "on"]
    box = amps.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.75, box["y"] + 9, steps=4)
    page.mouse.up()
    page.reload()
    assert shown(page) == pytest.approx([50, 75], abs=3)


def test_users_names_stay_text(report, page):
    state, channel, key = "<b>a</b>&amp;", "</script><i>$x$</i>", '"><img src=x>&alarm=0#%'
    model = PUMP.replace(states=[state, "<!--"], channels=[channel])
    columns = {"key": [key, "b"] * 40, channel: [-90, 0.5] * 40, "truth": [state, "$title"] * 40}
    report(model, columns, "--labels", "truth").open_in(page)
    assert [row[0] for row in rows(page, "confusion")] == ["$title", state]
    assert page.locator("main b, main i, main img").count() == 0
    page.click("#alarms a")
    assert page.locator("main b, main i, main img").count() == 0
    assert page.inner_text("h3") == page.inner_text(".lane.marked") == channel
    assert page.inner_text("#timeline .state") == state
    assert page.input_value("select") == key


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_nine_long_names_are_whole_and_distinct_on_a_phone_that_zooms(report, browser, scheme):
    names = [f"the spindle is running under load, in gear {n}" for n in range(9)]
    model = HMM(np.full(9, 1 / 9), 0.01 + 0.91 * np.eye(9), Gaussian(range(9), [0.01] * 9))
    written = report(model.replace(states=names), {"level" * 12: np.arange(360) // 20 % 9})
    phone = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
    with browser.new_context(**phone, color_scheme=scheme) as context:
        page = written.open_in(context.new_page())
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        legend = page.locator("#timeline .state")
        assert legend.all_inner_texts() == names
        colour = "all => all.map(each => getComputedStyle(each, '::before').backgroundColor)"
        assert len(set(legend.evaluate_all(colour))) == 9

        (lane := page.locator("#timeline canvas").nth(1)).scroll_into_view_if_needed()
        y, touch = lane.bounding_box()["y"] + 9, context.new_cdp_session(page)
        for kind, apart in ("touchStart", 20), ("touchMove", 50), ("touchMove", 80):
            fingers = [{"x": 200 + side * apart, "y": y} for side in (-1, 1)]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        expect(page.get_by_role("button", name="Reset")).to_be_enabled()
        assert np.ptp(shown(page)) == pytest.approx(90, abs=5)


@pytest.mark.parametrize(
    ("zone", "clock"),
    [(None, "00:00"), ("Europe/Oslo", "01:00"), ("+02:00", "02:00"), ("+05:30", "05:30")],
)
def test_times_are_in_the_zone_that_is_asked_for_wherever_the_browser_is(
    report, browser, zone, clock
):
    flags = ("--timezone", zone) if zone else ()
    written = report(PUMP, {"time": [0, 1, 2], "amps": [0, 1, 0]}, *flags)
    with browser.new_context(timezone_id="Asia/Tokyo", locale="en-GB") as context:
        page = written.open_in(context.new_page())
        assert page.inner_text("#period").endswith(zone or "UTC")
        assert rows(page, "episodes")[0][1] == f"2026-03-04 {clock}:00"
        page.get_by_role("img", name="amps", exact=True).hover()
        assert f"4 Mar 2026, {clock}:01" in page.inner_text(".chart-readout")


@pytest.mark.slow
def test_a_million_readings_fit_in_a_megabyte_with_every_spike_and_each_alarms_start(report, page):
    amps = PUMP.sample(1_000_000, rng=0)[1][:, 0].round(2)
    spikes = np.arange(1234, len(amps), 4999)
    amps[spikes] = (100 + np.arange(len(spikes))) * (-1) ** spikes
    amps[600_000:600_040] += 50
    written = report(PUMP, {"amps": amps})
    assert len(written.text) < 1_000_000
    assert set(zip(spikes, amps[spikes], strict=True)) <= set(written.points())
    written.open_in(page).click("#alarms a")
    start, end = shown(page)
    assert start < 600_000 < end < start + 300
    assert sum(start <= x <= end for x, _ in written.points()) > 20
