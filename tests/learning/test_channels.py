import numpy as np
import pytest

from streamhmm.learning.discovery.channels import find_channels

NOISE = np.random.default_rng(0).normal(size=256)
STILL = np.zeros(256)


def found(**columns):
    rows = zip(*columns.values(), strict=True)
    return find_channels([dict(zip(columns, row, strict=True)) for row in rows])


@pytest.mark.parametrize(
    "name",
    [
        *("linkquality", "battery", "last_seen", "UptimeSec", "device_id", "seq", "fCnt"),
        *("ENERGY.Total", "ENERGY.Today", "Wifi.Signal", "energy_kWh", "RSSI", "timestamp_ms"),
    ],
)
def test_bookkeeping_is_no_channel(name):
    assert found(power=STILL, **{name: NOISE}) == ["power"]


@pytest.mark.parametrize(
    "name", ["ENERGY.Power", "humidity", "grid", "total_power", "battery_current", "count", "CO2"]
)
def test_measurements_are_channels(name):
    assert found(zero=STILL, **{name: NOISE}) == ["zero", name]


@pytest.mark.parametrize(
    "counter",
    [np.arange(256), np.arange(256) % 100, np.cumsum(NOISE > 1), 1.7e9 + np.cumsum(abs(NOISE))],
    ids=["steady", "wrapping", "meter", "clock"],
)
def test_a_counter_is_no_channel_whatever_its_name(counter):
    assert found(amps=NOISE, n=counter) == ["amps"]


def test_a_step_up_is_no_counter():
    assert found(amps=np.arange(256) // 200, volts=NOISE) == ["amps", "volts"]


def test_a_field_that_hardly_ever_has_a_value_is_left_out():
    assert found(amps=NOISE, code=np.where(np.arange(256) == 3, 1.0, np.nan)) == ["amps"]


def test_the_only_field_is_the_channel():
    assert found(battery=NOISE) == ["battery"]
    assert found(level=np.arange(256), rssi=NOISE) == ["level"]
