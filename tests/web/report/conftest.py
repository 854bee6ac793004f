import json
import logging
import re

import pandas as pd
import pytest

from streamhmm.cli.main import main

START = 1_772_582_400  # 2026-03-04T00:00:00Z


class Report:
    def __init__(self, path):
        self.path = path
        self.data = json.loads(re.search('id="data">(.*?)</script>', path.read_text("utf-8"))[1])

    def open_in(self, page):
        page.goto(self.path.as_uri())
        page.wait_for_selector("body[aria-busy=false]")
        return page


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Runs the command on a model and columns. The column "time" is in seconds from `START`."""
    monkeypatch.setattr(logging.getLogger("streamhmm"), "handlers", [])  # main sets its own

    def report(model, columns, *flags):
        frame = pd.DataFrame(columns)
        if "time" in frame:
            frame["time"] += START
        data, saved, output = (tmp_path / name for name in ("data.csv", "a.model", "report.html"))
        frame.to_csv(data, index=False, na_rep="NA")
        model.save(saved)
        assert main(["report", str(data), "--model", str(saved), "-o", str(output), *flags]) == 0
        return Report(output)

    return report
