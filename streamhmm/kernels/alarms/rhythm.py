"""What the alarms of timing know of a sensor: how long it is in each state, and out of it.

Each state, in a lane, is either *in* or *out*. Taking both sides makes a run one stay even where
the model has several states for it: it is the time out of rest. A side changes only once the other
has lasted a share of a typical stay, so that a fridge's lamp does not end a rest.

Lengths are weighed by the time that they take, so any number of blips counts for little.
"""

from __future__ import annotations

from streamhmm.kernels.arithmetic import exp, log, row_max
from streamhmm.kernels.block import Stage
from streamhmm.kernels.inference.online_em import Learner
from streamhmm.kernels.runtime.language import Floats, kernel, lane, splat

# Rows of a rhythm, for OUT and then for IN: the steps seen, the geometric mean of the lengths, the
# variance of their logs, and the longest. Last, the most quick returns that came in a row.
TIME, TYPICAL, SCATTER, LONGEST, SIDE_ROWS = range(5)
OUT, IN = 0, 1
MOST_QUICK = 2 * SIDE_ROWS
RHYTHM_ROWS = MOST_QUICK + 1
# Rows of a sensor's watch: the side, its age, the evidence for the other; the steps since the state
# was last entered, those between its last two entries, and the quick returns so far; what `accept`
# has excused, as bits.
SIDE, AGE, PENDING, SINCE, PERIOD, QUICK, EXCUSED, WATCH_ROWS = range(8)
CYCLING_BIT = 4  # after one for each side

ENOUGH_STAYS = 12.0
MOST_SCATTER = 0.42  # geometric stays have 0.64, and few of them may have half that by chance
LEAST_SHARE = 0.2  # of the time, for a state to be common


class Timing(Stage):
    width: int
    fitted: Floats  # (RHYTHM_ROWS, width)
    ceilings: Floats  # (2, width) past which learning does not raise the longest stays
    learns: int
    judges: int  # 0 while fitting, when all that is seen is healthy
    learner: Learner  # whose pauses are this stage's too; may be null
    rhythm: int  # in the sensor's row: its own, if it learns
    watch: int  # (WATCH_ROWS, width)
    last: int  # (2,) the state of the last reading that had a value, and the steps since
    multiple: float  # of the longest stay
    slowest: float  # the longest typical stay that is a machine's rhythm, and not a day's
    least_time: float  # to be seen before anything is regular
    verdicts: Floats
    numbers: Floats  # (width,) 0, 1, 2, ...
    urgency: Floats  # (width,) scratch: above 0 for the stays that have to be judged


@kernel
def is_regular(job: Timing, rhythm: Floats, side: int) -> bool:
    """`rhythm` points at one state's lane, here and below."""
    width, own = job.width, rhythm + side * SIDE_ROWS * job.width
    typical, total = own[TYPICAL * width], rhythm[0] + rhythm[SIDE_ROWS * width]
    seen = own[0] >= ENOUGH_STAYS * typical > 0.0 and total >= job.least_time
    scatter = own[SCATTER * width] * (own[0] + ENOUGH_STAYS * typical)
    return seen and scatter <= MOST_SCATTER * own[0] and typical <= job.slowest


@kernel
def is_held(job: Timing, rhythm: Floats, state: int, side: int) -> bool:
    """Whether a stay is held to its length.

    Only the commonest state may not stay away, since another may be one of several ways to run.
    And a rare one with no round of its own is a part of some job, whose programmes may differ.
    """
    times = rhythm + (SIDE_ROWS * job.width - state)
    if side == OUT:
        matters = times[state] >= row_max(times, job.width)
    else:
        common = times[state] >= LEAST_SHARE * (times[state] + rhythm[0])
        matters = common or is_regular(job, rhythm, OUT)
    return matters and is_regular(job, rhythm, side)


@kernel
def note_stay(job: Timing, rhythm: Floats, side: int, length: float, ceiling: float) -> None:
    width, own = job.width, rhythm + side * SIDE_ROWS * job.width
    typical = own[TYPICAL * width] if own[0] > 0.0 else length
    own[0] += length
    weight, distance = length / own[0], lane(log(splat(length / typical)), 0)
    own[TYPICAL * width] = typical * lane(exp(splat(weight * distance)), 0)
    own[SCATTER * width] = (1.0 - weight) * (own[SCATTER * width] + weight * distance * distance)
    own[LONGEST * width] = max(own[LONGEST * width], min(length, ceiling))
