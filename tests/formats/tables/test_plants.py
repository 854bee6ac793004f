"""Tables as historians, loggers, radios and serial monitors write them."""

import io
import json
import random
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import openpyxl
import pytest

from streamhmm.formats.tables import Batch, Table
from streamhmm.service.config import Route
from tests.formats.tables.test_streams import Pipe

START, ROWS = datetime(2026, 3, 14, 11, 50, tzinfo=UTC), 60
MOMENTS = [START + timedelta(seconds=40 * n) for n in range(ROWS)]
EPOCH = [moment.timestamp() for moment in MOMENTS]
NOISE = np.random.default_rng(0).normal(0, 0.1, (2, ROWS))
A, B = (NOISE + np.arange(ROWS) // 15 % 2 * [[4], [-2]] + [[1], [21]]).round(2).tolist()


def lines(head, *forms, foot=""):
    """Each form for each reading. `u` is a moment that is a few seconds after `t`."""
    rows = (
        form.format(
            t=t,
            u=t + timedelta(seconds=7),
            iso=f"{t:%Y-%m-%dT%H:%M:%S}",
            e=int(t.timestamp()),
            s=40 * n,
            ms=40_000 * n + n * n % 70 + 5000,
            noisy=n * 7919 % 101,
            n=n,
            a=A[n],
            b=B[n],
        )
        for n, t in enumerate(MOMENTS)
        for form in forms
    )
    return "\n".join([*filter(None, [head]), *rows, foot])


OBJECTS = [{"time": e, "a": a, "b": b} for e, a, b in zip(EPOCH, A, B, strict=True)]
LVM = (
    "LabVIEW Measurement\t\nWriter_Version\t2\nTime\t11:00:00.5\n***End_of_Header***\t\n\t\n"
    "Channels\t2\t\t\nSamples\t60\t60\t\nY_Unit_Label\tbar\tA\t\nX_Dimension\tTime\tTime\t\n"
    "X0\t0.0E+0\t0.0E+0\t\nDelta_X\t40.0\t40.0\t\n***End_of_Header***\t\t\t\n"
)
TWO_CHANNELS = {
    "wincc": lines(
        '"VarName";"TimeString";"VarValue";"Validity";"Time_ms"',
        '"a";"{t:%d.%m.%Y %H:%M:%S}";{a};1;460954{s:05},5',
        '"b";"{t:%d.%m.%Y %H:%M:%S}";{b};1;460954{s:05},5',
        foot='"$RT_OFF$";"14.03.2026 13:00:00";0;2;46095999999,5\n"$RT_COUNT$";121;;;\n',
    ),
    "ge": lines(
        "[Data]\nTagname,TimeStamp,Value,DataQuality", "a,{iso},{a},Good", "b,{iso},{b},Good"
    ),
    "pi": lines("tag,time,value,status,questionable", "a,{iso},{a},0,False")
    + lines("", "b,{iso},{b},0,False"),
    "ignition": lines("tagpath,t_stamp,floatvalue,quality", "a,{e}000,{a},192", "b,{e}000,{b},192"),
    "ignition's own table": lines(
        "tagpath,intvalue,floatvalue,stringvalue,dataintegrity,t_stamp",
        "a,NULL,{a},NULL,192,{e}000",
        "b,{b},NULL,NULL,192,{e}000",
    ),
    "timestream": lines(
        "device,measure_name,time,measure_value::double", "p,a,{iso},{a}", "p,b,{iso},{b}"
    ),
    "a type of value": lines("time,device_id,type,value", "{e},7,a,{a}", "{e},7,b,{b}"),
    "a date and an hour's parts": lines("YYYYMMDD,hh,mm,ss,a,b", "{t:%Y%m%d,%H,%M,%S},{a},{b}"),
    "a sign apart": lines("Number,Date&Time,a,b", "{n},{iso},+ {a},+  {b}"),
    "json columns": json.dumps({"lat": 52.5, "time": EPOCH, "a": A, "b": B}, indent=1),
    "json under a comment": "// pump 7\n" + json.dumps(OBJECTS, indent=2),
    "json with object ids": lines(
        "", '{{"_id":{{"$oid":"{noisy:024x}"}},"ts":{e},"a":{a},"b":{b}}}'
    ),
    **{
        f"ticks from the year {year}": "Timestamp,a,b\n"
        + "".join(
            f"{(t - datetime(year, 1, 1, tzinfo=UTC)).total_seconds():.0f}0000000,{a},{b}\n"
            for t, a, b in zip(MOMENTS, A, B, strict=True)
        )
        for year in (1, 1601)
    },
    "matlab": "datenum,a,b\n"
    + "".join(f"{e / 86400 + 719_529:.8f},{a},{b}\n" for e, a, b in zip(EPOCH, A, B, strict=True)),
    "labview": "LabVIEW time,a,b\n"
    + "".join(f"{e + 24_107 * 86400},{a},{b}\n" for e, a, b in zip(EPOCH, A, B, strict=True)),
    "senml": lines("", '[{{"bt":{e}.5,"t":-0.5,"n":"a","v":{a}}},{{"t":-0.5,"n":"b","v":{b}}}]'),
    "wonderware": lines(
        "DateTime,TagName,Value,vValue,Quality,QualityDetail,OPCQuality",
        "{iso},a,{a},{a},0,192,192",
        "{iso},b,{b},{b},0,192,192",
    ),
    "wincc 7": lines(
        "ValueName;Timestamp;RealValue;Quality;Flags",
        "a;{iso};{a};128;8392",
        "b;{iso};{b};128;8392",
    ),
    "a logger's": lines("", "{t:%Y-%m-%d %H:%M:%S},000 INFO pump: a={a} b={b}"),
    "factorytalk": lines(
        ";Date,Time,Millitm,Tagname,Value,Status,Marker",
        "{t:%m/%d/%Y,%H:%M:%S},0,a,{a},,",
        "{t:%m/%d/%Y,%H:%M:%S},0,b,{b},,",
    ),
    "tags with numbers": lines("time,tag_id,tag,value", "{e},7,a,{a}", "{e},9,b,{b}"),
    "sensors in two units": lines("time,sensor,value,unit", "{e},a,{a},A", "{e},b,{b},°C"),
    "a quality for each": lines("time,a,a Quality,b,b Quality", "{iso},{a},192,{b},192"),
    "line protocol": lines("# DML", "pump,hall=1 a={a} {e}000000000")
    + lines("", "pump,hall=1 b={b} {e}000000000"),
    "six columns": lines("Year;Month;Day;Hour;Minute;Second;a;b", "{t:%Y;%m;%d;%H;%M;%S};{a};{b}"),
    "a buoy's": lines(
        "#YY MM DD hh mm ss a b\n#yr mo dy hr mn s m m", "{t:%Y %m %d %H %M %S} {a} {b}"
    ),
    "smallest first": lines(
        "Second,Minute,Hour,Day,Month,Year,a,b", "{t:%S,%M,%H,%d,%m,%Y},{a},{b}"
    ),
    "in colour": lines("", "{iso} \x1b[0;32mI (5) pump: a={a} b={b}\x1b[0m"),
    "in German": lines("Tag;Monat;Jahr;Uhrzeit;a;b", "{t:%d;%m;%y;%H:%M:%S};{a};{b}"),
    "day of year": lines("Year,DOY,HHMM,Seconds,a,b", "{t:%Y,%j,%H%M,%S},{a},{b}"),
    "packed": lines("Date,Time,a,b", "{t:%Y%m%d,%H%M%S},{a},{b}"),
    "date and parts": lines("date,hour,min,sec,a,b", "{t:%Y-%m-%d,%H,%M,%S},{a},{b}"),
    "second clocks": lines("a,Zeitstempel,uptime,b,unix,ticks", "{a},{iso},{ms},{b},{e},{ms}"),
    "a date that is a remark": lines("installed,ts,a,b", "2020-01-01 10:00:00,{e},{a},{b}"),
    "two times that agree": lines("start,end,a,b", "{iso},{u:%Y-%m-%d %H:%M:%S},{a},{b}"),
    "an id for each row": lines("id,time,a,b,entry_id", "{ms},{iso},{a},{b},{noisy}"),
    "figures above": lines("Rate,Gain,Range\n1000,2,5\n\nTime,a,b", "{iso},{a},{b}"),
    "bare figures above": lines("60,2,0.5\n1,1,1\ntime,a,b", "{e},{a},{b}"),
    "details above": lines("Start time,Stop time,Run\nScans:,60,1\nWhen,a,b", "{iso},{a},{b}"),
    "arduino": lines("Booting\n", "{iso}.000 -> a:{a},b:{b}", foot="Lost WiFi, try 2"),
    "arduino with a header": lines("11:00:00.000 -> a,b", "{iso}.000 -> {a},{b}"),
    "putty": lines("=~=~ PuTTY log 2026.03.14 =~=~\nrst:0x1", "[{iso}] a={a} C  b={b} %"),
    "a line each": lines("Baud: 9600", "{iso} a: {a} *C", "{iso} b: {b} hPa", "-----"),
    "json array": json.dumps(OBJECTS, indent=2),
    "json array, an object a line": "[" + ",\n".join(map(json.dumps, OBJECTS)) + "]",
    "json objects": "\n".join(json.dumps(each, indent=1) for each in OBJECTS),
    "json answer": json.dumps({"channel": {"id": 9}, "feeds": OBJECTS, "more": None}, indent=2),
    "json answer on a line": json.dumps({"ok": True, "data": OBJECTS}),
    "json from firmware": lines("", '{{"time":{e},"a":{a},"b":{b},"c":"x nan","d":[]}}\0'),
    "json metrics": lines(
        "",
        '{{"timestamp":{e}000,"metrics":[{{"name":"a","value":{a}}},{{"name":"b","value":{b}}}]}}',
    ),
    **{
        spelling: lines("time;a;b", "{t:" + spelling + "};{a};{b}")
        for spelling in (
            "%Y-%m-%d_%H-%M-%S",
            "%Y-%m-%d-%H.%M.%S.000000",
            "%Y%m%d_%H%M%S",
            "%d.%m.%Y %H.%M.%S",
            "%d.%m.%Y %H:%M:%S:000",
            "%d/%b/%Y:%H:%M:%S +0000",
            "%d. März %Y %H:%M:%S",
            "DT#%Y-%m-%d-%H:%M:%S",
            "%Y年%m月%d日 %H:%M:%S",
        )
    },
}
UNNAMED = {
    "time, then a space": lines("", "{t:%m/%d/%Y %H:%M:%S} {a}C, {b}C"),
    "time, then an arrow": lines("", "{iso} -> {a}\t{b}"),
    "tags that are numbers": lines(
        "DateAndTime,Millitm,TagIndex,Val", "{iso},0,1,{a}", "{iso},0,2,{b}"
    ),
    "registers": lines("time,device_id,register,value", "{e},7,40001,{a}", "{e},7,40003,{b}"),
    "a short header": lines("time\tTemperatures", "{iso}\t{a}\t{b}\t"),
    "no name for the time": lines("a,b", "{iso},{a},{b}"),
    "six columns with no names": lines("", "{t:%Y %m %d %H %M %S} {a} {b}"),
    "a key, then a time": lines("", "north {iso} {a} {b}"),
    "lists": json.dumps([list(each.values()) for each in OBJECTS], indent=1),
    "a list in json": lines("", '{{"Time":"{iso}","E":{{"Power":[{a},{b}],"id":{n}}}}}'),
}


@pytest.mark.parametrize("name", [*TWO_CHANNELS, *UNNAMED])
def test_a_table_gives_its_readings(read, name):
    table, readings = read((TWO_CHANNELS | UNNAMED)[name])
    assert name in UNNAMED or table.channels == ("a", "b")
    assert readings.values.T.tolist() == [A, B]
    assert (readings.times.tolist(), len(readings.sensors), readings.bad) == (EPOCH, 1, [])


@pytest.mark.parametrize("name", ["arduino", "putty", "a line each", "json array", "line protocol"])
def test_a_stream_gives_them_too(model_of, name):
    content = TWO_CHANNELS[name]
    if name == "line protocol":
        content = lines("", "pump,hall=1 a={a},b={b} {e}")
    table = Table(Pipe(*content.splitlines(keepends=True)), model=model_of("a", "b"))
    assert Batch.join(list(table)).values.T.tolist() == [A, B]


@pytest.mark.parametrize(
    ("names", "parts"),
    [
        ("sec,nanosec", 10**9),
        ("header.stamp.sec,header.stamp.nanosec", 10**9),
        ("ts.seconds,ts.nanos", 10**9),
        ("tv_sec,tv_usec", 10**6),
        ("time,ms", 1000),
    ],
)
def test_a_count_of_seconds_takes_its_fraction(read, names, parts):
    rows = (f"{a},{EPOCH[0] + n // 4:.0f},{n % 4 * parts // 4}\n" for n, a in enumerate(A))
    for options in ({}, {"time": names}):
        table, readings = read(f"a,{names}\n" + "".join(rows := list(rows)), **options)
        assert (table.channels, len(readings.sensors)) == (("a",), 1)
        assert readings.times.tolist() == [EPOCH[0] + n / 4 for n in range(ROWS)]


@pytest.mark.parametrize("name", ["ms", "us", "NS", "response_time_ms", "rssi"])
def test_a_name_alone_takes_no_channel_away(read, name):
    table, readings = read(lines(f"time,{name},a", "{e},{noisy},{a}"))
    assert (table.channels, readings.times.tolist()) == ((name, "a"), EPOCH)


def test_how_a_radios_copies_were_heard_is_no_channel(read):
    copies = (f"{{e}}.{n},{{a}},-6{n}.5,{{noisy}}.{n},433.9{n}" for n in range(3))
    assert read(lines("time,a,rssi,snr,freq", *copies))[0].channels == ("a",)


def test_a_type_that_lasts_is_no_tag(read):
    content = lines("time,value,type", "{e},{a},idle") + lines("", "{e}9,{b},run")
    assert read(content)[0].channels == ("value",)


@pytest.mark.parametrize(
    "content",
    [
        lines("timeMs,a,b", "{s}000,{a},{b}"),
        lines("TimeUS,a,b", "{s}000000,{a},{b}"),
        lines("Time (mS),a,b", "{s}000,{a},{b}"),
        lines(LVM + "X_Value\ta\tb\tComment", "\t{a}\t{b}"),
        lines("X,a,b,Start,Increment,\nSequence,Volt,Volt,-6.0e-03,4.0e+01", "{n},{a},{b},"),
        lines("Sample Interval,40000 ms\n\na,b", "{a},{b}\n"),
        lines("Sample Interval,40000,ms\n\na,b", "{a},{b}"),
        lines("Sampling Period [msec],4e4\n\na,b", "{a},{b}"),
    ],
    ids=range(8),
)
def test_the_header_gives_the_unit_or_the_step_of_time(read, content):
    table, readings = read(content)
    assert (table.channels, readings.values.T.tolist(), readings.bad) == (("a", "b"), [A, B], [])
    np.testing.assert_allclose(readings.times, 40 * np.arange(ROWS))


def test_a_model_finds_the_numbered_tags_that_it_was_fitted_on(read, model_of):
    content = lines("tagid,value,t_stamp", "1,{a},{e}", "40,{b},{e}")
    assert (channels := read(content)[0].channels) == ("tagid 1", "tagid 40")
    assert read(content, model_of(*channels))[1].values.T.tolist() == [A, B]
    assert read(content, channels=("40",))[1].values.T.tolist() == [B]


def test_details_beside_the_first_rows_are_no_channel(read):
    details = ["Record Length,6e+01", "Sample Interval,1e-05", "Source,CH1", *[","] * (ROWS - 3)]
    rows = (f"{detail},,{n / 1e5:.8f},{A[n]},\n" for n, detail in enumerate(details))
    _, readings = read("".join(rows))
    assert (readings.values.T.tolist(), readings.bad) == ([A], [])
    np.testing.assert_allclose(readings.times, np.arange(ROWS) / 1e5)


def counted_from(year, moment, name="time"):
    return f"{name},a\n{(moment - datetime(year, 1, 1, tzinfo=UTC)).total_seconds():.0f},1.5\n"


def test_ntps_seconds_are_known_by_their_name_or_since_labviews_are_yet_to_come(read):
    now, old = datetime.now(UTC).replace(microsecond=0), datetime(2015, 6, 1, tzinfo=UTC)
    assert read(counted_from(1900, now))[1].times.tolist() == [now.timestamp()]
    assert read(counted_from(1900, old, "ntp_time"))[1].times.tolist() == [old.timestamp()]
    assert read("ntp_time;a\n3 642 105 600;1.5\n")[1].times.tolist() == [old.timestamp()]


@pytest.mark.parametrize("year", [1900, 1904])
def test_seconds_that_fit_both_epochs_need_the_flag(read, year):
    content = counted_from(year, old := datetime(2015, 6, 1, tzinfo=UTC))
    with pytest.raises(ValueError, match="--epoch 1904 or --epoch 1900"):
        read(content)
    options = Route("pump.csv", epoch=year).table_options()
    assert read(content, epoch=options.epoch)[1].times.tolist() == [old.timestamp()]


def test_ten_digits_may_be_an_hour(read):
    _, readings = read("MESS_DATUM;a\n2026031423;1.5\n2026031500;2.5\n")
    assert readings.times.tolist() == [EPOCH[0] + 600 + 3600 * hours for hours in (11, 12)]


def test_a_long_array_on_one_line_is_no_long_line(read):
    assert len(read(json.dumps([{"a": 0.5, "note": "]" * 3000}] * 400))[1]) == 400


def test_a_bad_item_of_an_array_has_its_line(read):
    _, readings = read('[\n {\n  "a": 1\n },\n {\n  "a": oops\n },\n {\n  "a": nan\n }\n]\n')
    assert (readings.lines.tolist(), [row.line for row in readings.bad]) == ([2, 8], [5])


@pytest.mark.parametrize(
    "content",
    [
        lines(LVM + "X_Value\ta\tb\tComment", "{s}.0\t{a}\t{b}"),
        lines(LVM + "X_Value\ta\tb\tComment", "{s}.0\t{a}\t{b}").replace(".", ","),
        lines(LVM + "X_Value\ta\tb\tComment", "{s}.0\t{a}\t{b}").replace(
            "\n400.0", "\n\t\nSamples\t50\t50\t\nX0\t4.0E+2\t4.0E+2\t\n400.0"
        ),
    ],
    ids=["plain", "commas", "segments"],
)
def test_labviews_header_is_no_data(read, content):
    table, readings = read(content)
    assert (table.channels, table.units, readings.bad) == (("a", "b"), ("bar", "A"), [])
    assert (readings.values.T.tolist(), readings.times[-1]) == ([A, B], 40 * (ROWS - 1))


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (lines("time,model,id,channel,x", "{iso},TH,17,1,{a}", "{u},TH,203,2,{b}"), ["17", "203"]),
        (lines("time,id,x", *["{iso},17,{a}"] * 3, *["{u},203,{b}"] * 3), ["17", "203"]),
        (lines("time,slave_addr,x", "{iso},0,{a}", "{u},1,{b}"), ["0", "1"]),
        (lines("time,pump,x", "{iso},4,{a}", "{u},7,{b}"), ["4", "7"]),
        (lines("time,wo,x", "{iso},hall,{a}", "{u},roof,{b}"), ["hall", "roof"]),
        (lines("time,wo,x", "{iso},hall,{a}") + lines("", "{u},roof,{b}"), ["hall", "roof"]),
        (lines("time,nodeID,x", "{s},5,{a}", "9{s:05},6,{b}"), ["5", "6"]),
        (lines("time,tag,x,protocol", "{iso},p,{a},40", "{u},q,{b},12"), ["p", "q"]),
        (lines("id,x", "1,{a}") + lines("", "2,{b}"), ["1", "2"]),
        (lines("time,device,x", "{iso},p 1,{a}", "{u},p\xa01\u200b,{b}"), ["p 1"]),
        (lines("time,mode,x", "{iso},idle,{a}", "{u},run,{b}"), ["pump"]),
        (
            lines("time,site,pump,x", *(f"{{e}},{s},{p},{{a}}" for s in "NS" for p in "12")),
            ["N/1", "N/2", "S/1", "S/2"],
        ),
    ],
    ids=range(12),
)
def test_sensors_are_told_apart(read, content, keys):
    table, readings = read(content)
    assert (sorted(readings.sensors), table.channels) == (keys, ("x",))
    assert np.isfinite(readings.times).all() == content.startswith("time")


@pytest.mark.parametrize(
    ("head", "row"),
    [("time,signal,value", "{e},{noisy},{a}"), ("time,tag,value,b", "{e},p,{a},{b}")],
)
def test_names_alone_do_not_make_a_table_long(read, head, row):
    assert len(read(lines(head, row))[0].channels) == 2


def test_a_key_shows_even_if_the_file_is_sorted_by_it(read):
    rows = [f"{1.7e9 + n},{key},{n % 7}.5\n" for key in (31, 32) for n in range(70_000)]
    assert read("".join(["time,id,x\n", *rows]))[1].sensors == ["31", "32"]


def sorted_by(head, values, row="{a}"):
    return lines(head) + "".join(lines("", f"{value},{row}") for value in values)


@pytest.mark.parametrize(
    ("name", "keys"),
    [("unit", "123"), ("machine", "012"), ("unit_number", "74"), ("pump id", "12"), ("unit", "XY")],
)
def test_with_no_times_the_rows_may_be_sorted_by_their_machine(read, name, keys):
    table, readings = read(sorted_by(f"{name},a", keys))
    assert (table.channels, readings.values.ravel().tolist()) == (("a",), A * len(keys))
    assert readings.keys.tolist() == [key for key in keys for _ in A]


@pytest.mark.parametrize(("head", "name"), [("pump,b,a", "pump"), ("x,cycle,a", "x"), ("", "1")])
def test_what_could_also_be_a_setting_needs_the_flag(read, head, name):
    content = sorted_by(head, "123", "{b},{a}" if name == "pump" else "{n},{a}")
    with pytest.raises(ValueError, match=f"--key {name} or --key none"):
        read(content)
    assert read(content, key=name)[1].sensors == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("name", "values"), [("gear", "123"), ("pump", "01"), ("unit", "121"), ("motor", (0, 1200))]
)
def test_a_setting_or_a_switch_is_a_channel(read, name, values):
    assert read(sorted_by(f"{name},a", values))[0].channels == (name, "a")


@pytest.mark.parametrize("name", ["cycle_time", "t", "count", "sensor", "run time", "quality"])
def test_a_noisy_whole_number_is_a_channel(read, name):
    table, readings = read(lines(f"{name},a", "{noisy},{a}"))
    assert (table.channels, np.isnan(readings.times).all()) == ((name, "a"), True)


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (lines("time,x,a", "{iso},17,{a}", "{u},203,{b}"), "--key x or --key none"),
        (lines("time,a", "{b},{a}"), "backwards and forwards.*--time none or --time time"),
        (
            "sent,seen,a\n"
            + "".join(f"{t},{START + (t - START) * n},1.5\n" for n, t in enumerate(MOMENTS)),
            "--time sent or --time seen",
        ),
        (lines("log_time,a", "w11 d6 {t:%H%M%S},{a}"), "holds no times"),
    ],
    ids=range(4),
)
def test_where_no_reading_is_clearly_best_the_flag_is_named(read, content, advice):
    with pytest.raises(ValueError, match=advice):
        read(content)


def test_a_stream_stops_when_its_rows_show_a_key():
    content = lines("", '{{"time":{e},"id":17,"x":{a}}}', '{{"time":{e}.5,"id":203,"x":{b}}}')
    with pytest.raises(ValueError, match="--key id or --key none"):
        list(Table(Pipe(*content.splitlines(keepends=True))))


def test_a_stream_stops_as_soon_as_its_ids_come_round():
    pipe = Pipe(*lines("time,id,x", "{e},17,{a}", "{e}.5,203,{b}").splitlines(keepends=True))
    with pytest.raises(ValueError, match="--key id or --key none"):
        list(Table(pipe))
    assert pipe.reads <= 5


def test_a_streams_row_numbers_are_no_key():
    pipe = Pipe(*lines("time,id,x", "{e},{n},{a}").splitlines(keepends=True))
    assert len(Batch.join(list(Table(pipe)))) == ROWS


@pytest.mark.parametrize("bad", [{"q": False}, {"quality": "BAD"}, {"status": "Uncertain_Stale"}])
def test_a_metric_of_bad_quality_is_missing(read, bad):
    metrics = [{"name": "a", "value": 0} | bad, {"name": "b", "value": 2, "quality": "Good"}]
    np.testing.assert_equal(read(json.dumps(metrics), channels=("a", "b"))[1].values, [[np.nan, 2]])


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Quality", "Good", "Bad_NoComm"),
        ("Quality", 192, 0),
        ("Status", 0, 248),
        ("Status", 0, -248),
        ("Quality", "0xC0", "0x18"),
        ("Quality", 192.0, 0.0),
        ("StatusCode", "0x00000000", "0x80050000"),
        ("Validity", 1, 0),
    ],
)
def test_a_value_of_bad_quality_is_missing(read, name, good, bad):
    rows = "".join(f"a,{n},{n}.5,{bad if n == 1 else good}\n" for n in range(3))
    for options in ({}, {"key": "tag"}):
        _, readings = read(f"tag,time,value,{name}\n{rows}", **options)
        np.testing.assert_equal(readings.values, [[0.5], [np.nan], [2.5]])


@pytest.mark.parametrize(
    "content",
    [
        "power\n0.5 kW\n2.06 kW\n",
        "power\n500 W\n2.06kW\n",
        "power\nkW\n0.5\n2.06\n",
        "power,unit\n500,W\n2.06,kW\n",
        "power\n500\n2060\n",
        "power\n500\n2.06 K\n",
    ],
)
def test_units_are_converted_to_the_models(read, model_of, content):
    table, readings = read(content, model_of("power").replace(units="W"))
    assert (table.units, readings.values.ravel().tolist()) == (("W",), [500, 2060])


def test_a_unit_in_a_name_is_converted_or_refused(read, model_of):
    assert read("Power (kW)\n0.5\n", model_of("Power (W)"))[1].values.tolist() == [[500]]
    with pytest.raises(ValueError, match=r"the unit is '°F', which is not '°C'"):
        read("Temp [°F]\n70\n", model_of("Temp [°C]"))


def test_a_column_of_several_prefixes_is_in_the_plainest(read):
    table, readings = read("power\n2 kW\n2.5 kW\n40 W\n500 mW\n3 V\n")
    assert (table.units, readings.values.ravel().tolist()) == (("W",), [2000, 2500, 40, 0.5])
    assert [row.line for row in readings.bad] == [6]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.active.append(["Notes on pump", 7])
    for name, column in sheets.items():
        sheet = book.create_sheet(name)
        for row in [["Pump 7"], [], [None, "time", "a"]]:
            sheet.append(row)
        for moment, value in zip(MOMENTS, column, strict=True):
            sheet.append([None, moment.replace(tzinfo=None), value])
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_a_workbook_gives_its_one_sheet_of_readings(read):
    table, readings = read(workbook(north=A))
    assert (readings.times.tolist(), readings.values.ravel().tolist()) == (EPOCH, A)
    assert (table.channels, readings.lines[0]) == (("a",), 4)
    assert "the sheet is north" in table.describe()


def test_of_several_sheets_one_must_be_chosen(read, monkeypatch):
    with pytest.raises(ValueError, match="north, south hold numbers: choose with --sheet"):
        read(content := workbook(north=A, south=B))
    assert read(content, sheet="South")[1].values.ravel().tolist() == B
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(ValueError, match=r"streamhmm\[excel\]"):
        read(content)


def test_damage_gives_readings_or_a_value_error(tmp_path):
    rng, path, outcomes = random.Random(0), tmp_path / "pump.csv", set()
    for form in (TWO_CHANNELS | UNNAMED).values():
        damaged = bytearray(form.encode()[: rng.choice([300, 1500])])
        for _ in range(rng.randint(1, 12)):
            at = rng.randrange(len(damaged))
            damaged[at : at + rng.randint(0, 3)] = rng.choices(b'\n\0,;"=:.-e019 {[]}', k=2)
        path.write_bytes(damaged)
        try:
            list(Table(path))
            outcomes.add("read")
        except ValueError as error:
            outcomes.add("refused" if "pump.csv: " in str(error) else str(error))
    assert outcomes == {"read", "refused"}


def by_row(content, model=None):
    return Batch.join(list(Table(Pipe(*content.splitlines(keepends=True)), model=model)))


def test_sensors_that_share_times_and_have_no_key_are_refused(read):
    content = lines("time,x", "{e},{a}", "{e},{b}", "{e},4{a}")
    for way in (read, by_row):
        with pytest.raises(ValueError, match=r"several sensors.*--key none"):
            way(content)
    assert len(read(content, key="none")[1]) == 3 * ROWS


@pytest.mark.parametrize("rate", [2, 3, 10, 20, 100])
def test_a_fast_logger_with_a_coarse_clock_is_one_sensor(read, rate):
    at = np.arange(40 * rate)
    noise = np.random.default_rng(rate).normal(0, 0.1, len(at))
    waves = [20 * np.sin(at * np.pi / 5)] * (rate >= 10)
    for signal in (0, at // 50 % 2 * 5, noise.cumsum(), *waves):
        rows = (f"{EPOCH[0] + n // rate},{x:.3f}\n" for n, x in enumerate(signal + noise))
        assert len(read("time,x\n" + "".join(rows))[1]) == len(at)


def test_radios_of_two_models_may_share_an_id(read):
    others = (f"{{e}}.{n},Nexus,{n}0,{n}{{b}}" for n in range(2, 9))
    content = lines("time,model,id,x", "{e},Acurite,7,{a}", "{e}.1,Nexus,7,{b}", *others)
    _, readings = read(content)
    assert readings.values[readings.keys == "Acurite/7", 0].tolist() == A
    assert readings.values[readings.keys == "Nexus/7", 0].tolist() == B
    with pytest.raises(ValueError, match="--key model,id or --key id"):
        read(lines("time,model,id,x", "{e},Acme,7,{a}", "{e}.1,Nexus,7,{a}", "{e}.2,Nexus,9,{b}"))


def test_sensors_named_for_different_quantities_are_channels(read, model_of):
    forms = "{e},humidity,{a}", "{e},temperature,{b}"
    mingled = lines("time,sensor,value", *forms)
    for content in (mingled, lines("time,sensor,value", forms[0]) + lines("", forms[1])):
        table, readings = read(content)
        assert (table.channels, readings.values.T.tolist()) == (("humidity", "temperature"), [A, B])
    assert by_row(mingled, model_of(*table.channels)).values.T.tolist() == [A, B]
    assert read(mingled.replace("humidity", "flow_temp"))[0].channels == ("value",)


@pytest.mark.parametrize("name", ["sensor", "name"])
def test_letters_are_quantities_unless_among_other_letters(read, model_of, name):
    content = lines(f"time,{name},value", "{e},t,{b}", "{e},h,{a}", "{e},p,100{b}")
    table, readings = read(content)
    assert (table.channels, readings.values[:, ::2].T.tolist()) == (("h", "p", "t"), [A, B])
    assert by_row(content, model_of("h", "t")).values.T.tolist() == [A, B]
    fleet = lines(f"time,{name},value", *(f"{{e}},{letter},{{a}}" for letter in "hijpqt"))
    assert read(fleet)[1].sensors == list("hijpqt")


def test_unknown_names_of_values_far_apart_need_a_flag(read):
    content = lines("time,name,value", "{e},Wind,{b}", "{e},Druck,10{b}")
    with pytest.raises(ValueError, match=r"--key name; .*--channels 'Druck,Wind'"):
        read(content)
    assert read(content, channels=("Druck", "Wind"))[1].values[:, 1].tolist() == B
    assert read(content, key="name")[1].sensors == ["Wind", "Druck"]


@pytest.mark.parametrize("name", ["id", "pump", "x"])
@pytest.mark.parametrize("size", [40, 700])
def test_a_stream_stops_at_a_key_that_its_rows_are_sorted_by(model_of, name, size):
    rows = (f"{EPOCH[0] + n},{key},{key + A[n % ROWS]}\n" for key in (4, 70) for n in range(size))
    with pytest.raises(ValueError, match=f"--key {name} or --key none"):
        by_row(f"time,{name},a\n" + "".join(rows), model_of("a"))


def test_a_stream_stops_at_a_doubtful_key(model_of):
    with pytest.raises(ValueError, match="--key x or --key none"):
        by_row(lines("time,x,a", "{iso},17,{a}", "{u},203,{b}"), model_of("a"))


@pytest.mark.parametrize(
    "content",
    [
        lines("time_boot_ms,a,b", "{s}000,{a},{b}"),
        lines("X,a,b,Start,Increment,\nSequence,Volt,Volt,-6.0e-03,4.0e+01", "{n},{a},{b},"),
    ],
    ids=["mavlink", "rigol"],
)
def test_a_stream_has_the_elapsed_time_that_a_file_has(model_of, content):
    for readings in (by_row(content), by_row(content, model_of("a", "b"))):
        assert readings.values.T.tolist() == [A, B]
        np.testing.assert_allclose(readings.times, 40 * np.arange(ROWS))
