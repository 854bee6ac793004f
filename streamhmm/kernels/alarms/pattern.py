"""Readings that stay surprising though no channel is far off. The whole sensor's signal is

    max(0, surprise - the state's median surprise - sum over channels of z^2),

with z in the model's standard deviations: twice what each channel alone would add. It is 0 if
a channel is FAR, since a warming machine's channels move together, against their correlations.
"""

from __future__ import annotations

from streamhmm.kernels.alarms.stage import Alarm
from streamhmm.kernels.block import Block
from streamhmm.kernels.runtime.language import INFINITY, is_finite, kernel
from streamhmm.kernels.scores.part import MEAN, VARIANCE

FAR = 3.0  # standard deviations


@kernel
def unexplained_surprise(job: Alarm, block: Block, t: int, state: int) -> float:
    excess = block.surprise[t] - job.usual_surprise[state]
    if not job.fitted_limits[state * job.width + block.channels] < excess < INFINITY:
        return 0.0  # it could not take an average past the limit
    summary, plane = block.parameters + (job.part.summary + state), job.part.summary_plane
    for channel in range(block.channels):
        value, cell = (
            block.values[t * block.channels + channel],
            summary + channel * job.padded_states,
        )
        square = (value - cell[MEAN * plane]) ** 2 / cell[VARIANCE * plane]
        if square > FAR * FAR or not is_finite(value):  # then the surprise is of another density
            return 0.0
        excess -= square if square > 0.0 else 0.0
    return max(excess, 0.0)
