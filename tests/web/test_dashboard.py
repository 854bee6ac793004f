"""The overview and the list of alarms, in Chromium. `page` fails a test on any console error."""

import re
import signal
import time

import pytest
from playwright.sync_api import expect

from streamhmm import HMM
from streamhmm.transports.embedded_broker import free_port
from tests.web.pages import colour, fits, lanes, paint, row, sensors, shown, until
from tests.web.services import FAULT, IDLE, MARKUP, RUNNING, START, Service, fridge, readings

pytestmark = pytest.mark.slow


def test_it_opens_on_what_needs_attention_and_follows_its_sensors(serve, page):
    service = serve()
    page.goto(service.url)
    expect(page.locator("#range")).to_have_text("Waiting for the first reading.")
    service.send(*readings("pump1", IDLE * 35, step=60), *readings("pump2", [4, 5], 68, 60))
    expect(row(page, "pump1")).to_contain_text("idle · 1 h 9 min")
    expect(page.locator("#calm")).to_be_visible()
    sensors(page).first.focus()
    service.send(*readings("pump1", [1], 70, 60))
    expect(row(page, "pump1")).to_contain_text("1 h 10 min")
    expect(sensors(page).first).to_be_focused()

    service.send(*readings("pump2", FAULT, 70, 60), {"amps": "many"})
    service.send(*readings("dead", [1] + [None] * 25, 60))
    message = service.json("/api/sensor", key="pump2")["alarm_message"]
    expect(page.locator("#urgent li")).to_contain_text([message, "Silent for"])
    expect(page.locator("#rejections")).to_contain_text("many")
    assert page.locator("main button", has_text="Accept").count() == 0

    silence = row(page, "dead").locator(".badge")
    expect(silence).to_have_text(re.compile(r"Silent for \d"))
    expect(silence).not_to_have_text(silence.inner_text())

    page.click("#tiles >> text=In alarm")
    expect(sensors(page)).to_have_text(["pump2"])
    page.go_back()
    expect(sensors(page)).to_have_text(["dead", "pump1", "pump2"])
    for word, found in ("alarm", "pump2"), ("silent", "dead"):
        page.fill("#search", word)
        expect(sensors(page)).to_have_text([found])


def test_the_timeline_paints_each_stay_and_counts_the_work(plant, page):
    plant.send(*readings("a", IDLE * 450 + RUNNING * 150), *readings("a", IDLE * 600, 2400))
    plant.send(
        *({**each, "time": START + 3597 + n} for n, each in enumerate(fridge("a", 90))), source=1
    )
    page.goto(f"{plant.url}?route=pumps&span=3600&until={START + 3600}")
    until(lambda: lanes(page, "timeline") and paint(page, 0.1, "timeline"))
    painted = [paint(page, share, "timeline") for share in (0.1, 0.3, 0.5, 0.9)]
    assert painted == [colour(page, "state-0"), colour(page, "state-1"), None, painted[0]]
    expect(row(page, "a").locator(".lane-note")).to_contain_text("13%5 min")  # of 40 min

    page.click("#routes >> text=All")
    expect(page.locator("#timeline h3")).to_have_text(["fridges", "pumps"])
    sensors(page).first.click()
    assert list(lanes(page)) == ["state", "celsius", "watts", "surprise nats"]
    assert shown(page) == [START, START + 3600]
    page.click("#route a")
    expect(page.locator("#timeline h3")).to_have_text(["fridges"])


def test_back_and_reload_keep_the_page_the_search_and_the_span(serve, page):
    service = serve()
    service.send(*({"key": f"pump{number}", "amps": 1} for number in range(10_000)))
    page.goto(service.url)
    expect(sensors(page)).to_have_count(50)
    page.select_option("#span", "3600")
    page.fill("#search", "pump")
    for first in "pump50", "pump100":
        page.click("#next")
        expect(sensors(page).first).to_have_text(first)
    sensors(page).first.click()
    expect(page.locator("h1")).to_have_text("pump100")
    for step in page.go_back, page.reload:
        step()
        expect(page.locator("#range")).to_have_text("101–150 of 10,000")  # noqa: RUF001
        expect(page.locator("#search")).to_have_value("pump")
        expect(page.locator("#span")).to_have_value("3600")
    page.go_back()
    expect(sensors(page).first).to_have_text("pump50")
    page.fill("#search", "pump9999")
    expect(sensors(page)).to_have_text(["pump9999"])


def test_a_long_timeline_keeps_its_times_in_view_and_its_place(serve, page):
    service = serve()
    service.send(*({"key": f"pump{number}", "amps": 1} for number in range(120)))
    page.goto(service.url)
    page.click("#next")
    expect(sensors(page).first).to_have_text("pump50")
    expect(sensors(page).first).to_be_in_viewport()
    expect(page.locator("#timeline .axis")).to_be_in_viewport(ratio=1)
    chosen = page.get_by_role("link", name="pump80")
    chosen.scroll_into_view_if_needed()
    page.wait_for_function("() => history.state?.top === scrollY")
    chosen.click()
    expect(page.locator("h1")).to_have_text("pump80")
    for step in page.go_back, page.reload:
        step()
        expect(chosen).to_be_in_viewport()
    page.goto(service.url + "?search=pump#plant")
    until(lambda: page.evaluate("scrollY"))


def test_an_alarm_does_not_last_through_a_weekend_with_no_data(serve, page):
    service = serve("--emit", "alarm")
    friday, monday = IDLE * 50 + FAULT, IDLE * 50
    service.send(*readings("a", friday, step=60), *readings("a", monday, 3 * 1440, 60))
    began, ended = service.command.has_written(2).records
    for path in "alarms", "sensor?key=a&span=604800":
        page.goto(service.url + path)
        lasted = page.locator("#told .number").first
        expect(lasted).to_have_text(f"{ended['index'] - began['index']} min")


def test_past_alarms_are_listed_and_lead_to_their_charts(serve, page):
    service = serve("--emit", "alarm")
    service.send(*readings("a", IDLE * 50 + FAULT + IDLE * 2000), *readings("b", FAULT, 5000))
    began, ended, standing = service.command.has_written(3).records
    page.goto(service.url)
    page.click("nav >> text=Alarms")
    expect(page.locator("#told tr")).to_contain_text([standing["message"], began["message"]])
    lasted = f"{ended['index'] - began['index']} s"
    expect(page.locator("#told .number")).to_have_text(["Still on", lasted])
    expect(page.locator("#told tr").last).to_contain_text(began["time"][11:19])
    page.fill("#search", "a")
    expect(page.locator("#told a")).to_have_text(["a"])
    page.click("#told a")
    [[start, end, _]] = lanes(page)["amps"]["marks"]
    since, to = shown(page)
    assert since < start == START + began["index"] < end < to < since + 200


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_names_stay_text_and_pages_fit_the_screen(serve, page, pump, tmp_path, width, scheme):
    names = {"states": [MARKUP, "__proto__"], "channels": [MARKUP]}
    HMM(pump.initial, pump.transitions, pump.emission, **names).save(tmp_path / "m")
    service, key = serve(model=tmp_path / "m"), f"../{MARKUP}#{'w' * 200}"
    values = [1, 4, None, 1, None, -1e300, 1e300, *FAULT]
    service.send(*({"key": key, MARKUP: x} for x in values), {"key": key, MARKUP: MARKUP})
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)

    def check(where):
        expect(page.locator(where)).to_contain_text(MARKUP)
        assert page.locator("main img, main b").count() == 0
        assert fits(page)

    page.goto(service.url + "alarms")
    check("#told")
    page.goto(service.url)
    check("#urgent .badge.alarm")
    sensors(page).click()
    expect(page.locator("h1")).to_have_text(key)
    assert list(lanes(page, "probabilities")) == names["states"]
    page.locator("#readings canvas").first.hover()
    expect(page.locator("#readings .chart-readout")).to_be_visible()
    check("#why")


def test_the_longest_key_and_a_blank_one_lead_to_their_pages(serve, page):
    service, longest = serve(), "🌡" * 1024
    service.send(*readings(" ", [1]), *readings(longest, [4]))
    for name, state in ('" "', "idle"), (longest, "running"):
        page.goto(service.url)
        link = page.get_by_role("link", name=name)
        assert link.bounding_box()["height"] < 100
        link.click()
        expect(page.locator("#tiles")).to_contain_text(state)


def test_a_service_that_hangs_or_goes_is_said_to_and_found_again(serve, page, problems):
    first = serve()
    page.goto(first.url)
    expect(page.locator("#connection")).to_have_text("Live")
    first.command.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("#trouble")).to_contain_text("does not answer", timeout=12_000)
    finally:
        first.command.process.send_signal(signal.SIGCONT)
    expect(page.locator("#connection")).to_have_text("Live")
    first.command.stop()
    expect(page.locator("#connection")).to_have_text("No answer")
    serve(http=first.port).send(*readings("later", [1]))
    expect(sensors(page)).to_have_text(["later"])
    expect(page.locator("#trouble")).to_be_hidden()
    problems[:] = [text for text in problems if "net::ERR_" not in text]  # Chromium's own notes


def test_a_broker_that_is_down_is_named_within_a_phones_screen(start, pump_file, page):
    source = f"mqtt://127.0.0.1:{free_port()}/{'a_long_topic' * 8}/+"
    command = start("run", source, "--model", pump_file, "--no-state", "--http", "0")
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(Service(command.wait_for(lambda: "trying again" in command.errors)).url)
    expect(page.locator("#trouble")).to_contain_text("No connection to mqtt://")
    expect(page.locator("#trouble")).to_be_in_viewport(ratio=1)
    assert fits(page)


@pytest.mark.parametrize(("path", "chart"), [("", "timeline"), ("sensor?key=a", "readings")])
def test_another_span_while_paused_ends_at_the_paused_moment(serve, page, path, chart):
    service = serve()
    service.send(*({"key": "a", "amps": x} for x in IDLE * 5))
    page.goto(service.url + path)
    lanes(page, chart)
    page.click("#pause")
    expect(page.locator("#connection")).to_have_text("Paused")
    paused = time.time()
    service.send(*({"key": key, "amps": x} for x in RUNNING * 5 for key in "ab"))
    page.select_option("#span", "900")
    _, to = until(lambda: (ends := shown(page, chart))[1] - ends[0] == 900 and ends)
    assert to <= paused
    bars = [bar for lane in lanes(page, chart).values() for bar in lane.get("bars", ())]
    assert {name.split(",")[0] for _, _, _, name, _ in bars} == {"idle"}
    assert "running ·" not in page.inner_text("main")
    page.click("#pause")
    until(lambda: shown(page, chart)[1] > paused)


def test_with_no_history_the_pages_have_the_latest_readings(serve, page):
    service = serve("--no-history")
    service.send(*readings("a", IDLE * 30 + RUNNING * 20, step=60))
    page.goto(service.url)
    expect(row(page, "a").locator(".lane-note")).to_contain_text("39%39 min")
    sensors(page).click()
    assert shown(page) == [START, START + 99 * 60]
    page.click("nav >> text=Alarms")
    expect(page.locator("#range")).to_have_text("The service keeps no history.")
