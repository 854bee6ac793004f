"""Each row of the table in docs/devices.md, among all else that its devices publish."""

import re
import shlex
from pathlib import Path

import pytest
from paho.mqtt.client import topic_matches_sub

from streamhmm.engine.readings import Readings
from streamhmm.service.intake.ledger import Silent
from tests.events import NOW
from tests.service.intake.feeding import BOILER, PLUG, found, intake, message, tick
from tests.sparkplug import metric, payload
from tests.topics import pattern, subscription

PAGE = (Path(__file__).parents[3] / "docs" / "devices.md").read_text()
TABLE = PAGE.partition("| Device | Topic | Flags |")[2].partition("\n\n")[0]
ROWS = {row[0]: row[1:] for row in re.findall(r"\| (.+?) \| `(.+?)` \| `(.+?)`", TABLE)}


def status(time, method="NotifyStatus", **params):
    return {
        "src": "shelly",
        "dst": "x/events",
        "method": method,
        "params": {"ts": NOW + time} | params,
    }


# By make: what is published, a second apart, and the readings that it should give.
TRAFFIC = {
    "Tasmota": (
        [
            ("tele/kiln/SENSOR", {"Time": "2026-03-04T12:00:00", "ENERGY": {"Power": 500}}),
            ("tele/kiln/STATE", {"Time": "2026-03-04T12:00:01", "POWER": "ON"}),
            ("tele/attic/SENSOR", '{"Time":"2026-03-04T12:00:02","DS18B20":{"Temperature":nan}}'),
            ("tele/gone/SENSOR", ""),
            (
                "tele/kiln/SENSOR",
                '{"Time":"2026-03-04T12:00:04","ENERGY":{"Power":1,"Factor":nan}}',
            ),
        ],
        [("kiln", 0, 500), ("kiln", 4, 1)],
    ),
    "Zigbee2MQTT": (
        [
            ("zigbee2mqtt/washer", {"power": 500, "state": "ON", "linkquality": 90}),
            ("zigbee2mqtt/cellar/dryer", {"power": 1, "state": "ON"}),
            ("zigbee2mqtt/hall", {"temperature": 21.5, "battery": 90, "time": "soon"}),
            ("zigbee2mqtt/hall/button", {"action": "single"}),
            ("zigbee2mqtt/hall/button/action", "single"),
            ("zigbee2mqtt/washer/set", {"power": 9}),
            ("zigbee2mqtt/washer/l1/set/power", {"power": 9}),
            ("zigbee2mqtt/cellar/dryer/get", {"power": ""}),
            ("zigbee2mqtt/washer/availability", "online"),
            ("zigbee2mqtt/washer/voltage", "230"),
            ("zigbee2mqtt/bridge/state", "online"),
            ("zigbee2mqtt/bridge/devices", [{"name": "power", "value": 9}]),
            ("zigbee2mqtt/bridge/response/device/options", {"power": 9}),
            ("zigbee2mqtt/renamed", ""),
            ("zigbee2mqtt/cellar/renamed", ""),
        ],
        [("washer", 0, 500), ("cellar/dryer", 1, 1)],
    ),
    "ESPHome": (
        [
            ("boiler/switch/power/state", "ON"),
            ("boiler/sensor/power/state", "500.0"),
            ("boiler/binary_sensor/power/state", "ON"),
            ("gone/sensor/power/state", ""),
        ],
        [("boiler", 1, 500, None)],
    ),
    "Shelly, first generation": (
        [
            ("shellies/heater/relay/0", "on"),
            ("shellies/heater/relay/0/power", "500.25"),
            ("shellies/heater/relay/0/energy", "12345"),
            ("shellies/heater/relay/0/command", "off"),
            ("shellies/heater/relay/0/overpower_value", "2500"),
            ("shellies/gone/relay/0/power", ""),
        ],
        [("heater", 1, 500.25)],
    ),
    "Later Shellys": (
        [
            ("plug/events/rpc", status(0, "NotifyFullStatus", **{"switch:0": {"apower": 500}})),
            ("plug/events/rpc", status(1, **{"switch:0": {"aenergy": {"by_minute": [1, 2, 3]}}})),
            ("plug/events/rpc", status(2, "NotifyEvent", events=[{"id": 0, "event": "btn_up"}])),
            ("button/events/rpc", status(3, **{"input:0": {"state": True}})),
            ("gone/events/rpc", ""),
        ],
        [("plug", 0, 500), ("plug", 10, 500)],
    ),
    "Telegraf": (
        [
            ("telegraf/pi/cpu", f"cpu,host=pi usage_idle=99.5 {NOW}000000000\n"),
            ("telegraf/pi/modbus", f"modbus,host=pi,name=pump power=500i {NOW + 1}000000000\n"),
        ],
        [("modbus,host=pi,name=pump", 1, 500)],
    ),
    "Sparkplug B": (
        [
            ("spBv1.0/STATE/scada", {"online": True, "timestamp": 1}),
            ("spBv1.0/plant/NBIRTH/edge", payload(1, metric("Uptime", 5))),
            ("spBv1.0/plant/DBIRTH/edge/pump", payload(2, metric("Motor/Power", 500, 1))),
            ("spBv1.0/plant/DCMD/edge/pump", payload(3, metric(1, 9))),
            ("spBv1.0/plant/DDATA/edge/pump", payload(4, metric(1, 1))),
        ],
        [("plant/edge/pump", 2, 500), ("plant/edge/pump", 4, 1)],
    ),
}


def route_of(make):
    topic, flags = ROWS[make]
    words = shlex.split(flags)
    fields = {flag[2:]: value for flag, value in zip(words[::2], words[1::2], strict=True)}
    return topic, intake(BOILER if "," in fields["channels"] else PLUG, **fields)


def heard(topic, one, traffic):
    publish, rows = subscription(topic), []
    events = [
        event
        for time, (name, body) in enumerate(traffic)
        if topic_matches_sub(pattern(topic).filter, name)
        for event in publish(time, name, body)
    ]
    for item in one.feed([*events, tick(15)], rows.append):
        if isinstance(item, Readings):
            for owner, time, row in zip(item.owners, item.times, item.values.tolist(), strict=True):
                rows.append((item.keys[owner], time - NOW, *(x if x == x else None for x in row)))
    return rows


def test_every_row_of_the_table_is_tested():
    assert list(ROWS) == list(TRAFFIC)


@pytest.mark.parametrize("make", TRAFFIC)
def test_a_row_gives_its_readings_and_no_phantom_or_dead_letter(make):
    (topic, one), (traffic, expected) = route_of(make), TRAFFIC[make]
    assert heard(topic, one, traffic) == expected
    assert set(one.ledger.numbers) == {row[0] for row in expected}


def test_a_switch_or_binary_sensor_of_the_same_name_stays_apart_under_a_wildcard():
    topic, traffic = "{key}/+/{channel}/state", TRAFFIC["ESPHome"][0]
    assert heard(topic, intake(channels="power"), traffic) == [("boiler", 1, 500)]
    assert heard(topic, intake(channels="switch/power"), traffic) == [("boiler", 0, 1)]
    door = [("shed/binary_sensor/door/state", "ON")]
    assert heard(topic, intake(channels="door"), door) == [("shed", 0, 1)]


def test_a_key_can_be_all_the_remaining_levels():
    traffic = [("plant/line1/pump", "4"), ("plant/fan", "5"), ("plant", "6")]
    assert heard("plant/{key...}", intake(), traffic) == [("line1/pump", 0, 4), ("fan", 1, 5)]


@pytest.mark.parametrize("topic", ["{key}/events/rpc", "plug/events/rpc"])
def test_partial_updates_keep_a_plug_alive_for_as_long_as_they_come(topic):
    publish, one = subscription(topic), route_of("Later Shellys")[1]
    events = publish(0, "plug/events/rpc", status(0, **{"switch:0": {"apower": 500}}))
    for time in range(60, 7201, 60):
        events += publish(time, "plug/events/rpc", status(time, **{"switch:0": {"aenergy": {}}}))
    assert found(one, events) == [(time, 500) for time in range(0, 7201, 10)]
    assert any(isinstance(item, Silent) for item in one.feed([tick(9000)], pytest.fail))
    assert not found(one, publish(9060, "plug/events/rpc", status(9060)))


@pytest.mark.parametrize("every", [None, 10])
def test_a_misspelt_channel_is_a_dead_letter_or_under_a_wildcard_is_logged(every, caplog):
    caplog.set_level("INFO")
    assert found(intake(every=every), [message(0, {"wats": 5})]) == ["rejected"]
    assert not found(intake(every=every), subscription("a/{key}")(0, "a/b", {"wats": 5}))
    assert "none of the channels ['watts'] is among ['wats']" in caplog.text


@pytest.mark.parametrize("nothing", [b"", b"[]"])
def test_an_empty_payload_is_a_missing_reading_only_of_a_sensor_that_exists(nothing):
    events = [message(0, nothing), message(1, 500), message(2, nothing)]
    assert found(intake(), events) == [(1, 500), (2, None)]
