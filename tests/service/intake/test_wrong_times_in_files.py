"""A file is sorted before its times are judged, and that must not hide a wrong one."""

import pytest

from streamhmm.formats.events import End
from streamhmm.formats.tables import Table, TableOptions
from streamhmm.transports.files.source import events_of
from tests.events import NOW
from tests.service.intake.feeding import found, intake

RIGHT = [*range(100), *range(7300, 7350)]


def read(path, times):
    path.write_text("time,watts\n" + "".join(f"{NOW + time},500\n" for time in times))
    table = Table(path, TableOptions(channels=("watts",)))
    events = [event for batch in table for event in events_of(batch, table)]
    return [
        item if isinstance(item, str) else item[0] for item in found(intake(), [*events, End()])
    ]


@pytest.mark.parametrize("way", [1, -1])
def test_wrong_times_neither_fill_a_silence_nor_make_one(tmp_path, way):
    wrong = {20: 3620, 21: -900, 50: 5 - NOW, 80: 80 - 86_400, 7320: 9000}
    times = [wrong.get(time, time) for time in RIGHT][::way]
    assert read(tmp_path / "k.csv", times) == [*RIGHT[:100], "stale k", *RIGHT[100:]]


def test_a_late_row_is_put_in_its_place(tmp_path):
    times = [*RIGHT[:40], *RIGHT[41:120], 40, *RIGHT[120:]]
    assert read(tmp_path / "k.csv", times) == [*RIGHT[:100], "stale k", *RIGHT[100:]]


@pytest.mark.parametrize("start", [3, 946_684_803])
@pytest.mark.parametrize("length", [15, 70])
def test_a_long_run_with_an_unset_clock_is_not_sorted_to_the_front(tmp_path, start, length):
    times = [start - NOW + n - 10 if 10 <= n < 10 + length else n for n in range(100)]
    assert read(tmp_path / "k.csv", times) == list(range(100))
