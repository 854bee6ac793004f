import numpy as np
import pytest

TABLE = "time,Amps,Volts,mode\n10,1,230,idle\n20,5,229,\n30,2,231,run\n"


def test_it_says_what_it_took(read):
    table, readings = read(TABLE, labels="MODE", channels=("amps",))
    assert table.describe().endswith(
        "pump.csv: time: time; key: none; channels: Amps; labels: mode; not used: Volts"
    )
    assert readings.labels.tolist() == ["idle", None, "run"]


def test_names_cannot_steer_the_terminal(read):
    assert "\x1b" not in read("a\x1b[2J,b\n1,2\n")[0].describe()


def test_a_models_channels_are_matched_ignoring_case_and_order(read, model_of):
    assert read(TABLE, model_of("volts", "AMPS"))[1].values[0].tolist() == [230, 1]


def test_other_columns_can_stand_for_a_models_channels(read, model_of):
    assert read(TABLE, model_of("a", "b"), channels=("3", "amps"))[1].values[0].tolist() == [230, 1]


def test_without_a_header_the_channels_go_by_order(read, model_of):
    _, readings = read("2026-03-04 11:00,7,8\n", model_of("a", "b"))
    assert readings.values.tolist() == [[7, 8]]


def test_a_model_fitted_by_position_finds_its_column(read, model_of):
    assert read("2026-03-04 11:00,7,8\n", model_of("3"))[1].values.tolist() == [[8]]


@pytest.mark.parametrize("option", ["time", "key", "labels"])
def test_a_missing_column_is_named(read, option):
    with pytest.raises(ValueError, match=f"no column 'x': .*time, Amps, Volts, mode.*--{option}"):
        read(TABLE, **{option: "x"})


def test_a_missing_channel_is_named(read, model_of):
    with pytest.raises(ValueError, match="no column 'flow'"):
        read(TABLE, model_of("amps", "flow"))
    with pytest.raises(ValueError, match="the model has 2 channels, but the table gives 1"):
        read(TABLE, model_of("amps", "flow"), channels=("amps",))


@pytest.mark.parametrize(
    ("name", "keys"), [("device_id", "12"), ("key", "ab"), ("pump", "ab"), ("pump", "12")]
)
def test_a_key_is_found_by_its_name_or_by_times_that_repeat(read, name, keys):
    rows = [f"{n // 2},{keys[n % 2]},run,{n * n}\n" for n in range(8)]
    table, readings = read("".join([f"time,{name},mode,amps\n", *rows]))
    assert (table.channels, "".join(readings.keys)) == (("amps",), keys * 4)


def test_time_and_key_can_be_turned_off(read):
    _, readings = read("time,key,a\n2026-01-02,x,1\n2026-01-01,y,2\n", time="none", key="none")
    assert np.isnan(readings.times).all()
    assert (readings.keys.tolist(), readings.values.tolist()) == (["pump"] * 2, [[1], [2]])


def test_a_temperature_called_t_is_no_time(read):
    assert read("t,p\n20,1\n22,3\n19,2\n")[0].channels == ("t", "p")


@pytest.mark.parametrize(
    ("name", "seconds"),
    [("Time (ms)", 0.25), ("Time [µs]", 250e-6), ("Time (hours)", 900_000), ("time_min", 15_000)],
)
def test_a_name_can_give_the_times_unit(read, name, seconds):
    assert read(f"{name},a\n0,1\n250,3\n")[1].times.tolist() == pytest.approx([0, seconds])


def test_symbols_may_have_no_header(read):
    assert "".join(read("A\nC\nA\nT\n")[1].values[:, 0]) == "ACAT"


@pytest.mark.parametrize("content", ["0,1\n0.5,1.5\n", ",0\n0.5,1.5\n"])
def test_column_numbers_are_no_reading(read, content):
    assert read(content)[1].values.tolist() == [[0.5, 1.5]]


def test_a_column_of_words_gives_symbols(read):
    _, readings = read("door\non\noff\najar\nNA\n")
    assert readings.values.tolist() == [["on"], ["off"], ["ajar"], [None]]


@pytest.mark.parametrize(
    ("cells", "times"),
    [
        (["46095.4583333333", "46097.4590277778"], [1773486000, 1773658860]),
        (["46095.458", "46097.459"], [46095.458, 46097.459]),
    ],
)
def test_sparse_spreadsheet_days_are_told_from_seconds(read, cells, times):
    content = "time,a\n" + "".join(f"{cell},1.5\n" for cell in cells)
    assert read(content)[1].times.tolist() == times
