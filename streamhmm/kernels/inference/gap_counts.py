"""Expected transition counts inside gaps, each n - 1 missing readings long.

An edge's count is A[i, j] times the log-likelihood's derivative by it. A gap is a product of the
squares P(k) = A^(2^k) that its length's bits name, so one pass over the bits gives the derivative
G(k) by each square, for all gaps at once. Since P(k+1) = P(k) P(k), G(k+1) then folds into G(k).
Everything here is a logarithm.
"""

from __future__ import annotations

import numpy as np

from streamhmm.kernels.inference.wide import to_logs, wide_row_times_matrix, widen_logs
from streamhmm.kernels.runtime.language import Floats, routine
from streamhmm.kernels.runtime.layout import Array, buffer, padded


def gap_counts(transitions: Array, log_before: Array, after: Array, steps: Array) -> Array:
    """(K, K) counts, from the filtered row before each gap and the posterior after it."""
    lengths = steps.astype(np.int64)
    with np.errstate(divide="ignore", invalid="ignore"):
        squares = [np.log(transitions)]
        for _ in range(int(lengths.max()).bit_length() - 1):
            square = _product(squares[-1], squares[-1])
            squares.append(square - np.logaddexp.reduce(square, axis=1, keepdims=True))
        rows, passed = log_before.copy(), []
        for bit, square in enumerate(squares):
            gaps = np.flatnonzero(lengths >> bit & 1)
            passed.append((square, gaps, rows[gaps]))
            rows[gaps] = _product(rows[gaps], square)
        ratios = np.where(rows > -np.inf, np.log(after) - rows, -np.inf)
        slopes = None
        for square, gaps, before in reversed(passed):
            own = _product(before.T, ratios[gaps])
            if slopes is not None:  # with the square on the left, where its zeros cost nothing
                own = np.logaddexp(own, _product(square, slopes.T).T)
                own = np.logaddexp(own, _product(square.T, slopes))
            slopes, ratios[gaps] = own, _product(ratios[gaps], square.T)
        uses = squares[0] + own
        shares: Array = np.exp(uses - uses.max())
    return shares * float(steps.sum() / shares.sum())


def _product(left: Array, right: Array) -> Array:
    """log(exp(left) exp(right))."""
    count, depth, width = len(left), padded(len(right)), padded(right.shape[1])
    rows, matrix = np.full((count, depth), -np.inf), np.full((depth, width), -np.inf)
    rows[:, : len(right)], matrix[: len(right), : right.shape[1]] = left, right
    out = np.empty((count, width))
    log_product(out, rows, matrix, count, depth, width, buffer(2 * (depth + 1) * (width + 1)))
    return out[:, : right.shape[1]]


@routine
def log_product(
    out: Floats, rows: Floats, matrix: Floats, count: int, depth: int, width: int, scratch: Floats
) -> None:
    row, result, wide = scratch, scratch + 2 * depth, scratch + 2 * (depth + width)
    for i in range(depth):
        widen_logs(wide + 2 * i * width, matrix + i * width, width)
    for i in range(count):
        widen_logs(row, rows + i * depth, depth)
        wide_row_times_matrix(result, row, wide, depth, width)
        to_logs(out + i * width, result, width)
