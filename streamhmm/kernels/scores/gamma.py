"""The gamma function's log and its slope, by Stirling's series at x + SHIFT."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import log
from streamhmm.kernels.runtime.language import Lanes, fma, kernel, splat
from streamhmm.kernels.scores.diagonal import HALF_LOG_TWO_PI

SHIFT = 10


@kernel
def log_gamma(x: Lanes) -> Lanes:
    """For x up to 1e30."""
    product, far = x, x + float(SHIFT)
    for step in range(1, SHIFT):
        product *= x + float(step)
    r = 1.0 / (far * far)
    series = fma(fma(fma(r, -691 / 360360, 1 / 1188), r, -1 / 1680), r, 1 / 1260)
    series = fma(fma(series, r, -1 / 360), r, 1 / 12) / far
    return (far - 0.5) * log(far) - far + HALF_LOG_TWO_PI + series - log(product)


@kernel
def log_less_digamma(x: Lanes) -> Lanes:
    """log(x) - digamma(x), which is a little over 1 / 2x."""
    total, far = splat(0.0), x + float(SHIFT)
    for step in range(SHIFT):
        total += 1.0 / (x + float(step))
    r = 1.0 / (far * far)
    series = fma(fma(fma(fma(r, 1 / 132, -1 / 240), r, 1 / 252), r, -1 / 120), r, 1 / 12) * r
    return total + log(x / far) + 0.5 / far + series
