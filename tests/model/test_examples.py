"""The examples of classic uses give the right answers."""

import re
import runpy
from pathlib import Path

import pytest


@pytest.fixture
def output_of(capsys):
    def run(name):
        runpy.run_path(str(Path(__file__).parents[2] / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_cpg_islands_are_found(output_of):
    assert float(re.search(r"([\d.]+)% of 30,000", output_of("cpg_islands.py"))[1]) > 97


def test_a_word_is_tagged_by_its_neighbours(output_of):
    lines = output_of("part_of_speech.py").splitlines()
    assert lines[0] == "they/PRON water/VERB the/DET pump/NOUN"
    assert lines[2] == "we/PRON pump/VERB the/DET rusty/ADJ water/NOUN"


def test_the_beam_keeps_the_best_alignment(output_of):
    output = output_of("alignment.py")
    assert float(re.search(r"([\d.]+)% of 2,500", output)[1]) > 90
    assert "the same path as without it: True" in output
