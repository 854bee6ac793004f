import json

import numpy as np

from streamhmm.formats.tables import Batch, Table, TableOptions
from tests.motors import motor


def read(tmp_path, lines, model=None, **options):
    (path := tmp_path / "a.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    table = Table(path, TableOptions(**options), model)
    return table.channels, Batch.join(list(table))


def test_a_block_is_a_row_for_each_sample(tmp_path):
    block = {"key": "m", "seq": 4, "rate": 4, "a": {"x": ["n/a", None, 3]}, "mode": "on"}
    lines = [{"time": f"1970-01-02T00:00:0{n}Z"} | block for n in range(2)]
    channels, found = read(tmp_path, lines, labels="mode")
    assert (channels, found.keys[0], set(found.given_labels)) == (("a.x",), "m", {"on"})
    assert (found.times - 86_400).tolist() == [0, 0.25, 0.5, 1, 1.25, 1.5]
    np.testing.assert_array_equal(found.values.ravel(), [np.nan, np.nan, 3] * 2)


def test_with_no_rate_samples_are_a_step_apart_and_a_bad_block_costs_only_itself(tmp_path):
    lines = [{"time": 5, "shake": [1, 2], "volts": 3}, {"time": 6, "shake": [1], "rate": -1}]
    _, found = read(tmp_path, lines, motor(30))
    assert (found.times.tolist(), [row.line for row in found.bad]) == ([5, 5.001], [2])


def test_a_list_beside_single_numbers_is_no_block(tmp_path):
    _, found = read(tmp_path, [{"Power": [n, 2], "Total": n / 3} for n in range(5)])
    assert found.lines.tolist() == [1, 2, 3, 4, 5]
