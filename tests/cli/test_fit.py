import io
import sys

import numpy as np
import pytest

from streamhmm import fit, load
from streamhmm.cli.main import main

RNG = np.random.default_rng(0)
MODES = np.repeat(["idle", "run", "idle", "run"], 25)
AMPS = (np.where(MODES == "run", 5.0, 1.0) + 0.1 * RNG.standard_normal(100)).round(3)
ROWS = [f"{10 * n},{AMPS[n]},{MODES[n]}\n" for n in range(100)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def save(folder):
    def save(rows, header="time,amps,mode\n", name="pump.csv"):
        (folder / name).write_text(header + "".join(rows), encoding="utf-8")
        return name

    return save


def fitted(*arguments):
    assert main(["fit", *arguments, "-o", "out.model"]) == 0
    return load("out.model")


def test_labels_give_the_states(save, capsys):
    model = fitted(save(ROWS), "--labels", "mode")
    assert (model.states, model.channels, model.interval) == (("idle", "run"), ("amps",), 10)
    means = [AMPS[mode == MODES].mean() for mode in model.states]
    np.testing.assert_allclose(model.emission.means[:, 0], means, atol=0.02)
    out, err = capsys.readouterr()
    assert not out
    assert "time: time; key: none; channels: amps; labels: mode" in err


def test_show_prints_the_model(save, capsys):
    model = fitted(save(ROWS), "--states", "2")
    assert main(["show", "out.model"]) == 0
    assert capsys.readouterr().out == model.describe() + "\n"


def test_each_file_and_each_key_is_a_sequence(save):
    halves = [slice(0, 50), slice(50, 100)]
    expected = fit(
        [AMPS[half] for half in halves],
        labels=[MODES[half] for half in halves],
        times=[10.0 * np.arange(100)[half] for half in halves],
        channels=["amps"],
    )
    files = [save(ROWS[:50]), save(ROWS[50:], "TIME,AMPS,MODE\n", "more.csv")]
    assert fitted(*files, "--labels", "mode") == expected
    mixed = [f"{key},{ROWS[n + 50 * key]}" for n in range(50) for key in (0, 1)]
    keyed = save(mixed, "pump,time,amps,mode\n")
    assert fitted(keyed, "--labels", "mode", "--key", "pump") == expected


def test_standard_input_gives_the_files_model(save, monkeypatch):
    piped = io.BytesIO("".join(["time,amps,mode\n", *ROWS]).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    assert fitted("-", "--labels", "mode") == fitted(save(ROWS), "--labels", "mode")


def test_numbered_labels_sort_as_numbers(save):
    rows = [row.replace("idle", "10.0").replace("run", "2") for row in ROWS]
    assert fitted(save(rows), "--labels", "mode").states == ("2", "10")


def test_a_label_in_another_case_is_the_same_state(save, capsys):
    assert fitted(save([ROWS[0].upper(), *ROWS[1:]]), "--labels", "mode").states == ("idle", "run")
    assert "'IDLE' is taken as 'idle'" in capsys.readouterr().err


def test_a_column_of_words_is_a_categorical_channel(save):
    model = fitted(save(ROWS), "--channels", "mode", "--states", "2")
    assert model.viterbi(["idle"] * 9)[-1] != model.viterbi(["run"] * 9)[-1]


def test_a_bad_row_is_named_and_left_out(save, capsys):
    clean = fitted(save(ROWS), "--labels", "mode")
    assert fitted(save([*ROWS[:5], "45,oops,run\n", *ROWS[5:]]), "--labels", "mode") == clean
    assert "pump.csv, line 7: column 'amps': 'oops' is not a number" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("pump.csv --labels stage -o m", "no column 'stage'"),
        ("pump.csv other.csv -o m", "other.csv: no column 'amps'"),
        ("nowhere.csv -o m", "nowhere.csv: No such file"),
        ("broken.csv -o m", "only 80 of 100 rows"),
        ("pump.csv -o ./pump.csv", "one of the inputs"),
        ("pump.csv -o nowhere/m", "no folder nowhere"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(save, folder, capsys, arguments, cause):
    save(ROWS)
    save(ROWS, "time,watts,mode\n", "other.csv")
    save([row if n % 5 else "1,oops,run\n" for n, row in enumerate(ROWS)], name="broken.csv")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(["fit", *arguments.split()]) == 1
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_office_is_fitted_as_it_is(data):
    model = fitted(str(data / "occupancy/datatraining.txt"), "--labels", "Occupancy")
    assert model.channels == ("Temperature", "Humidity", "Light", "CO2", "HumidityRatio")
    assert (model.states, model.interval) == (("0", "1"), 60)
