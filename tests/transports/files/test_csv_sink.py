"""A CSV file of records keeps the columns that it was begun with."""

import csv
from contextlib import closing

import pytest

from streamhmm.formats.records import Record
from streamhmm.transports.files import sink as file_sink
from streamhmm.transports.files.sink import FileSink

STATES, SHARES = ["off", "on"], {"off": 0.25, "on": 0.75}
ALARM = Record(
    *("alarm", "pump", 7, None, "on", SHARES, 9.5, True),
    channels=("amps", "heat"),
    route="pumps",
    kind="level",
    message='amps is 9, "usually" 1',
)
FIRST_RELEASE = (
    "type,key,index,time,state,confidence,surprise,alarm,previous,channels,P(off),P(on)\n"
    "smoothed,pump,6,,on,0.75,1.5,false,,,0.25,0.75\n"
)


def write(path, records, types=("alarm",), states=STATES, routed=False):
    with closing(FileSink(path, frozenset(types), states, routed)) as sink:
        sink.open()
        sink.write(records)
    return path.read_text()


def test_further_fields_follow_the_probabilities(tmp_path):
    stale = Record("stale", "fan", -1, None, None, alarm=False, route="fans")
    text = write(tmp_path / "out.csv", [ALARM, stale], ["alarm", "stale"], routed=True)
    assert text.splitlines() == [
        FIRST_RELEASE.partition("\n")[0] + ",route,kind,message",
        'alarm,pump,7,,on,0.75,9.5,true,,"amps, heat",0.25,0.75,pumps,level,'
        '"amps is 9, ""usually"" 1"',
        "stale,fan,-1,,,,,false,,,,,fans,,",
    ]


@pytest.mark.parametrize("states", [STATES, STATES[::-1], []])
def test_a_file_of_the_first_release_goes_on(tmp_path, caplog, states):
    (path := tmp_path / "out.csv").write_text(FIRST_RELEASE)
    added = 'alarm,pump,7,,on,0.75,9.5,true,,"amps, heat",0.25,0.75\n'
    assert write(path, [ALARM], states=states) == FIRST_RELEASE + added
    assert "no column for kind, message" in caplog.text


@pytest.mark.parametrize(
    ("change", "column"),
    [
        ({"states": ["off", "busy"]}, r"P\(busy\)"),
        ({"routed": True}, "route"),
        ({"types": ["notice"]}, "kind"),
    ],
)
def test_a_file_that_cannot_hold_the_records_is_refused_and_left_as_it_is(tmp_path, change, column):
    (path := tmp_path / "out.csv").write_text(FIRST_RELEASE + "smoo")
    with pytest.raises(ValueError, match=f"no column for {column}.*move it away"):
        write(path, [ALARM], **change)
    assert path.read_text() == FIRST_RELEASE + "smoo"


@pytest.mark.parametrize("length", [0, 6, 75])
def test_a_header_that_a_kill_cut_short_is_written_again(tmp_path, length):
    (path := tmp_path / "out.csv").write_text(FIRST_RELEASE[:length])
    (row,) = csv.DictReader(write(path, [ALARM]).splitlines())
    assert (row["P(on)"], row["message"]) == ("0.75", ALARM.message)


def test_making_a_sink_touches_nothing_and_a_new_files_folder_is_synced(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(file_sink, "sync_folder", synced.append)
    FileSink(tmp_path / "out.csv", frozenset(["alarm"]), STATES).close()
    assert not list(tmp_path.iterdir())
    for _ in range(2):
        write(tmp_path / "out.csv", [ALARM])
    assert synced == [tmp_path.resolve()]
