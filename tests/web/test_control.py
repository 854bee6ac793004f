"""--http-control: what it changes, and who may."""

import signal
import threading
from base64 import b64encode
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.web.pages import row, sensors
from tests.web.services import FAULT, IDLE, MARKUP, readings

TOKEN = "of-our-own"
BASIC = "Basic " + b64encode(f":{TOKEN}".encode()).decode()
SILENT_IN_ALARM = readings("hot", FAULT + [None] * 25)


@pytest.fixture
def controlled(serve, monkeypatch):
    monkeypatch.setenv("STREAMHMM_HTTP_TOKEN", TOKEN)

    def controlled(*flags, **options):
        service = serve("--http-control", *flags, **options)
        service.headers = {"Authorization": f"Bearer {TOKEN}"}
        return service

    return controlled


def test_it_needs_a_token(start, pump_file, monkeypatch):
    monkeypatch.delenv("STREAMHMM_HTTP_TOKEN", raising=False)
    run = start("run", "tcp://:0", "--model", pump_file, "--http", "0", "--http-control").ended(2)
    assert "--http-control needs a token" in run.errors


def test_without_the_flag_even_the_token_changes_nothing(serve, monkeypatch):
    monkeypatch.setenv("STREAMHMM_HTTP_TOKEN", TOKEN)
    service = serve()
    service.headers = {"Authorization": f"Bearer {TOKEN}"}
    service.send(*readings("hot", FAULT))
    for action in "accept", "freeze", "resume", "name":
        assert service.post(action, {"key": "hot"}).status == 404
    sensor = service.json("/api/sensor", key="hot")
    assert (sensor["alarm"], sensor["frozen"]) == (True, False)


def test_only_our_own_pages_and_programs_with_the_token_are_obeyed(controlled):
    service = controlled("--http-name", "plant.example")
    service.send(*readings("hot", FAULT))

    def status(action, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return service.post(action, {"key": "hot"}, **{"Authorization": BASIC} | headers).status

    assert status("accept", Authorization="Bearer wrong") == 401
    for site in "cross-site", "same-site", "none":
        assert status("accept", Sec_Fetch_Site=site) == 403
    for origin in "https://other.example", "http://127.0.0.1:1", "null", "http://[":
        assert status("accept", Origin=origin) == 403
    for kind in "text/plain", "application/x-www-form-urlencoded", "multipart/form-data":
        assert status("accept", Content_Type=kind) == 415
    for method in "GET", "OPTIONS":
        assert service.ask("/api/accept?key=hot", method).status == 405
    assert service.json("/api/sensor", key="hot")["alarm"]

    for origin in service.url[:-1], "https://plant.example":
        assert status("freeze", Origin=origin) == 204
    assert status("accept", Sec_Fetch_Site="same-origin") == 204
    assert not service.json("/api/sensor", key="hot")["alarm"]


@pytest.fixture
def other_port(tmp_path):
    """Of a server of blank pages."""
    (tmp_path / "index.html").write_text("<!doctype html><title>Another site</title>")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])  # the same site, and another
def test_a_page_on_another_port_changes_nothing_in_a_browser_that_is_logged_in(
    controlled, browser, other_port, host
):
    service = controlled()
    service.send(*readings("hot", FAULT))
    address, body = service.url + "api/accept", '{"key": "hot"}'
    post = """([url, body, mode]) => fetch(url, {
        method: "POST", body, mode, credentials: "include",
        headers: {"Content-Type": "application/json"},
    }).then((answer) => answer.status, () => "blocked")"""
    with browser.new_context(http_credentials={"username": "", "password": TOKEN}) as context:
        own, other = context.new_page(), context.new_page()
        own.goto(service.url)
        other.goto(f"http://{host}:{other_port}/")
        assert other.evaluate(post, [address, body, "cors"]) == "blocked"
        assert other.evaluate(post, [address, body, "no-cors"]) in (0, "blocked")
        with other.expect_event("requestfailed", lambda asked: asked.url == service.url) as framing:
            other.set_content(f'<iframe src="{service.url}"></iframe>')
        assert "BLOCKED_BY_RESPONSE" in framing.value.failure
        other.set_content(f"""<form method=post enctype=text/plain action="{address}">
            <input name='{{"key": "hot", "route": "' value='"}}'><button>Go</button></form>""")
        other.click("button")
        expect(other.locator("body")).to_contain_text("another site's page may change nothing")
        assert service.json("/api/sensor", key="hot")["alarm"]

        assert own.evaluate(post, [address, body, "cors"]) == 204
        assert not service.json("/api/sensor", key="hot")["alarm"]


def test_a_wrong_command_is_refused_with_its_cause(controlled):
    service = controlled("--no-learn")
    service.send(*readings("a", IDLE))
    for action, body, cause in [
        ("accept", {"key": "b"}, "no sensor has the key"),
        ("accept", {"key": "a", "route": "east"}, "there is no route"),
        ("accept", {"key": None}, "$.key"),
        ("accept", {"key": "a", "action": "forget"}, "unknown field"),
        ("freeze", {"key": "a"}, "no learning"),
        ("name", {"key": "a"}, '"names" is needed'),
        ("name", {"key": "a", "names": {"off": "x"}}, "no state 'off'"),
        ("name", {"key": "a", "names": {"idle": "running"}}, "both be called"),
        ("name", {"key": "a", "names": {"idle": "x" * 61}}, "up to 60"),
        ("name", {"key": "a", "names": {"idle": "a\nb"}}, "one line"),
    ]:
        response = service.post(action, body)
        assert (response.status, cause in response.text) == (400, True), response.text
    service.send(*readings("a", IDLE, 2))


@pytest.mark.slow
def test_names_last_through_a_kill_and_a_stop_but_not_forget(controlled, start, tmp_path):
    service = controlled(state=(state := tmp_path / "state"))
    service.send(*readings("a", IDLE), *readings("b", IDLE))

    def names(key):
        return [entry["name"] for entry in service.json("/api/sensor", key=key)["legend"]]

    assert service.post("name", {"key": "a", "names": {"idle": " Stopped "}}).status == 204
    for ending, code in (signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 0):
        service.command.stop(ending, code)
        service = controlled(state=state)
        assert (names("a"), names("b")) == (["Stopped", None], [None, None])
    assert [each["key"] for each in service.json("/api/sensors", search="stopped")] == ["a"]
    start("forget", state, "a").ended()
    service.send(*readings("a", IDLE, 2))
    assert names("a") == [None, None]


@pytest.mark.slow
def test_an_operator_accepts_freezes_and_names(controlled, page, problems):
    service = controlled("--emit", "alarm")
    service.send(*SILENT_IN_ALARM)
    page.on("dialog", lambda question: question.accept())
    page.goto(service.url.replace("//", f"//me:{TOKEN}@"))
    page.click("#urgent >> text=Accept")
    expect(page.locator("#urgent .badge")).to_contain_text(["Silent"])
    expect(page.locator("#urgent .badge.alarm")).to_have_count(0)
    assert [each["alarm"] for each in service.command.has_written(2).records] == [True, False]

    sensors(page).click()
    page.click("text=Freeze learning")
    expect(page.locator("#condition")).to_contain_text("Frozen")
    page.click("text=Name states")
    page.fill("[data-state=running]", "idle")
    page.click("text=Save")
    expect(page.locator("#misnamed")).to_contain_text("both be called")
    page.fill("[data-state=running]", MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("#legend")).to_contain_text(MARKUP)
    page.go_back()
    expect(row(page, "hot")).to_contain_text(f"Frozenlast {MARKUP}")
    page.go_forward()
    page.click("text=Resume learning")
    expect(page.locator("#condition")).not_to_contain_text("Frozen")
    problems[:] = [text for text in problems if "status of 400" not in text]


@pytest.mark.slow
def test_the_commands_show_at_once_for_a_silent_sensor(serve, start, tmp_path):
    service = serve(state=(state := tmp_path / "state"))
    service.send(*SILENT_IN_ALARM)
    for action in "accept", "freeze":
        start(action, state, "hot").ended()
    service.command.wait_for(lambda: service.json("/api/sensor", key="hot")["frozen"])
    sensor = service.json("/api/sensor", key="hot")
    assert (sensor["alarm"], sensor["stale"]) == (False, True)
