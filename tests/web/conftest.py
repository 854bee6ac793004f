"""Pages are tested in the Chromium on PATH."""

import shutil
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from streamhmm import HMM, Gaussian
from tests.web.services import Service


# Not for the whole session: while Playwright runs, no other event loop can in this thread.
@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("there is no chromium on PATH: install it, as with apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def problems():
    """What has gone wrong in the page. A test that expects something here takes it out."""
    return []


@pytest.fixture
def page(browser, problems):
    """A page that may log no error and ask nothing of another machine."""

    def on_console(message):
        if message.type == "error":
            problems.append(message.text)

    def on_request(request):
        if urlsplit(request.url).hostname not in (None, "127.0.0.1"):
            problems.append(f"asked for {request.url}")

    with browser.new_context(locale="en-GB", timezone_id="UTC") as context:
        page = context.new_page()
        page.on("console", on_console)
        page.on("request", on_request)
        page.on("pageerror", lambda error: problems.append(str(error)))
        yield page
    assert problems == []


@pytest.fixture
def serve(start, pump_file):
    """Starts a service that listens for readings on TCP."""

    def serve(*flags, model=pump_file, http="127.0.0.1:0", state=None):
        flags += ("--model", model) if model else ()
        flags += ("--state", state) if state else ("--no-state",)
        return Service(start("run", "tcp://:0", "--http", http, "--lag", 3, *flags).ready())

    return serve


@pytest.fixture
def plant(start, pump_file, tmp_path):
    """A service with three routes, whose sources are numbered in this order."""
    emission = Gaussian([[4, 0], [3, 90], [8, 300]], [[1, 4], [1, 25], [1, 100]])
    names = {"states": ["rest", "cooling", "defrost"], "channels": ["celsius", "watts"]}
    HMM([1 / 3] * 3, 0.01 + 0.97 * np.eye(3), emission, **names).save(tmp_path / "fridge.model")
    (config := tmp_path / "plant.toml").write_text(f"""
        state = "plant.state"
        http = "127.0.0.1:0"
        metrics_per_sensor = true
        [routes.pumps]
        sources = ["tcp://:0"]
        model = "{pump_file}"
        [routes.fridges]
        sources = ["tcp://127.0.0.1:0"]
        model = "fridge.model"
        [routes.plugs]
        sources = ["tcp://localhost:0"]
    """)
    return Service(start("run", "--config", config).ready())
