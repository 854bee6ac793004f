import socket
from base64 import b64encode

import pytest

from tests.web.services import readings

PATHS = ["/", "/sensor", "/alarms", "/data/timeline", "/api/alarms"]
PATHS += ["/static/live.js", "/api/sensors", "/api/status", "/healthz", "/metrics"]
TOKEN = "a-long-tökén:of-our-own"


def statuses(service, method="GET", **headers):
    return {service.ask(path, method, **headers).status for path in PATHS}


def test_a_bare_port_is_on_loopback_and_nothing_can_be_changed(serve):
    service = serve(http="0")
    assert f"dashboard: http://127.0.0.1:{service.port}/" in service.command.errors
    assert statuses(service) == {200}
    for method in "POST", "PUT", "PATCH", "DELETE":
        assert statuses(service, method) == {405}
    assert service.ask("/static/../app.py").status == 404
    assert "default-src 'self'" in service.ask("/").getheader("Content-Security-Policy")
    assert not service.ask("/api/sensors").getheader("Access-Control-Allow-Origin")


def test_only_known_host_names_are_answered(serve):
    names = "Plant.example", "https://proxy:8443/pumps/", "mühle:80"
    service = serve(*(f"--http-name={name}" for name in names))
    for host in (
        "localhost:1",
        "LOCALHOST",
        "[::1]:80",
        "plant.example:443",
        "proxy",
        "xn--mhle-0ra",
    ):
        assert statuses(service, Host=host) == {200}
    for host in "other.example", "localhost.other.example", "192.0.2.1", "[", "":
        assert statuses(service, Host=host) == {403}


@pytest.mark.parametrize("token", [None, "", " "])
def test_any_other_address_is_refused_without_a_token(start, pump_file, monkeypatch, token):
    monkeypatch.delenv("STREAMHMM_HTTP_TOKEN", raising=False)
    if token is not None:
        monkeypatch.setenv("STREAMHMM_HTTP_TOKEN", token)
    run = start("run", "tcp://:0", "--model", pump_file, "--http", "0.0.0.0:0").ended(2)
    assert "STREAMHMM_HTTP_TOKEN" in run.errors


def test_the_token_is_needed_at_every_address(serve, monkeypatch):
    monkeypatch.setenv("STREAMHMM_HTTP_TOKEN", TOKEN)
    service = serve(http="0.0.0.0:0")
    bearer, basic = f"Bearer {TOKEN}".encode(), b"Basic " + b64encode(f"me:{TOKEN}".encode())
    assert statuses(service) == {401}
    for wrong in bearer[:-1], b"Bearer", b"Basic !", b"Basic " + b64encode(b"me:"), b"Bearer \xff":
        assert statuses(service, Authorization=wrong) == {401}
    for right in bearer, basic:
        assert statuses(service, Authorization=right, Host="192.0.2.1:8080") == {200}
    assert statuses(service, Authorization=bearer, Host="other.example") == {403}
    assert TOKEN not in service.command.errors


def test_a_browser_logs_in_with_the_token_as_its_password(serve, browser, monkeypatch):
    monkeypatch.setenv("STREAMHMM_HTTP_TOKEN", "of-our-own\r")  # as a Windows file leaves it
    service = serve()
    service.headers = {"Authorization": "Bearer of-our-own"}
    service.send(*readings("pump1", [1]))
    with browser.new_context(http_credentials={"username": "", "password": "of-our-own"}) as user:
        page = user.new_page()
        page.goto(service.url)
        assert page.text_content("#timeline a") == "pump1"


def test_a_malformed_request_is_refused_and_not_logged(serve):
    service = serve()
    assert service.ask("/", Cookie="a" * 20_000).status == 400
    assert "request" not in service.command.stop().errors


def test_mistakes_in_the_flags_are_named(start, pump_file):
    def errors(*flags, code):
        return start("run", "tcp://:0", "--model", pump_file, *flags).ended(code).errors

    assert "give HOST:PORT" in errors("--http", "localhost", code=2)
    assert "need --http" in errors("--metrics-per-sensor", code=2)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot serve the dashboard" in errors("--http", taken.getsockname()[1], code=1)
