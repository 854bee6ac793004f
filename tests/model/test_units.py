import pytest

from streamhmm import HMM, Gaussian
from streamhmm.model.units import convert


@pytest.mark.parametrize(
    ("unit", "wanted", "value"),
    [
        ("kW", "W", 2000),
        ("KW", "w", 2000),
        ("mW", "MW", 2e-9),
        ("hPa", "kPa", 0.2),
        ("mm", "m", 0.002),
        ("mL/min", "l/min", 0.002),
        ("\N{MICRO SIGN}A", "mA", 0.002),
        ("degC", "°C", 2),
        ("widgets", "widgets", 2),
        ("", "W", 2),
        ("kW", "", 2),
    ],
)
def test_another_prefix_is_converted(unit, wanted, value):
    assert convert(2.0, unit, wanted) == value


@pytest.mark.parametrize(
    ("unit", "wanted"), [("kWh", "W"), ("°F", "°C"), ("min", "in"), ("cm³", "m³"), ("l/s", "l/h")]
)
def test_another_unit_is_refused(unit, wanted):
    with pytest.raises(ValueError, match=f"{unit}.*{wanted}"):
        convert(2.0, unit, wanted)


def test_a_model_remembers_its_units():
    model = HMM([1], [[1]], Gaussian([[0, 0]], [[1, 1]]), units=["W", None])
    assert HMM.from_bytes(model.to_bytes()).replace(interval=2).units == ("W", "")
    with pytest.raises(ValueError, match="each of 2 channels"):
        model.replace(units="W")
