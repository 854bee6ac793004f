"""Expected transition counts inside gaps, each n - 1 missing readings long.

For gaps of n steps, with M the sum of a(before) x (g(after) / p(after)) over them, the counts are
A * sum over k of (A')^k M (A')^(n-1-k). That sum is the top right of [[A', M], [0, A']]^n.
"""

from __future__ import annotations

import numpy as np

from streamhmm.kernels.language import Floats, routine
from streamhmm.kernels.layout import Array, buffer, padded
from streamhmm.kernels.wide import to_logs, wide_row_times_matrix, widen_logs

CHUNK = 32  # gaps summed by one product


def gap_counts(transitions: Array, log_before: Array, after: Array, steps: Array) -> Array:
    """(K, K) counts, from the filtered row before each gap and the posterior after it."""
    states = len(transitions)
    counts = np.zeros((states, states))
    with np.errstate(divide="ignore", invalid="ignore"):
        logs, log_after = np.log(transitions), np.log(after)
        order = np.argsort(steps, kind="stable")
        lengths, starts = np.unique(steps[order], return_index=True)
        for length, gaps in zip(lengths, np.split(order, starts[1:]), strict=True):
            before = log_before[gaps]
            predicted = _product(before, _power(logs, int(length)))
            ratios = np.where(predicted > -np.inf, log_after[gaps] - predicted, -np.inf)
            chunk, outer = max(CHUNK, states), np.full_like(logs, -np.inf)
            for at in range(0, len(gaps), chunk):
                chosen = slice(at, at + chunk)
                outer = np.logaddexp(outer, _product(before[chosen].T, ratios[chosen]))
            joined = np.block([[logs.T, outer], [np.full_like(logs, -np.inf), logs.T]])
            uses = _power(joined, int(length))[:states, states:] + logs
            shares = np.exp(uses - uses.max())
            counts += shares * (length * len(gaps) / shares.sum())
    return counts


def _power(logs: Array, exponent: int) -> Array:
    result = logs
    for bit in bin(exponent)[3:]:
        result = _product(result, result)
        if bit == "1":
            result = _product(logs, result)
    return result


def _product(left: Array, right: Array) -> Array:
    """log(exp(left) exp(right))."""
    width = padded(max(right.shape))
    rows, matrix = np.full((len(left), width), -np.inf), np.full((width, width), -np.inf)
    rows[:, : left.shape[1]], matrix[: len(right), : right.shape[1]] = left, right
    log_product(rows, len(rows), matrix, width, buffer(width + 2, 2 * width))
    return rows[:, : right.shape[1]]


@routine
def log_product(rows: Floats, count: int, matrix: Floats, width: int, scratch: Floats) -> None:
    row, out, wide = scratch, scratch + 2 * width, scratch + 4 * width
    for i in range(width):
        widen_logs(wide + 2 * i * width, matrix + i * width, width)
    for i in range(count):
        widen_logs(row, rows + i * width, width)
        wide_row_times_matrix(out, row, wide, width)
        to_logs(rows + i * width, out, width)
