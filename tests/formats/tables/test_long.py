import numpy as np
import pytest

HOME_ASSISTANT = """entity_id,state,last_changed
sensor.hum,40,1970-01-01T00:00:10.004Z
sensor.hum,unavailable,1970-01-01T00:00:20.004Z
sensor.hum,42,1970-01-01T00:00:40.000Z
sensor.temp,20.5,1970-01-01T00:00:10.000Z
sensor.temp,21.5,1970-01-01T00:00:20.000Z
sensor.temp,19,1970-01-01T00:00:30.000Z
"""


def influx(*series):
    lines = []
    for table, (field, host, values) in enumerate(series):
        lines += [
            "#group,false,false,true,true,false,false,true,true,true",
            "#datatype,string,long,dateTime,dateTime,dateTime,double,string,string,string",
            "#default,_result,,,,,,,,",
            ",result,table,_start,_stop,_time,_value,_field,_measurement,host",
        ]
        span = "1970-01-01T00:00:00Z,1970-01-02T00:00:00Z"
        for second, value in enumerate(values):
            lines.append(
                f",,{table},{span},1970-01-01T00:00:0{second}Z,{value},{field},pump,{host}"
            )
        lines.append("")
    return "\r\n".join(lines)


def test_home_assistants_entities_are_channels(read):
    table, readings = read(HOME_ASSISTANT)
    assert table.channels == ("sensor.hum", "sensor.temp")
    assert readings.times.tolist() == [10, 20, 30, 40]
    np.testing.assert_equal(
        readings.values, [[40, 20.5], [np.nan, 21.5], [np.nan, 19], [42, np.nan]]
    )


def test_one_entity_can_be_picked(read):
    assert read(HOME_ASSISTANT, channels=("sensor.temp",))[1].values.tolist() == [
        [20.5],
        [21.5],
        [19],
    ]


def test_entities_can_be_sensors(read, model_of):
    for _, readings in (
        read(HOME_ASSISTANT, key="entity_id"),
        read(HOME_ASSISTANT, model_of("state")),
    ):
        assert readings.keys.tolist() == ["sensor.hum"] * 3 + ["sensor.temp"] * 3
        assert readings.values[-1].tolist() == [19]


def test_influx_fields_are_channels_and_tags_are_keys(read):
    series = [
        ("amps", "a", [1, 2]),
        ("amps", "b", [3, 4]),
        ("rpm", "a", [5, 7]),
        ("rpm", "b", [9, 8]),
    ]
    table, readings = read(influx(*series))
    assert table.channels == ("amps", "rpm")
    assert readings.keys.tolist() == ["a", "b", "a", "b"]
    assert readings.times.tolist() == [0, 0, 1, 1]
    assert readings.values.tolist() == [[1, 5], [3, 9], [2, 7], [4, 8]]
    assert not readings.bad


def test_line_protocol_of_several_measurements_needs_its_channels(read, model_of):
    content = "cpu,host=pi idle=9 1\nplug,name=a power=3 1\nplug,name=b power=4 2\n"
    with pytest.raises(ValueError, match=r"share no field: .*idle, power with --channels"):
        read(content)
    _, readings = read(content, model_of("power"), key="name")
    assert (readings.sensors, readings.values.tolist(), readings.bad) == (
        ["a", "b"],
        [[3], [4]],
        [],
    )
    assert read("m power=3\n", model_of("power"))[1].values.tolist() == [[3]]
