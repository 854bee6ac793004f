"""A model with a window, on the dashboard and in the report."""

import json
import socket

import numpy as np
import pytest
from playwright.sync_api import expect

from streamhmm.cli.main import main
from tests.motors import motor, vibration
from tests.web.services import START

pytestmark = pytest.mark.slow


@pytest.fixture
def motor_file(tmp_path):
    motor(30, 180).save(path := tmp_path / "motor.model")
    return path


def test_the_dashboard_says_what_each_state_is_like(serve, page, motor_file):
    service, X = serve(model=motor_file), vibration(30, 180, each=800)
    port = int(service.command.errors.split("ready: ")[1].split()[0].rpartition(":")[2].strip(","))
    with socket.create_connection(("127.0.0.1", port)) as sender:
        block = {"key": "m", "time": START, "shake": X.ravel().tolist()}
        sender.sendall(json.dumps(block).encode() + b"\n")
    page.goto(service.url)
    page.click("#timeline a")
    expect(page.locator("#shares tr")).to_contain_text(["in Hz 30", "in Hz 180"], timeout=30_000)
    sensor = service.json("/api/sensor", key="m")
    assert sum(sensor["counts"]) == pytest.approx(len(X), abs=32)
    assert None not in sensor["history"]["smoothed"][0][-500:-19]


def test_the_report_does_too(page, motor_file, tmp_path):
    X, data, output = vibration(30, 180, 30), tmp_path / "data.csv", tmp_path / "report.html"
    table = np.column_stack([START + np.arange(len(X)) / 1000, X])
    np.savetxt(data, table, "%.3f", ",", header="time,shake", comments="")
    assert main(["report", str(data), "--model", str(motor_file), "-o", str(output)]) == 0
    page.goto(output.as_uri())
    page.wait_for_selector("body[aria-busy=false]")
    expect(page.locator("#states tr").first).to_contain_text("shake: strongest, in Hz")
    expect(page.locator("#states tr td:nth-last-child(2)")).to_have_text(["30", "180"])
