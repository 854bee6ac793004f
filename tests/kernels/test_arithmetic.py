"""The vector arithmetic against numpy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamhmm.kernels.arithmetic import (
    exp,
    four_row_argmaxes,
    four_row_maxima,
    four_row_sums,
    log,
    row_times_matrix,
    rows_times_matrix,
    split,
    split_exp,
)
from streamhmm.kernels.runtime.interpreter import INTERPRETED
from streamhmm.kernels.runtime.language import (
    LANES,
    Bytes,
    Floats,
    Ints,
    copy_bytes,
    find_byte,
    load,
    routine,
    store,
    store_bytes,
)

pytestmark = pytest.mark.interpreted
MANY = 400 if INTERPRETED else 20_000
RNG = np.random.default_rng(0)
POSITIVE = np.concatenate([10 ** RNG.uniform(-323, 308, MANY), 1 + RNG.normal(0, 1e-6, MANY // 10)])


@routine
def each_function(x: Floats, out: Floats, size: int) -> None:
    for j in range(0, size, LANES):
        lanes = load(x + j)
        m, e = split(lanes)
        factor, power = split_exp(lanes)
        at = out + j
        for result in (exp(lanes), log(lanes), m, e, factor, power):
            store(at, result)
            at += size


def results(x):
    padded = np.resize(np.array(x, float), LANES * len(x))
    out = np.empty((6, len(padded)))
    each_function(padded, out, len(padded))
    names = ["exp", "log", "mantissa", "exponent", "factor", "power"]
    return dict(zip(names, out[:, : len(x)], strict=True))


def test_exp_errs_by_less_than_the_rounding_of_its_argument_would():
    x = np.concatenate([RNG.uniform(-599, 709, MANY), RNG.normal(0, 1, MANY // 10)])
    assert (abs(results(x)["exp"] / np.exp(x) - 1) < 2e-15 + 5e-17 * abs(x)).all()
    assert_array_equal(results([0, -800, -1e308, -np.inf])["exp"], [1, 0, 0, 0])


def test_log_is_right_to_the_last_digits_down_to_the_smallest_float():
    assert_allclose(results(POSITIVE)["log"], np.log(POSITIVE), rtol=1e-15)
    assert_array_equal(results([1, 0])["log"], [0, -np.inf])


def test_a_split_number_is_the_same_number():
    parts, (mantissas, exponents) = results(POSITIVE), np.frexp(POSITIVE)
    assert_array_equal([parts["mantissa"], parts["exponent"]], [2 * mantissas, exponents - 1])


def test_a_split_exp_has_no_limit_of_range():
    x = -(10 ** RNG.uniform(-3, 307, MANY))
    parts = results(x)
    assert ((parts["factor"] > 0.5) & (parts["factor"] < 2)).all()
    assert_allclose(np.log(parts["factor"]) + parts["power"] * np.log(2), x, 1e-15, 1e-15)


@routine
def sums_and_maxima(rows: Floats, out: Floats, width: int) -> None:
    store(out, four_row_sums(rows, width))
    store(out + LANES, four_row_maxima(rows, width))
    store(out + 2 * LANES, four_row_argmaxes(rows, width))


@pytest.mark.parametrize("width", [4, 8, 20])
def test_four_rows_are_reduced_each_into_its_own_lane(width):
    for rows in RNG.integers(-9, 9, (50, 4, width)).astype(float):  # with ties
        sums_and_maxima(rows, out := np.empty((3, 4)), width)
        assert_array_equal(out, [rows.sum(axis=1), rows.max(axis=1), rows.argmax(axis=1)])


@routine
def both_products(out: Floats, rows: Floats, matrix: Floats, count: int, width: int) -> None:
    rows_times_matrix(out, rows, matrix, count, width)
    for t in range(count):
        row_times_matrix(out + (count + t) * width, rows + t * width, matrix, width)


@pytest.mark.parametrize("width", [4, 12, 16, 56])
def test_a_row_gets_the_same_bits_alone_and_among_others(width):
    rows, matrix = RNG.random((9, width)), RNG.random((width, width))
    both_products(out := np.empty((2, 9, width)), rows, matrix, 9, width)
    assert_allclose(out[0], rows @ matrix, rtol=1e-14)
    assert_array_equal(out[0], out[1])


@routine
def to_digits(numbers: Floats, out: Bytes) -> None:
    for digit in range(3):
        store_bytes(out + digit * LANES, load(numbers), 8 * digit)


def test_whole_numbers_are_stored_a_byte_at_a_time():
    to_digits(np.array([0.0, 255, 256, 70_000]), out := np.empty((3, 4), np.uint8))
    assert out.T.tolist() == [[0, 0, 0], [255, 0, 0], [0, 1, 0], [112, 17, 1]]


@routine
def copy_to_comma(text: Bytes, out: Bytes, found: Ints) -> None:
    found[0], found[1] = find_byte(text + 1, 44), text[0] - 255
    copy_bytes(out + 1, text + 1)
    out[0] = 256 + 33


@pytest.mark.parametrize("place", [0, 7, 31, 32])
def test_bytes_are_found_and_copied_at_any_alignment(place):
    text = np.frombuffer(b"\xfe" + b"x" * place + b"," * 33, np.uint8)
    copy_to_comma(text, out := np.zeros(34, np.uint8), found := np.zeros(2, np.int64))
    assert found.tolist() == [place, -1]
    assert out.tobytes() == b"!" + text[1:33].tobytes() + b"\0"
