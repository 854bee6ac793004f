"""`fit` makes of a frame what the command makes of a file."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamhmm import Stream, fit, load
from streamhmm.cli.main import main

RNG = np.random.default_rng(0)
TIMES = pd.date_range("2026-03-14", periods=300, freq="10s", tz="Europe/Oslo", name="time")
PATHS = {
    name: (np.arange(300) + shift) // 50 % 2 for name, shift in zip("abc", (0, 25, 50), strict=True)
}
LONG = pd.concat(
    pd.DataFrame({"pump": name, "amps": RNG.normal(1 + 4 * path, 0.1)}, TIMES)
    for name, path in PATHS.items()
).sort_index(kind="stable")
ONE = LONG[LONG["pump"] == "a"][["amps"]]
PLAIN = {"states": 2, "emission": "gaussian"}
ROWS = LONG.reset_index()


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (LONG, {}),
        (LONG, {"key": "pump"}),
        (LONG[::-1], {}),
        (LONG["amps"], {"key": LONG["pump"]}),
        (LONG[["amps"]].to_numpy(), {"key": list(LONG["pump"]), "times": LONG.index}),
        (ROWS, {}),
        (ROWS.astype({"time": str}), {}),
        (ROWS.assign(time=ROWS["time"].dt.strftime("%d.%m.%Y %H:%M:%S")), {}),
        (ROWS.assign(pump=ROWS["pump"].map({"a": 17, "b": 4, "c": 203})), {}),
        (ROWS.set_index(["pump", "time"]), {}),
        (pl.from_pandas(ROWS), {}),
        ([LONG[:450], LONG[450:]], {"key": "pump"}),
    ],
    ids=range(12),
)
def test_a_long_frame_is_split_by_its_key(X, options):
    model = fit(X, **PLAIN, **options)
    assert (model.channel_count, model.interval) == (1, 10)
    assert model.expected_stay() == pytest.approx([55, 55], rel=0.3)


def test_a_key_that_is_in_doubt_must_be_given():
    frame = ROWS.drop(columns="time").rename(columns={"pump": "wo"}).assign(amps=RNG.random(900))
    with pytest.raises(ValueError, match="key='wo' or key=False"):
        fit(frame, **PLAIN)
    assert fit(frame, 1, key=False).channels == ["wo", "amps"]


def test_several_sensors_with_no_key_are_refused():
    amps = LONG["amps"].set_axis(LONG.index.floor("10s"))
    for X in (amps, amps.to_frame(), amps.sample(frac=1, random_state=0), amps.reset_index()):
        with pytest.raises(ValueError, match=r"several sensors.*key=False"):
            fit(X, **PLAIN)
    assert fit(amps, 1, key=False).channel_count == 1


def test_different_quantities_are_no_sensors():
    kinds = ROWS["pump"].map({"a": "temperature", "b": "humidity", "c": "pressure"})
    with pytest.raises(ValueError, match=r"different quantities.*key='pump'"):
        fit(ROWS.assign(pump=kinds).rename(columns={"amps": "value"}), **PLAIN)


def test_labels_go_with_their_rows():
    model = fit(
        LONG[::-1], labels=np.where(LONG["amps"] > 3, "run", "idle")[::-1], emission="gaussian"
    )
    assert model.emission.means.ravel() == pytest.approx([1, 5], abs=0.05)


def test_an_index_is_the_times_and_the_estimates_keep_it():
    model, later = fit(ONE, **PLAIN), ONE[100:].drop(TIMES[140:160]).copy()
    timed = Stream(model).update_many(later.to_numpy(), later.index)
    estimates = Stream(model).update_many(later)
    np.testing.assert_array_equal(estimates.surprise, timed.surprise)
    assert model.log_likelihood(later) == pytest.approx(-timed.surprise.sum())
    later["state"] = estimates.to_frame()["state"]
    assert later["state"].tolist() == np.where(later["amps"] > 3, "1", "0").tolist()


def on_change():
    """Nine tenths of the time at rest, in which nothing is written."""
    watts = np.where(np.arange(6000) % 600 < 60, RNG.normal(500, 20, 6000).round(), 0)
    series = pd.Series(watts, pd.date_range("2026-03-14", periods=6000, freq="10s"), name="watts")
    return series[series.diff() != 0]


def test_a_log_written_on_change_is_held(tmp_path, caplog):
    (log := on_change()).to_csv(tmp_path / "a.csv")
    assert main(["fit", str(tmp_path / "a.csv"), "--states=2", "-o", str(tmp_path / "m")]) == 0
    assert "written on change" in caplog.text
    for model in (load(tmp_path / "m"), fit(log, **PLAIN), fit(log, every="10s", **PLAIN)):
        assert (model.every, model.initial[0]) == (10, pytest.approx(0.89, abs=0.01))
    assert fit(log, every=False, **PLAIN).every is None


def test_a_log_with_a_heartbeat_at_rest_is_held():
    watts = np.where(np.arange(3000) // 150 % 2, np.random.default_rng(0).normal(500, 9, 3000), 0)
    rows = np.flatnonzero((np.diff(watts, prepend=1) != 0) | (np.arange(3000) % 6 == 0))
    model = fit(watts[rows], times=1.77e9 + 10 * rows, **PLAIN)
    assert (model.every, model.initial[0]) == (10, pytest.approx(0.5, abs=0.03))


def test_outages_are_not_held():
    assert fit(ONE.drop(TIMES[np.r_[20:70, 110:140, 190:260]]), **PLAIN).every is None


def test_the_washers_log_keeps_its_idle_third(data):
    log = pd.read_csv(data / "exports/home-assistant.csv")
    model = fit(log)
    assert model.initial[0] == pytest.approx(0.33, abs=0.02)
    assert model.filter([2534.0] * 2)[-1, 0] < 0.01


@pytest.mark.parametrize(("copies", "apart"), [(2, 0.011), (3, 0), (6, 0.06)])
def test_a_radios_copies_are_one_reading(copies, apart):
    times = (1.7e9 + 30 * np.arange(300)[:, None] + apart * np.arange(copies)).ravel()
    model = fit(ONE.to_numpy().repeat(copies), times=times, **PLAIN)
    assert (model.interval, model.report.readings) == (30, 300)


def test_copies_that_differ_in_signal_strength_keep_the_step():
    times = (1.7e9 + 30 * np.arange(300)[:, None] + [0, 0.011, 0.022]).ravel()
    X = np.c_[ONE.to_numpy().repeat(3), RNG.normal(-70, 1, 900)]
    assert fit(X, times=times, **PLAIN).interval == pytest.approx(30, abs=0.1)


def test_the_model_has_the_first_files_units(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (ONE.round(2).astype(str) + " A").to_csv("a.csv")
    ((1000 * ONE).round().astype(str) + " mA").to_csv("b.csv")
    assert main(["fit", "a.csv", "b.csv", "--states=2", "--emission=gaussian", "-o", "m"]) == 0
    assert load("m").units == ("A",)
    assert load("m").emission.means.ravel() == pytest.approx([1, 5], abs=0.05)
