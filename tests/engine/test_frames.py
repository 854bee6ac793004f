"""Estimates as a data frame."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamhmm import Fleet, Stream

AMPS = [1.0, 1.0, 5.0, 5.0, 5.0]


@pytest.mark.parametrize(("library", "kind"), [(None, pd.DataFrame), ("polars", pl.DataFrame)])
def test_a_frame_has_each_field_with_states_by_name(pump, library, kind):
    estimates = Stream(pump, lag=2).update_many(AMPS)
    frame = estimates.to_frame(library)
    assert isinstance(frame, kind)
    assert list(frame["state"]) == ["idle", "idle", "running", "running", "running"]
    assert list(frame["lagged_index"]) == [-2, -1, 0, 1, 2]
    assert list(frame["lagged_state"])[2:] == ["idle", "idle", "running"]
    assert pd.isna(list(frame["lagged_state"])[:2]).all()
    np.testing.assert_allclose(frame["filtered_running"], pump.filter(AMPS)[:, 1])
    np.testing.assert_allclose(frame["smoothed_idle"][2:], pump.smooth(AMPS, lag=2)[:3, 0])
    assert frame["surprise"].sum() == pytest.approx(-pump.log_likelihood(AMPS))


def test_a_fleets_rows_are_in_the_order_given(pump):
    frame = Fleet(pump).update_many(["a", "b"] * 20, [1.0, 60.0] * 20).to_frame()
    assert frame["index"].tolist()[:4] == [0, 0, 1, 1]
    assert frame["alarm"].tolist()[-2:] == frame["alarm_amps"].tolist()[-2:] == [False, True]
    assert "lagged_state" not in frame


def test_no_readings_give_an_empty_frame(pump):
    assert Stream(pump, lag=1).update_many([]).to_frame().shape == (0, 12)


def test_the_library_is_the_one_installed(pump, monkeypatch):
    estimates = Stream(pump).update_many(AMPS)
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert isinstance(estimates.to_frame(), pl.DataFrame)
    with pytest.raises(ImportError, match="pip install pandas"):
        estimates.to_frame("pandas")
    with pytest.raises(ValueError, match="'pandas' or 'polars'"):
        estimates.to_frame("excel")


def test_every_batchs_polars_frame_has_the_same_types(pump):
    stream = Stream(pump, lag=3)
    empty, early, later = (stream.update_many([1.0] * n).to_frame("polars") for n in (0, 2, 2))
    assert empty.schema == early.schema == later.schema
    assert early.vstack(later)["lagged_state"].to_list() == [None, None, None, "idle"]
