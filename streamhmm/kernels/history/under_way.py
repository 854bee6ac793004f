"""The stay that each sensor is in, as far as it has got.

Readings that wait to be smoothed lengthen it, unless an outage came before them.
"""

from __future__ import annotations

from streamhmm.kernels.durations import clock as timing
from streamhmm.kernels.durations.clock import (
    dated,
    gap_to,
    has_value,
    in_seconds,
    longest_gap,
    one_step,
    tick,
)
from streamhmm.kernels.durations.episodes import BEGAN, COUNTED, STAYS_IN
from streamhmm.kernels.records.table import FACTS, Logbook, facts_of
from streamhmm.kernels.runtime.language import NAN, Floats, Ints, Struct, routine

# A line of the table. SETTLED is the seconds that no later reading can take back, and OVERDUE the
# time after which a silence is an outage. With no stay, the line is left as it is.
STATE, START, END, SECONDS, SETTLED, OVERDUE = range(6)
WIDTH = 6


class StaysUnderWay(Struct):
    offset: int  # of the episode's fields in a row
    interval: float
    clock: Floats  # room for a copy of one


@routine
def stays_under_way(
    job: StaysUnderWay, logbook: Logbook, size: int, sensors: Ints, table: Floats
) -> None:
    clock, interval = job.clock, job.interval
    for n in range(size):
        row, line = logbook.rows + sensors[n] * logbook.row_size, table + n * WIDTH
        episode = row + job.offset
        if not episode[COUNTED]:
            continue
        for field in range(timing.CLOCK_SIZE):
            clock[field] = episode[field]
        line[OVERDUE], broken = NAN, False
        for index in range(int(row[logbook.count] - row[logbook.behind]), int(row[logbook.count])):
            facts = facts_of(logbook, row, index)
            if has_value(facts + FACTS, logbook.channels):
                gap = gap_to(clock, facts[0], interval)
                if gap > longest_gap(clock, interval):
                    broken = True
                    break
                tick(clock, facts[0], gap, interval)
        end = clock[timing.NOW] + one_step(clock, interval)
        line[STATE], line[START] = episode[STAYS_IN], dated(clock, episode[BEGAN])
        line[END] = dated(clock, end)
        line[SECONDS] = in_seconds(clock, end - episode[BEGAN], interval)
        line[SETTLED] = in_seconds(clock, episode[timing.NOW] - episode[BEGAN], interval)
        if not broken:
            line[OVERDUE] = dated(clock, clock[timing.NOW] + longest_gap(clock, interval))
