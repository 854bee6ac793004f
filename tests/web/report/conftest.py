import json
import logging
import re

import pandas as pd
import pytest

from streamhmm.cli.main import main

START = 1_772_582_400  # 2026-03-04T00:00:00Z


class Report:
    def __init__(self, path):
        self.path, self.text = path, path.read_text("utf-8")
        self.data = json.loads(re.search('id="data">(.*?)</script>', self.text)[1])

    def open_in(self, page):
        page.goto(self.path.as_uri())
        page.wait_for_selector("body[aria-busy=false]")
        return page

    def points(self, sensor=0, track=0):
        line = self.data["sensors"][sensor]["tracks"][track]["line"]
        return list(zip(line["x"], line["y"], strict=True))

    @property
    def verdict(self):
        return re.search('id="verdict"><h2>(.*?)</h2>', self.text)[1]


def rows(page, section):
    return page.locator(f"#{section} tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    )


def lanes(page):
    """The names of the chart's lanes, after that of the states."""
    return page.locator("#timeline .lane:not(.axis) .lane-name").all_text_contents()[1:]


def shown(page):
    """The chart's range."""
    return [float(page.get_attribute("#timeline", f"data-{end}")) for end in ("from", "to")]


@pytest.fixture
def command(monkeypatch):
    monkeypatch.setattr(logging.getLogger("streamhmm"), "handlers", [])  # main sets its own
    return lambda *arguments: main(list(map(str, arguments)))


@pytest.fixture
def saved(tmp_path):
    """A model and columns, as arguments. The column "time" is in seconds from `START`."""

    def saved(model, columns):
        frame = pd.DataFrame(columns)
        if "time" in frame:
            frame["time"] += START
        frame.to_csv(tmp_path / "data.csv", index=False, na_rep="NA")
        model.save(tmp_path / "a.model")
        return tmp_path / "data.csv", "--model", tmp_path / "a.model"

    return saved


@pytest.fixture
def report_of(command, tmp_path):
    def report_of(*arguments):
        assert command("report", *arguments, "-o", tmp_path / "report.html") == 0
        return Report(tmp_path / "report.html")

    return report_of


@pytest.fixture
def report(saved, report_of):
    return lambda model, columns, *flags: report_of(*saved(model, columns), *flags)
