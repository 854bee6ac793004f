"""A model in a terminal, in a notebook and in matplotlib."""

import io
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, pyplot

from streamhmm import HMM, Categorical, Gaussian, Poisson, Product

NAMES = ["<b>idle</b> & co", r"$\undefined$"]
FRIDGE = HMM(
    [0.5, 0.5],
    [[0.99, 0.01], [0.02, 0.98]],
    Product([Gaussian([2, 75], [1, 25]), Poisson([1, 4]), Categorical(np.eye(2), ["eco", "max"])]),
    states=NAMES,
    channels=["watts", "$pulses^$", "mode"],
    interval=60,
)


@pytest.fixture(autouse=True)
def no_window():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


def test_a_notebook_shows_the_parameters_with_names_as_text():
    tables = ElementTree.fromstring(FRIDGE._repr_html_()).iter("table")
    parameters, moves = ([[c.text for c in row] for row in table.iter("tr")] for table in tables)
    assert parameters[0] == ["state", *NAMES]
    assert ["watts: std", "1", "5"] in parameters
    assert ["mode: P(max)", "0", "1"] in parameters
    assert moves[2] == [NAMES[1], "0.02", "0.98"]


def test_a_printed_model_keeps_close_values_apart():
    mains = HMM([0.5, 0.5], [[0.99996, 0.00004], [0.5, 0.5]], Gaussian([50.001, 50.004], [1, 1]))
    rows = [line.split() for line in str(mains).splitlines()]
    assert ["channel", "0:", "mean", "50.001", "50.004"] in rows
    assert rows[-2:] == [["0", "0.99996", "4e-05"], ["1", "0.5", "0.5"]]


def test_a_plot_takes_readings_from_a_generator(pump):
    figure = pump.plot(({"amps": x} for x in (1, 4)), times=iter([10, 11]))
    assert figure.axes[1].collections[0].get_offsets().tolist() == [[10, 1], [11, 4]]


def test_a_plot_shows_states_by_name_and_readings_in_their_colours():
    states, X = FRIDGE.sample(500, rng=0)
    X[3], X[4, 0] = None, None
    times = pd.date_range("2026-03-04", periods=500, freq="min")
    figure = FRIDGE.plot(pd.DataFrame(X, columns=FRIDGE.channels), times=times)
    figure.savefig(io.BytesIO())  # this fails if a name is read as mathematics

    lanes, watts, _, mode = figure.axes
    assert [ax.get_title("left") for ax in figure.axes] == ["state", *FRIDGE.channels]
    assert [label.get_text() for label in lanes.get_yticklabels()] == NAMES
    assert [label.get_text() for label in mode.get_yticklabels()] == ["eco", "max"]
    x, y = watts.collections[0].get_offsets().T
    assert y.tolist() == np.delete(X[:, 0], [3, 4]).tolist()
    assert dates.num2date(x[0]).isoformat() == "2026-03-04T00:00:00+00:00"
    reds, states = watts.collections[0].get_facecolors()[:, 0], np.delete(states, [3, 4])
    assert ((reds == reds[0]) == (states == states[0])).all()


def test_a_plot_of_many_readings_is_light_and_keeps_a_spike(pump):
    X = pump.sample(200_000, rng=0)[1]
    X[123_456] = 99
    points = pump.plot(X).axes[1].collections[0].get_offsets().tolist()
    assert len(points) < 10_000
    assert [123_456, 99] in points


def test_without_matplotlib_the_error_says_what_to_install(pump, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        pump.plot([1.0])


def test_the_core_loads_no_library_for_frames_or_plots():
    program = (
        "import sys; from streamhmm import *;"
        "model = HMM([1], [[1]], Gaussian([0], [1])); model._repr_html_();"
        "Stream(model).update_many([1.0]);"
        "assert not {'pandas', 'polars', 'narwhals', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
