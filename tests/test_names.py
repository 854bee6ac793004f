"""One name means one thing across the package."""

import re
from collections import Counter
from pathlib import Path

import streamhmm


def test_no_two_classes_have_one_name():
    source = "\n".join(f.read_text("utf-8") for f in Path(streamhmm.__file__).parent.rglob("*.py"))
    counts = Counter(re.findall(r"^class _?(\w+)", source, re.MULTILINE))
    assert counts["HMM"] == 1
    assert [name for name, count in counts.items() if count > 1] == []
