"""What the detectors share.

They watch D + 1 signals, one to a lane: each channel, and then the sensor as a whole.
"""

from __future__ import annotations

from streamhmm.kernels.alarms.tuning import Tuning
from streamhmm.kernels.block import Block, Stage
from streamhmm.kernels.inference.online_em import Learner
from streamhmm.kernels.runtime.language import Floats, Ints, kernel
from streamhmm.kernels.scores.part import Part

# The places in a sensor's status.
STANDING = 0  # the kind of its alarm, or 0
DOUBTFUL = 1  # whether the alarm keeps its readings from being learned
ACCEPTED = 2  # whether any signal has an accepted condition
QUIET_UNTIL = 3  # the index from which it may give a notice again
STATUS_SIZE = 4


class Alarm(Stage):
    following: Learner  # if `learns`
    learns: int
    part: Part
    tuning: Tuning
    sensitivity: float
    scale: float  # of every limit, by the sensitivity
    margin: float  # of a notice, by the sensitivity and the length of the training
    upset: float  # as in the tuning, or less
    trained: float  # the readings that the calibration rests on
    sampled: int  # whether those are the model's own samples
    warm_up: int  # the first readings, in which a sensor with a short training finds its level
    width: int  # D + 1, padded: the length of every row below
    padded_states: int  # K; the block's own `width` would read as the constant above
    columns: Ints  # each lane's channel, or the last one
    usual_surprise: Floats  # (K,)
    fitted_centres: Floats  # (K, width), like the next four; NaN for a channel with no mean
    fitted_limits: Floats
    allowances: Floats
    spreads: Floats  # the fitted standard deviations
    run_steps: Floats  # 1 / the longest run of one value
    blamed: Floats  # 1 for the channels that are named when the sensor is off but none of them is
    everything: Floats  # all ones
    verdicts: Floats  # (capacity, VERDICT_SIZE) from an earlier stage, on the whole sensor; or null
    values: Floats  # scratch, like the next five: the reading's signals
    residuals: Floats  # from the state's centres
    deviations: Floats  # in limits
    inverses: Floats  # of the limits
    marks: Floats  # 1 for the signals behind a notice
    before: Floats  # the kinds at the reading before

    # In the sensor's row. Every reading touches these, so they lie together.
    status: int  # (STATUS_SIZE,)
    last: int  # the latest value that was not missing
    repeats: int  # how long it has lasted, in longest runs
    level: int
    distance: int
    average: int  # of the values, over about a review
    experience: int  # readings in range; or, if `sampled`, those that show that zero is not rest
    condition: int  # (3, width): the mean, variance and count of the residuals in the last alarm
    ranges: int  # (8, width): the low and the high of the value, deviation, average and level
    # These are for reviews and alarms.
    patience: int  # the most that `repeats` came to without an alarm, from 1
    kinds: int  # of each signal's alarm, or 0
    hold: int  # readings until it ends
    wait: int  # what `hold` counts down from
    accepted: int  # (2, width): the mean residual and the limit of a further normal, or NaN
    # Only a sensor that learns has these.
    centres: int  # (K, width), like the next two
    limits: int
    origins: int  # the centres from which drift is measured
    drifted: int  # the furthest of any state, as a share of what raises an alarm
    visits: int  # (K,) readings in this alarm


@kernel
def centres_of(job: Alarm, block: Block, state: int) -> Floats:
    return (block.sensor + job.centres if job.learns else job.fitted_centres) + state * job.width


@kernel
def limits_of(job: Alarm, block: Block, state: int) -> Floats:
    return (block.sensor + job.limits if job.learns else job.fitted_limits) + state * job.width
