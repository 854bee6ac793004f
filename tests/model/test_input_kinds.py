"""However readings and times are held, the results are the same."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import streamhmm
from streamhmm import Categorical, Gaussian, Product, Stream
from tests.model.cases import M

MODEL = M.replace(emission=Gaussian([[0, 1], [3, 5]], 4), channels=["amps", "bar"], interval=60)
WHOLE = np.array([[0.0, 2], [3, 4], [1, 7], [2, 0]])
HOLED = np.where(WHOLE == 4, np.nan, WHOLE)
COLUMNS = {"note": list("abcd"), "bar": [2, None, 7, 0], "amps": [0, 3, 1, 2]}
ROWS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]

WHOLE_KINDS = {
    "lists": WHOLE.tolist(),
    "dicts": [{"bar": int(bar), "note": "", "amps": amps} for amps, bar in WHOLE.tolist()],
    "tuples": tuple(map(tuple, WHOLE)),
    "rows": list(WHOLE),
    **{kind: WHOLE.astype(kind) for kind in ["f2", "f4", "g", ">f8", "i1", "u8", "i8", "O"]},
    "read-only": np.broadcast_to(WHOLE, WHOLE.shape),
    "fortran": np.asfortranarray(WHOLE),
    "strided": np.repeat(WHOLE, 2, axis=0)[::2],
    "reversed": WHOLE[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": np.frombuffer(b"." + WHOLE.tobytes(), offset=1).reshape(4, 2),
}
HOLED_KINDS = {
    "masked": np.ma.masked_equal(WHOLE, 4),
    "masked integers": np.ma.masked_equal(WHOLE.astype(int), 4),
    "masked rows": list(np.ma.masked_equal(WHOLE, 4)),
    "mappings": ROWS,
}
FRAMES = {
    "columns": COLUMNS,
    "pandas": pd.DataFrame(COLUMNS, index=[9, 3, 5, 1]),
    "pandas nullable": pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas arrow": pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
    "pandas unnamed": pd.DataFrame(HOLED),
    "pandas capitals": pd.DataFrame(COLUMNS).rename(columns=str.upper),
    "polars": pl.DataFrame(COLUMNS),
    "structured": pd.DataFrame(COLUMNS).to_records(),
}
KINDS = WHOLE_KINDS | HOLED_KINDS | FRAMES


@pytest.mark.parametrize("kind", KINDS)
def test_readings_of_any_kind(kind):
    X, expected = KINDS[kind], MODEL.filter(WHOLE if kind in WHOLE_KINDS else HOLED)
    assert_array_equal(MODEL.filter(X), expected)
    assert_array_equal(Stream(MODEL).update_many(X).filtered, expected)
    if kind not in FRAMES:
        assert_array_equal([e.filtered for e in map(Stream(MODEL).update, X)], expected)


def test_a_frames_rows_are_matched_by_name():
    frame = pd.DataFrame(COLUMNS)
    for rows in ([row for _, row in frame.iterrows()], list(frame.to_records(index=False))):
        assert_array_equal(
            [e.filtered for e in map(Stream(MODEL).update, rows)], MODEL.filter(HOLED)
        )
        assert_array_equal(MODEL.filter(rows), MODEL.filter(HOLED))


@pytest.mark.parametrize("kind", [np.array, pd.Series, pl.Series, iter, lambda x: range(len(x))])
def test_one_channel_needs_one_axis(kind):
    assert_array_equal(M.filter(kind([0, 1, 2])), M.filter([[0], [1], [2]]))


@pytest.mark.parametrize(
    "frame",
    [
        dict,
        pd.DataFrame,
        pl.DataFrame,
        lambda columns: pd.DataFrame(columns).astype({"door": "category"}),
        lambda columns: pl.DataFrame(columns).cast({"door": pl.Categorical}),
    ],
)
def test_text_beside_numbers(frame):
    rows = [[0.9, 0.1], [0.2, 0.8]]
    named, numbered = (
        M.replace(emission=Product([M.emission, door]), channels=["watts", "door"])
        for door in (Categorical(rows, ["shut", "open"]), Categorical(rows))
    )
    X = frame({"door": ["open", None, "shut"], "watts": [1.0, 2.0, None]})
    assert_array_equal(named.filter(X), numbered.filter([[1, 1], [2, None], [None, 0]]))


SECONDS = np.array([0, 60, 600, 780]) + 1_800_000_000
MOMENTS = [datetime.fromtimestamp(second, UTC) for second in SECONDS.tolist()]
NAIVE = [moment.replace(tzinfo=None) for moment in MOMENTS]
TIMES = {
    "integers": SECONDS,
    "list": SECONDS.tolist(),
    "naive": NAIVE,
    "zones": [m.astimezone(timezone(timedelta(hours=n))) for n, m in enumerate(MOMENTS)],
    "text": [moment.isoformat() for moment in MOMENTS],
    **{unit: np.array(NAIVE, f"M8[{unit}]") for unit in ["m", "s", "ns"]},
    "elapsed": SECONDS.astype("m8[s]").astype("m8[ms]"),
    "pandas index": pd.DatetimeIndex(NAIVE),
    "pandas zoned index": pd.DatetimeIndex(MOMENTS).tz_convert("Asia/Tokyo"),
    "pandas zoned": pd.Series(MOMENTS).dt.tz_convert("Asia/Tokyo"),
    "polars zoned": pl.Series(MOMENTS).dt.convert_time_zone("Asia/Tokyo"),
}


@pytest.mark.parametrize("kind", TIMES)
def test_times_of_any_kind(kind):
    """After a time in seconds, so that a wrong zone or epoch would show as a gap."""
    X, start = np.vstack([[0, 0], WHOLE]), SECONDS[0] - 120.0
    expected = MODEL.filter(X, times=[start, *SECONDS * 1.0])[1:]
    many, single = Stream(MODEL), Stream(MODEL)
    many.update(X[0], start), single.update(X[0], start)
    assert_array_equal(many.update_many(WHOLE, TIMES[kind]).filtered, expected)
    assert_array_equal([e.filtered for e in map(single.update, WHOLE, TIMES[kind])], expected)
    assert_array_equal(MODEL.smooth(WHOLE, times=TIMES[kind]), MODEL.smooth(WHOLE, times=SECONDS))


def test_neither_readings_nor_earlier_results_are_overwritten():
    X, stream = HOLED.copy(), Stream(MODEL, lag=1)
    first, batch = stream.update(X[0]), stream.update_many(X[1:])
    stream.update(X[2]), stream.update_many(X), MODEL.smooth(X), MODEL.forward_backward(X)
    assert_array_equal(X, HOLED)
    assert_array_equal([first.filtered, *batch.filtered], MODEL.filter(HOLED))
    assert first.smoothed is None


def test_named_tuples_and_small_frames_are_matched_by_name():
    emission = streamhmm.Gaussian([[0, 0], [3, 9]], 1)
    model = streamhmm.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emission, channels=["a", "b"])
    frame = pd.DataFrame({"b": [5.0, 1.0], "a": [0.0, 2.0]})
    expected, rows = model.filter(frame), list(frame.itertuples())
    assert (model.filter(rows) == expected).all()
    assert (model.filter(pl.LazyFrame(frame.to_dict("list"))) == expected).all()
    for reading in (rows[0], frame.iloc[:1]):
        assert (streamhmm.Stream(model).update(reading).filtered == expected[0]).all()
    with pytest.raises(ValueError, match="2 rows is not one reading"):
        streamhmm.Stream(model).update(frame)


def test_a_column_given_by_its_name_is_explained():
    frame = pd.DataFrame({"x": [0.0, 1, 5, 6], "y": [0, 0, 1, 1]})
    timed = frame.assign(t=pd.date_range("2026", periods=4))
    with pytest.raises(ValueError, match=r"give frame\['y'\]"):
        streamhmm.fit(frame, labels="y")
    with pytest.raises(ValueError, match=r"such as frame\['t'\]"):
        streamhmm.fit(frame, 2, times="t")
    with pytest.raises(ValueError, match="channel 't' is a time: give it in `times`"):
        streamhmm.fit(timed, 2, channels=["x", "t"])
    assert streamhmm.fit(timed, 2).interval == 86_400
    assert streamhmm.fit(frame["x"], labels=frame["y"]).channels == ["x"]
