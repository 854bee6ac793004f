"""The report in a browser. Each test also fails on a console error or an outside request."""

import numpy as np
import pytest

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
    StudentT,
)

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


def rows(page, section):
    return page.locator(f"#{section} tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def points(page):
    """Those of the first channel, as Plotly has them."""
    return page.evaluate("timeline.data.find(trace => trace.name === 'points')")


def test_the_tables_count_states_moves_and_labels(report, page):
    states = np.repeat([0, 1, 0, 1], [10, 4, 20, 6])
    labels = np.array(["Idle", "ON"], object)[states]
    labels[[0, 1]], labels[2] = "ON", None
    amps = 20 * states + np.sin(np.arange(40))
    report(
        PUMP, {"time": np.arange(40), "amps": amps, "truth": labels}, "--labels", "truth"
    ).open_in(page)
    assert rows(page, "states") == [
        ["idle", "75.0% expected 66.7%", "20 s expected 20 s"],
        ["on", "25.0% expected 33.3%", "4 s expected 10 s"],
    ]
    assert rows(page, "transitions")[1] == ["on", "10.0% seen 11.1%", "90.0% seen 88.9%"]
    assert rows(page, "confusion") == [["Idle", "27 100%", "0 0%"], ["ON", "2 16.7%", "10 83.3%"]]
    assert "94.9% of 39 labelled readings" in page.inner_text("#confusion")
    assert "No alarms" in page.inner_text("#alarms")
    assert page.locator("#timeline .ytick text").all_text_contents() == ["idle", "on"]


def test_states_named_otherwise_are_matched_to_their_commonest_label(report, page):
    columns = {"amps": [0, 1, 20, 21], "truth": [1, 1, 0, 0]}
    report(PUMP.replace(states=["0", "1"]), columns, "--labels", "truth").open_in(page)
    assert "100% of 4 labelled readings agree if" in page.inner_text("#confusion")


def test_the_sensor_in_alarm_comes_first_and_others_can_be_chosen(report, page):
    healthy = PUMP.sample(600, rng=0)[1][:, 0]
    faulty = healthy + 50 * (np.arange(600) // 100 == 3)
    columns = {"time": [*range(600)] * 2, "key": ["a"] * 600 + ["b"] * 600}
    report(PUMP, columns | {"amps": [*healthy, *faulty]}).open_in(page)
    assert [row[:3] for row in rows(page, "sensors")] == [["b", "600", "1"], ["a", "600", "0"]]
    ((key, start, _, channels),) = rows(page, "alarms")
    assert (key, channels) == ("b", "amps")
    assert "2026-03-04 00:05:00" <= start <= "2026-03-04 00:05:10"
    assert points(page)["y"] == pytest.approx(faulty)
    page.select_option("select", "a")
    assert points(page)["y"] == pytest.approx(healthy)


def test_every_family_is_drawn_with_missing_values_and_a_gap(report, page):
    model = HMM([0.5, 0.5], MOVES, EVERY_FAMILY, channels=list("abcdefghi"), interval=1)
    X = model.sample(600, rng=0)[1]
    X[np.random.default_rng(0).random(X.shape) < 0.1] = None
    X[7, 0], X[8, 0] = 1.7e308, -1.7e308
    time = np.arange(600) + 500 * (np.arange(600) > 300)
    report(model, {"time": time, **dict(zip(model.channels, X.T, strict=True))}).open_in(page)
    headings = page.locator("#timeline .annotation-text").all_text_contents()
    assert headings == ["likeliest state", "alarm", *model.channels, "surprise, in nats"]
    assert page.locator("#distributions .js-plotly-plot").count() == 9
    assert {"eco", "max", "14 more"} <= set(page.locator("#timeline text").all_text_contents())
    assert "values missing" in page.inner_text(".tiles")


@pytest.mark.parametrize(
    ("model", "columns"),
    [
        (PUMP, {"amps": [3.0]}),
        (PUMP, {"time": [0, 1, 2], "amps": [None] * 3}),
        (PUMP, {"time": [0, None, 2], "amps": [5, 5, 5]}),
        (PUMP.replace(transitions=np.eye(2), channels=None), {"amps": [0.5, 1, 0]}),
        (HMM([0.5, 0.5], MOVES, LogLikelihoods(2)), {"a": [-1, -3, -2.5], "b": [-2, -1, -7]}),
    ],
    ids=["one reading", "no values", "constant", "no moves", "log-likelihoods"],
)
def test_odd_recordings_and_models_give_a_page(report, page, model, columns):
    report(model, columns).open_in(page)
    assert page.inner_text(".tile strong") == str(len(next(iter(columns.values()))))
    assert page.locator("#timeline .js-fill").count() >= 2
    assert "nan" not in page.inner_text("main").lower()


def test_the_figures_of_a_large_model_count_the_states_that_are_not_shown(report, page):
    model = HMM(np.full(40, 1 / 40), np.full((40, 40), 1 / 40), Gaussian(range(40), [0.01] * 40))
    states = np.arange(200) * 7 % 40
    report(model, {"level": states, "truth": states}, "--labels", "truth").open_in(page)
    assert "199\nchanges of state" in page.inner_text(".tiles")
    assert "100% of 200 labelled readings are in" in page.inner_text("#confusion")
    assert rows(page, "confusion")[-1][::17] == ["24 more", "120 100%"]


def test_dragging_zooms_and_pointing_names_the_state(report, page):
    report(PUMP, {"amps": [20] * 100}).open_in(page)
    box = page.locator("#timeline .xy3 .nsewdrag").bounding_box()
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + box["width"] / 2, middle)
    assert page.wait_for_selector("#timeline .hovertext").text_content().endswith(", 20)on")
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.75, middle, steps=4)
    page.mouse.up()
    assert page.evaluate("timeline.layout.xaxis.range") == pytest.approx([50, 75], abs=1)


def test_users_names_stay_text(report, page):
    state, channel, key = "<b>a</b>&amp;", "</script><i>$x$</i>", '"><img src=x>'
    model = PUMP.replace(states=[state, "<!--"], channels=[channel])
    columns = {"key": [key, "b"] * 40, channel: [90, 0.5] * 40, "truth": [state, "$title"] * 40}
    report(model, columns, "--labels", "truth").open_in(page)
    assert page.locator("main b, main i, main img").count() == 0
    assert {state, channel} <= set(page.locator("#timeline text").all_text_contents())
    assert page.inner_text("h3") == rows(page, "alarms")[0][3] == channel
    assert page.input_value("select") == rows(page, "sensors")[0][0] == key
    assert [row[0] for row in rows(page, "confusion")] == ["$title", state]


def test_it_fits_a_phone_and_follows_dark_mode(report, page):
    page.set_viewport_size({"width": 360, "height": 740})
    model = PUMP.replace(states=["a state with a very long name" * 3, "on"])
    report(model, {"amps": PUMP.sample(300, rng=0)[1][:, 0]}).open_in(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("#timeline .annotation-text[style*='fill: rgb(231']")


def test_times_are_in_utc_wherever_the_browser_is(report, browser):
    with browser.new_context(timezone_id="Asia/Tokyo") as context:
        page = report(PUMP, {"time": [0, 60], "amps": [0, 1]}).open_in(context.new_page())
        assert page.evaluate("timeline.layout.xaxis.range[0]") == "2026-03-04"


def test_a_million_readings_fit_in_ten_megabytes_with_every_spike(report, page):
    amps = PUMP.sample(1_000_000, rng=0)[1][:, 0].round(2)
    spikes = np.arange(1234, len(amps), 4999)
    amps[spikes] = (100 + np.arange(len(spikes))) * (-1) ** spikes
    written = report(PUMP, {"amps": amps})
    assert written.path.stat().st_size < 10_000_000
    drawn = points(written.open_in(page))
    assert set(zip(spikes, amps[spikes], strict=True)) <= set(
        zip(drawn["x"], drawn["y"], strict=True)
    )
