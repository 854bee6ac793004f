"""The pages in Chromium. The `page` fixture fails a test on any console error."""

import numpy as np
import pytest
from playwright.sync_api import expect

from streamhmm import HMM
from tests.web.services import FAULT, MARKUP, START, fridge, readings

expect.set_options(timeout=30_000)


def drawn(page, chart, name):
    """The values of the chart's traces of that name."""
    page.wait_for_selector("#surprise .scatterlayer .trace", state="attached")
    script = "(chart, name) => chart.data.filter(t => t.name === name).map(t => t.y)"
    return np.array(page.locator(f"#{chart}").evaluate(script, name), float)


def test_the_overview_follows_its_sensors_with_alarms_first(serve, page):
    service = serve()
    page.goto(service.url)
    expect(page.locator("#range")).to_have_text("Waiting for the first reading.")
    service.send(*readings("pump1", [0.9, 1.1] * 35), *readings("pump2", [4, 5]))
    expect(page.locator("#rows tr")).to_contain_text(["idle 100%1 min 9 s", "running"])
    page.focus("#rows a")
    service.send(*readings("pump1", [1], 70))
    expect(page.locator("#rows tr").first).to_contain_text("1 min 10 s")
    expect(page.locator("#rows a").first).to_be_focused()

    service.send(*readings("pump2", FAULT, 2), {"amps": "many"})
    expect(page.locator("#rows a")).to_have_text(["pump2", "pump1"])
    expect(page.locator("#rows tr").first).to_contain_text("Alarm: amps")
    expect(page.locator("#rejections")).to_contain_text("many")


def test_ten_thousand_sensors_are_paged_and_searched(serve, page):
    service = serve()
    service.send(*({"key": f"pump{number}", "amps": 1} for number in range(10_000)))
    page.goto(service.url)
    expect(page.locator("#rows tr")).to_have_count(50)
    page.click("#next")
    expect(page.locator("#rows a").first).to_have_text("pump50")
    expect(page.locator("#range")).to_contain_text("100 of 10,000")
    page.fill("#search", "pump9999")
    expect(page.locator("#rows a")).to_have_text(["pump9999"])


def test_a_sensors_page_draws_what_the_model_computes(serve, page, pump):
    service, X = serve("--no-learn"), pump.sample(200, rng=1)[1]
    service.send(*readings("pump1", X[:, 0]))
    page.goto(service.url)
    page.click("text=pump1")
    smoothed = pump.smooth(X, lag=3)
    smoothed[-3:] = np.nan
    np.testing.assert_allclose(drawn(page, "readings", "amps"), X.T)
    np.testing.assert_allclose(drawn(page, "probabilities", "filtered"), pump.filter(X).T)
    np.testing.assert_allclose(drawn(page, "probabilities", "smoothed"), smoothed.T)
    assert drawn(page, "surprise", "surprise").sum() == pytest.approx(-pump.log_likelihood(X))
    expect(page.locator("#shares")).to_contain_text(f"idle{(smoothed[:-3, 0] > 0.5).mean():.0%}")
    expect(page.locator("#learning")).to_have_text("Learning is off.")


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_names_stay_text_and_pages_fit_the_screen(serve, page, pump, tmp_path, width, scheme):
    names = {"states": [MARKUP, "__proto__"], "channels": [MARKUP]}
    HMM(pump.initial, pump.transitions, pump.emission, **names).save(tmp_path / "m")
    service, key = serve(model=tmp_path / "m"), f"../{MARKUP}#{'w' * 200}"
    values = [1, 4, None, 1, None, -1e300, 1e300, *FAULT]
    service.send(*({"key": key, MARKUP: x} for x in values), {"key": key, MARKUP: MARKUP})
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)

    def check():
        expect(page.locator("main .badge.alarm")).to_contain_text(MARKUP)
        assert page.locator("main img, main b").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width

    page.goto(service.url)
    check()
    page.click("#rows a")
    expect(page.locator("h1")).to_have_text(key)
    expect(page.locator("#probabilities .annotation-text")).to_have_text(names["states"])
    expect(page.locator("#readings .annotation-text")).to_have_text(["state", MARKUP])
    page.locator("#readings .nsewdrag").last.hover(force=True)
    expect(page.locator("#readings .hoverlayer")).to_contain_text(MARKUP)
    check()


def test_the_page_reconnects_by_itself(serve, page, problems):
    first = serve()
    page.goto(first.url)
    expect(page.locator("#connection")).to_have_text("Live")
    first.command.stop()
    expect(page.locator("#connection")).to_have_text("Reconnecting…")
    serve(http=first.port).send(*readings("later", [1]))
    expect(page.locator("#rows a")).to_have_text(["later"])
    expect(page.locator("#connection")).to_have_text("Live")
    problems[:] = [text for text in problems if "net::ERR_" not in text]  # Chromium's own notes


def test_a_sensors_page_claims_no_more_than_a_restarted_service_knows(
    serve, page, problems, tmp_path
):
    first = serve(state=tmp_path / "state")
    first.send(*readings("hot", FAULT))
    page.goto(first.url + "sensor?key=hot")
    expect(page.locator("#tiles")).to_contain_text("In this state19 s")
    first.command.stop()
    second = serve(http=first.port, state=tmp_path / "state")
    expect(page.locator("#tiles")).to_contain_text("In this state≥")
    second.command.stop()
    serve(http=first.port)
    expect(page.locator("#notice")).to_have_text("No sensor has this key.")
    assert "Alarm" not in page.inner_text("main")
    assert "running" not in page.inner_text("main")
    problems[:] = [text for text in problems if "Failed to load" not in text]


def test_nothing_is_drawn_across_an_outage(serve, page):
    service, amps = serve(), [3.9, 4.1] * 10
    service.send(*readings("pump1", amps), *readings("pump1", amps, 100))
    page.goto(service.url + "sensor?key=pump1")
    np.testing.assert_array_equal(drawn(page, "readings", "amps"), [amps + [np.nan] * 3 + amps])
    covered = """chart => [...chart.querySelectorAll('.js-fill')].some(area => {
        const {x, y, width, height} = area.getBBox();
        return area.isPointInFill(new DOMPoint(x + SHARE * width, y + height / 2));
    })"""
    for chart in map(page.locator, ("#readings", "#probabilities")):
        assert chart.evaluate(covered.replace("SHARE", "0.1"))
        assert not chart.evaluate(covered.replace("SHARE", "0.5"))


def test_the_longest_key_and_a_blank_one_lead_to_their_pages(serve, page):
    service, longest = serve(), "🌡" * 1024
    service.send(*readings(" ", [1]), *readings(longest, [4]))
    for name, state in ('" "', "idle"), (longest, "running"):
        page.goto(service.url)
        link = page.get_by_role("link", name=name)
        assert link.bounding_box()["height"] < 100
        link.click()
        expect(page.locator("#tiles")).to_contain_text(state)


def test_a_pause_holds_the_page_still(serve, page):
    service = serve()
    page.goto(service.url)
    page.click("#pause")
    expect(page.locator("#connection")).to_have_text("Paused")
    service.send(*readings("pump1", [1]))
    page.wait_for_timeout(1500)
    assert page.locator("#rows a").count() == 0
    page.click("#pause")
    expect(page.locator("#rows a")).to_have_count(1)


def test_with_no_model_each_sensor_warms_up_and_shows_its_own_channels(serve, page, pump):
    service, X = serve(model=None), pump.sample(400, rng=0)[1][:, 0]
    service.send(*readings("pump", X[:10]), *({"key": "room", "co2": x} for x in X))
    page.goto(service.url)
    expect(page.locator("#rows tr").first).to_contain_text("warming up")
    page.click("#rows >> text=room")
    expect(page.locator("#readings .annotation-text")).to_have_text(["state", "co2"])
    page.goto(service.url + "sensor?key=pump")
    expect(page.locator("#notice")).to_contain_text("warming up")
    expect(page.locator("#tiles")).to_contain_text("Readings10")
    service.send(*readings("pump", X[10:], 10))
    expect(page.locator("#readings .annotation-text")).to_have_text(["state", "amps"])


def test_each_route_has_its_own_list_and_pages(plant, page):
    plant.send(*readings("a", FAULT))
    plant.send(*fridge("a", 90), source=1)
    message = plant.json("/api/sensor", key="a", route="pumps")["alarm_message"]
    page.goto(plant.url)
    expect(page.locator("#rows tr")).to_contain_text([message, "fridges"])
    page.click("#rows a")
    expect(page.locator("#why")).to_contain_text(message)
    page.goto(plant.url)
    page.click("#routes >> text=fridges")
    expect(page.locator("#rows tr")).to_have_count(1)
    page.click("#rows a")
    expect(page.locator("#readings .annotation-text")).to_have_text(["state", "celsius", "watts"])
    expect(page.locator("#why")).to_be_hidden()
    page.click("#route a")
    expect(page.locator("#rows tr")).to_contain_text(["cooling"])


@pytest.mark.parametrize(("odd", "shown"), [([-START + 3], 41), (range(-5000, -4960), 40)])
def test_a_chart_keeps_to_time_when_the_clock_goes_wrong(serve, page, odd, shown):
    service, amps = serve(), [3.9, 4.1] * 10
    wrong = [{"key": "a", "time": START + t, "amps": 4 + t % 2} for t in odd]
    service.send(*readings("a", amps), *wrong, *(readings("a", amps, 21) if shown > 40 else ()))
    page.goto(service.url + "sensor?key=a")
    assert drawn(page, "readings", "amps").shape == (1, shown)
    script = "chart => chart.layout.xaxis.range.map(at => new Date(at).getTime())"
    first, last = page.locator("#readings").evaluate(script)
    assert last - first == 1000 * (shown - 1)
