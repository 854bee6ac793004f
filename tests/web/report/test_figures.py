"""The numbers behind the charts, and the command's answers to mistakes."""

import numpy as np
import pytest
from scipy import stats

from streamhmm import HMM, Categorical, Gaussian, Poisson, Stays

MOVES = [[0.9, 0.1], [0.2, 0.8]]
CLEAR = HMM([0.5, 0.5], MOVES, Gaussian([0, 20], [1, 4]), channels=["amps"], interval=1)


def test_each_states_histogram_is_its_readings_beside_its_density(report):
    states, X = CLEAR.sample(5000, rng=0)
    (amps,) = report(CLEAR, {"amps": X[:, 0]}).data["channels"]
    middles = np.array(amps["bins"])
    edges = np.append(middles, 2 * middles[-1] - middles[-2]) - (middles[1] - middles[0]) / 2
    for state, normal in enumerate([stats.norm(0, 1), stats.norm(20, 2)]):
        mine = X[states == state, 0]
        seen = np.histogram(mine, edges)[0] / len(mine)
        np.testing.assert_allclose(amps["seen"][state], seen, atol=1.1 / len(mine))
        np.testing.assert_allclose(amps["expected"][state], np.diff(normal.cdf(edges)), atol=0.005)
    assert amps["outside"] == pytest.approx(((edges[0] > X) | (edges[-1] < X)).sum(), abs=1)


def test_counts_get_a_bin_each(report):
    model = HMM([1], [[1]], Poisson([3]), channels=["pulses"])
    (pulses,) = report(model, {"pulses": model.sample(500, rng=0)[1][:, 0]}).data["channels"]
    assert pulses["bins"][:4] == [0, 1, 2, 3]
    np.testing.assert_allclose(
        pulses["expected"][0], stats.poisson(3).pmf(pulses["bins"]), atol=0.005
    )


def test_stays_are_timed_by_the_readings_and_not_by_the_models_step(report):
    time = np.arange(0, 3600, 2)
    amps = CLEAR.emission.means[time // 600 % 2, 0]
    stays = report(CLEAR.replace(interval=10), {"time": time, "amps": amps}).data["stays"]
    assert stays["counts"] == [2, 2]
    assert {stays["bins"][row.index(1)] for row in stays["seen"]} == {"11 min"}  # from 5.3


def test_only_whole_stays_count_and_the_model_expects_a_geometric_law(report):
    amps = np.repeat([0, 20, 0, 20, 0, 20, 0], [9, 3, 1, 30, 6, 4, 9])
    time = np.arange(len(amps))
    time[20:] += 1000  # an outage hides the length of the stay of 30
    stays = report(CLEAR, {"time": time, "amps": amps}).data["stays"]
    assert stays["bins"][:4] == ["1 s", "2 s", "4 s", "8 s"]
    assert stays["counts"] == [2, 2]
    assert [row[:4] for row in stays["seen"]] == [[0.5, 0, 0, 0.5], [0, 0, 1, 0]]
    expected = np.diff(stats.geom(0.2).cdf([0, 1, 2, 4, 8]))
    np.testing.assert_allclose(stays["expected"][1][:4], expected, atol=1e-5)


def test_a_model_with_stays_expects_their_law(report):
    model = CLEAR.replace(stays=Stays([np.nan, 6], [np.nan, 1.5]))
    stays = report(model, {"time": np.arange(40), "amps": np.tile([0] * 4 + [20] * 6, 4)}).data[
        "stays"
    ]
    expected = np.add.reduceat(model.stays.distribution(8)[1], [0, 1, 2, 4])
    np.testing.assert_allclose(stays["expected"][1][:4], expected, atol=1e-5)


def test_a_model_of_held_values_holds_them_here_too(report):
    columns = {"time": [0, 50, 60, 100], "amps": [0, 20, 0, 0]}
    data = report(CLEAR.replace(every=10, interval=10), columns).data
    assert data["sensors"][0]["tracks"][2]["y"] == [0] * 5 + [20] + [0] * 5


def test_symbols_are_held_too(report):
    model = HMM([1], [[1]], Categorical([[0.5, 0.5]], ["eco", "max"]), channels=["mode"], every=10)
    (mode,) = report(model, {"time": [0, 30, 40], "mode": ["eco", "max", "eco"]}).data["channels"]
    assert (mode["bins"], mode["seen"]) == (["eco", "max"], [[0.8, 0.2]])


def test_a_reading_that_the_model_refuses_is_named_and_left_out(report, capsys):
    model = HMM([1], [[1]], Poisson([3]), channels=["pulses"])
    data = report(model, {"pulses": [3, 2, -1, *[4, 1] * 10]}).data
    assert "line 4: -1 in channel 'pulses' is not a count" in capsys.readouterr().err
    assert data["channels"][0]["counts"] == [22]


@pytest.mark.parametrize(("sensors", "channels"), [(600, 2), (1, 60)])
def test_many_sensors_or_channels_keep_to_the_size_and_say_what_is_left_out(
    report, sensors, channels
):
    names = [f"c{number}" for number in range(channels)]
    model = HMM([1], [[1]], Gaussian([[0] * channels], [[1] * channels]), channels=names)
    X = model.sample(240_000 // channels, rng=0)[1]
    columns = {"key": np.arange(len(X)) % sensors, **dict(zip(names, X.T, strict=True))}
    path = report(model, columns, "--key", "key").path
    assert path.stat().st_size < 10_000_000
    assert ("of 600 sensors" if sensors > 1 else "first 48 channels") in path.read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-o pump.csv", "one of the inputs"),
        ("-o pump.model", "one of the inputs"),
        ("-o absent/report.html", "no folder absent"),
        ("-o report.html --labels truth", "truth"),
        ("-o report.html --sensor fan", "the keys are 'pump'"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(start, pump_file, tmp_path, flags, cause):
    (tmp_path / "pump.csv").write_text("amps\n1\n4\n2\n")
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    command = start("report", "pump.csv", "--model", pump_file, *flags.split(), cwd=tmp_path)
    assert cause in command.ended(1).errors
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before
