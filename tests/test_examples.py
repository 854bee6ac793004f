"""The programs in examples/, and the Python in the README and docs/, do run."""

import ast
import re
import subprocess
import sys
import threading
from itertools import cycle
from pathlib import Path

import pytest

from tests.brokers import PATIENCE

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^(<!-- not run: .*? -->\n+)?```python\n((?s:.*?))^```", re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text()
]
# Runs a page in which `await` may stand at the top level, as it may in a notebook.
RUN_PAGE = """
import ast, asyncio, sys
page = compile(sys.stdin.read(), sys.argv[1], "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if awaitable := eval(page, {"__name__": "__main__"}):
    asyncio.run(awaitable)
"""


def python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=PATIENCE, **options
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout


@pytest.fixture
def plant(embedded, pump):
    """A broker on which a pump publishes without end."""
    readings = cycle(pump.sample(500, rng=0)[1].ravel())
    done = threading.Event()

    def publish():
        while not done.wait(0.05):
            embedded.publish(
                [("plant/pump1/data", f'{{"amps": {next(readings)}}}') for _ in range(10)]
            )

    thread = threading.Thread(target=publish)
    thread.start()
    yield embedded
    done.set()
    thread.join()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_python_runs_as_one_script(page, request, tmp_path):
    text, script = page.read_text(), ""
    for block in BLOCK.finditer(text):
        ast.parse(block[2])
        if not block[1]:  # padded, so that a traceback gives the page's own line numbers
            script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n")) + block[2]
    if "mqtt" in script:
        port = request.getfixturevalue("plant").port
        script = re.sub(r"mqtt://[^/\s]+", f"mqtt://127.0.0.1:{port}", script)
        script = re.sub(r"aiomqtt\.Client\(.*?\)", f'aiomqtt.Client("127.0.0.1", {port})', script)
    python("-c", RUN_PAGE, page, input=script, cwd=tmp_path)


def test_the_embedded_service_goes_on_after_a_refusal_and_a_restart():
    output = python(ROOT / "examples/embedded_service.py")
    assert "'error'" in output
    assert "after a restart: pump1 {'index': 500," in output


def test_the_asyncio_application_sees_the_pump_start_and_stop():
    output = python(ROOT / "examples/asyncio_application.py")
    assert re.findall(r"pump1 is (\w+)", output) == ["idle", "running", "idle"]


def test_the_office_example_tells_occupied_from_empty(data):
    output = python(ROOT / "examples/office.py", data / "occupancy")
    assert float(re.search(r"([\d.]+)% of 9,752 minutes", output)[1]) >= 97.5


@pytest.mark.slow
def test_the_motor_example_names_each_speed_where_it_began_and_raises_an_alarm():
    output = python(ROOT / "examples/motor.py")
    states, starts = zip(*re.findall(r"motor1 is (\w+) from ([\d.]+) s", output), strict=True)
    assert states[:3] == ("slow", "fast", "medium")
    assert [*map(float, starts[:3])] == pytest.approx([0, 4, 8], abs=0.1)
    assert 12 < float(re.search(r"alarm at ([\d.]+) s: shake has a rhythm", output)[1]) < 13
