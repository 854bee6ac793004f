"""Which channel tells a job's energy, and in what."""

import pytest

from streamhmm.formats.meters import meter


@pytest.mark.parametrize(
    ("units", "expected"),
    [
        ({"power": "kW"}, ("power", "kWh", 1)),
        ({"load": "MW"}, ("load", "kWh", 1000)),
        ({"draw": "mA", "heat": "°C"}, ("draw", "Ah", 0.001)),
        ({"draw": "A", "power": ""}, ("power", "Wh", 1)),
        ({"power": "%", "flow": ""}, ("", "", 1)),
    ],
)
def test_a_known_unit_goes_before_a_name(units, expected):
    assert meter(list(units), units) == expected
