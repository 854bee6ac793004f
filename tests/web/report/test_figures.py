"""The numbers behind the page, and the command's answers to mistakes."""

import json
import re
from datetime import datetime

import numpy as np
import pytest
from scipy import stats

from streamhmm import HMM, Categorical, Gaussian, Poisson, Product, Stays
from streamhmm.web.report import distributions
from tests.web.report.conftest import START

MOVES = [[0.9, 0.1], [0.2, 0.8]]
CLEAR = HMM([0.5, 0.5], MOVES, Gaussian([0, 20], [1, 4]), channels=["amps"], interval=1)
SLOW = CLEAR.replace(transitions=[[0.99, 0.01], [0.01, 0.99]])


def histograms(model, seen):
    (drawn,) = distributions.draws_of(model, np.arange(len(seen)), 1)
    return distributions.Comparison("x", None, seen, drawn).histograms()


def test_each_states_histogram_is_its_readings_beside_its_density():
    states, X = CLEAR.sample(5000, rng=0)
    _, edges, seen, expected, _, outside = histograms(CLEAR, [X[states == k, 0] for k in (0, 1)])
    for state, normal in enumerate([stats.norm(0, 1), stats.norm(20, 2)]):
        mine = X[states == state, 0]
        np.testing.assert_allclose(seen[state], np.histogram(mine, edges)[0] / len(mine))
        np.testing.assert_allclose(expected[state], np.diff(normal.cdf(edges)), atol=0.005)
    assert outside == ((edges[0] > X) | (edges[-1] < X)).sum()


def test_counts_get_a_bin_each():
    model = HMM([1], [[1]], Poisson([3]))
    found = histograms(model, [model.sample(500, rng=0)[1][:, 0]])
    assert found.bins[:4].tolist() == [-0.5, 0.5, 1.5, 2.5]
    expected = stats.poisson(3).pmf(found.bins[1:] - 0.5)
    np.testing.assert_allclose(found.expected[0], expected, atol=0.005)


def test_stays_are_expected_to_keep_a_geometric_law_or_their_own():
    model = CLEAR.replace(stays=Stays([np.nan, 6], [np.nan, 1.5]))
    found = distributions.of_stays(model, np.arange(2), [np.array([1, 6]), np.array([3, 4])], 99)
    assert found.bins[:5].tolist() == [0, 1, 2, 4, 8]
    assert found.seen[:, :4].tolist() == [[0.5, 0, 0, 0.5], [0, 0, 1, 0]]
    geometric = np.diff(stats.geom(0.1).cdf([0, 1, 2, 4, 8]))
    own = np.add.reduceat(model.stays.distribution(8)[1], [0, 1, 2, 4])
    np.testing.assert_allclose(found.expected[:, :4], [geometric, own], atol=1e-5)


def test_only_whole_stays_are_set_beside_their_law(report):
    amps = np.repeat([0, 20, 0, 20, 0, 20, 0], [9, 3, 1, 30, 6, 4, 9])
    time = np.arange(len(amps))
    time[20:] += 1000  # an outage hides the length of the stay of 30
    stays = report(CLEAR, {"time": time, "amps": amps}).text.split('id="stays"')[1]
    assert re.findall(r"(\d+) stays", stays) == ["2", "2"]


def test_a_model_of_held_values_holds_them_here_too(report):
    columns = {"time": [0, 50, 60, 100], "amps": [0, 20, 0, 0]}
    points = report(CLEAR.replace(every=10, interval=10), columns).points()
    assert [y for _, y in points] == [0] * 5 + [20] + [0] * 5


def test_symbols_are_held_too(report):
    model = HMM([1], [[1]], Categorical([[0.5, 0.5]], ["eco", "max"]), channels=["mode"], every=10)
    written = report(model, {"time": [0, 30, 40], "mode": ["eco", "max", "eco"]})
    assert "eco <small>80.0%</small>" in written.text
    assert written.data["sensors"][0]["tracks"][1]["spans"] == [[START + 30, START + 40]]


@pytest.mark.parametrize(
    "flags", ["--lag 0", "--lag 7", "--lag 7 --no-learn --sensitivity 2", "--lag 3 --every 2s"]
)
def test_with_a_lag_the_figures_are_runs(saved, report_of, command, tmp_path, flags):
    model = SLOW.replace(emission=Gaussian([0, 20], [4, 64]))
    rng, time = np.random.default_rng(0), np.arange(3000) + 900 * (np.arange(3000) > 1700)
    amps = np.tile(np.repeat([0, 14, 0, 14, 0], [700, 500, 700, 500, 600]), 2)
    amps = amps + rng.normal(0, 1 + amps / 2) + 200 * (np.arange(6000) // 60 == 15)
    columns = {"time": [*time, *time], "key": np.repeat(["a", "b"], 3000), "amps": amps}
    arguments = *saved(model, columns), *flags.split()
    kinds, out = "episode,cycle,alarm", tmp_path / "out.jsonl"
    assert command("run", *arguments, "--emit", kinds, "--to", out) == 0
    records = list(map(json.loads, out.read_text().splitlines()))

    def of(key, kind, *fields):
        own = (each for each in records if (each["key"], each["type"]) == (key, kind))
        own = (each for each in own if not each.get("running") and not each.get("previous"))
        return [[datetime.fromisoformat(each[at]).timestamp() for at in fields] for each in own]

    written = report_of(*arguments)
    for sensor in written.data["sensors"]:
        key = sensor["name"]
        assert [bar[:2] for bar in sensor["bars"]] == of(key, "episode", "start", "end")
        assert sensor["jobs"][:1] == of(key, "cycle", "start", "end")[:1]
        assert np.ravel(sensor["marks"]).tolist() == np.ravel(of(key, "alarm", "time")).tolist()
    assert written.data["sensors"][0]["marks"]
    assert written.data["sensors"][0]["jobs"]
    assert f"figures of streamhmm run --lag {flags.split()[1]}" in written.text


def test_with_no_lag_the_states_are_those_of_the_whole_recording(report):
    model = CLEAR.replace(emission=Gaussian([0, 1.5], [1, 1]))
    X, time = model.sample(400, rng=0)[1], np.arange(400)
    episodes = model.episodes(X, times=START + time)
    bars = report(model, {"time": time, "amps": X[:, 0]}).data["sensors"][0]["bars"]
    assert bars == [
        [*each, 1] for each in zip(episodes.start, episodes.end, episodes.state, strict=False)
    ]


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    ("truth", "model", "verdict", "cause"),
    [
        (SLOW, SLOW, "fits well", "lie where they are expected"),
        (CLEAR, SLOW, "fits (in part|poorly)", "is entered"),
        (HMM([1], [[1]], Gaussian([0], [1])), CLEAR, "fits in part", "is entered 0 times"),
        (SLOW, SLOW.replace(emission=Gaussian([0, 9], [1, 1])), "fits poorly", "is in alarm"),
        (SLOW, SLOW.replace(emission=Gaussian([10, 150], [9e3, 1])), "part|poor", "is mostly"),
        (SLOW, HMM([1], [[1]], Gaussian([10], [1e4])), "fits poorly", "amps is mostly"),
    ],
    ids=["its own", "quicker", "stuck", "another level", "one state for both", "too wide to alarm"],
)
def test_the_verdict_tells_a_models_own_readings_from_others(
    report, truth, model, verdict, cause, seed
):
    written = report(model, {"amps": truth.sample(2000, rng=seed)[1][:, 0]})
    assert re.search(verdict, written.verdict)
    assert cause in written.text


def test_a_channel_that_tells_no_states_apart_does_not_spoil_the_verdict(report):
    emission = Product([SLOW.emission, Gaussian([20, 20], [100, 100])])
    model = SLOW.replace(emission=emission, channels=["amps", "room"])
    amps, room = model.sample(2000, rng=0)[1].T
    assert report(model, {"amps": amps, "room": 23 + room / 10}).verdict == "The model fits well"


@pytest.mark.parametrize(("sensors", "channels"), [(600, 2), (1, 60)])
def test_many_sensors_or_channels_keep_to_the_size_and_say_what_is_left_out(
    report, sensors, channels
):
    names = [f"c{number}" for number in range(channels)]
    model = HMM([1], [[1]], Gaussian([[0] * channels], [[1] * channels]), channels=names)
    X = model.sample(240_000 // channels, rng=0)[1]
    columns = {"key": np.arange(len(X)) % sensors, **dict(zip(names, X.T, strict=True))}
    written = report(model, columns, "--key", "key")
    assert len(written.text) < 5_000_000
    assert ("of 600 sensors" if sensors > 1 else "Of 60 channels, 48") in written.text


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


@pytest.mark.parametrize(
    ("flags", "cause"), [("", "needs --model"), ("--since 2026-01-01", "is for a state file")]
)
def test_flags_that_do_not_suit_a_recording_are_named(saved, command, capsys, flags, cause):
    with pytest.raises(SystemExit):
        command("report", saved(CLEAR, {"amps": [1]})[0], "-o", "absent.html", *flags.split())
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("interval", [None, 10])
def test_cycles_with_no_times_start_and_end_at_their_own_readings(report, interval):
    amps = np.tile(np.repeat([0, 20], [1500, 700]), 3) + np.sin(np.arange(6600))
    (sensor,) = report(SLOW.replace(interval=interval), {"amps": amps}).data["sensors"]
    assert sensor["jobs"] == [[1500, 2200], [3700, 4400], [5900, 6600]]
