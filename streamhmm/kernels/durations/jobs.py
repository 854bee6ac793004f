"""What a sensor remembers of its jobs and their pauses, and what that says of the present one.

In both tables an empty line has a length of zero. Times are seconds, and work is the load above
rest times seconds.
"""

from __future__ import annotations

from streamhmm.kernels.runtime.language import INFINITY, NAN, Floats, kernel

JOBS, PAUSES, MARKS = 8, 6, 6
FIRST_MARK = 120.0  # seconds into a job; each further mark is twice as far in
OLDEST = 32.0  # a line is forgotten once so many jobs have finished since: its AGE

# A job: PROFILE is the work done by each mark that it reached.
LENGTH, AGE, WORK, REST_BEFORE, PROFILE = range(5)
JOB_SIZE = PROFILE + MARKS
# A pause: how far into its job it began, and how long after the pause before it.
ELAPSED, STRETCH, PAUSE_SIZE = range(2, 5)

# Activity that is neither this share of the largest job's work nor this long is no job, but a
# rinse or a drain. It is remembered too, so that the next is not taken for a job's beginning.
LEAST_WORK, SURE_LENGTH = 0.05, 1200.0

ALIKE, MARGIN, CLOSE = 2.0, 1.5, 1.25  # factors between two amounts


@kernel
def alike(one: float, other: float) -> bool:
    return one <= ALIKE * other and other <= ALIKE * one


@kernel
def same_programme(one: Floats, other: Floats) -> bool:
    return alike(one[LENGTH], other[LENGTH]) and alike(one[WORK], other[WORK])


@kernel
def largest(jobs: Floats, field: int) -> float:
    found = 0.0
    for at in range(field, JOBS * JOB_SIZE, JOB_SIZE):
        found = max(found, jobs[at])
    return found


@kernel
def is_full(length: float, work: float, most_work: float) -> bool:
    return length >= SURE_LENGTH or work >= LEAST_WORK * most_work > 0.0


@kernel
def longest_false_start(jobs: Floats) -> float:
    found, most = 0.0, largest(jobs, WORK)
    for at in range(0, JOBS * JOB_SIZE, JOB_SIZE):
        if not is_full(jobs[at + LENGTH], jobs[at + WORK], most):
            found = max(found, jobs[at + LENGTH])
    return found


@kernel
def is_familiar(jobs: Floats, length: float) -> bool:
    """Whether a job of about this length has finished."""
    most = largest(jobs, WORK)
    for at in range(0, JOBS * JOB_SIZE, JOB_SIZE):
        known = jobs[at + LENGTH]
        if known / MARGIN <= length <= known * MARGIN and is_full(known, jobs[at + WORK], most):
            return True
    return False


@kernel
def remember_job(jobs: Floats, pauses: Floats, job: Floats) -> None:
    """Put it first. The oldest that a newer one repeats makes room, so a rare programme stays."""
    _age(jobs, JOBS, JOB_SIZE)
    _age(pauses, PAUSES, PAUSE_SIZE)
    spare = last = (JOBS - 1) * JOB_SIZE
    for at in range(0, JOBS * JOB_SIZE, JOB_SIZE):
        for newer in range(0, at, JOB_SIZE):
            if same_programme(jobs + at, jobs + newer):
                spare = at
    for at in range((spare if jobs[last + LENGTH] else last) + JOB_SIZE - 1, -1, -1):
        jobs[at] = jobs[at - JOB_SIZE] if at >= JOB_SIZE else job[at]


@kernel
def _age(table: Floats, lines: int, size: int) -> None:
    for at in range(0, lines * size, size):
        table[at + AGE] += 1.0
        if not table[at + LENGTH] or table[at + AGE] > OLDEST:
            for field in range(size):
                table[at + field] = 0.0


@kernel
def remember_pause(pauses: Floats, length: float, elapsed: float, stretch: float) -> None:
    """One line serves all that are alike, or a thermostat's pauses would push out the others."""
    spare = 0  # an empty line, else the shortest pause, which costs least to forget
    for at in range(0, PAUSES * PAUSE_SIZE, PAUSE_SIZE):
        pause = pauses + at
        near = _is_here(pause, elapsed, stretch) and elapsed <= MARGIN * pause[ELAPSED]
        if near and alike(pause[LENGTH], length):
            pause[LENGTH], pause[AGE] = max(pause[LENGTH], length), 0.0
            return
        if pause[LENGTH] < pauses[spare + LENGTH]:
            spare = at
    pause = pauses + spare
    pause[LENGTH], pause[AGE], pause[ELAPSED], pause[STRETCH] = length, 0.0, elapsed, stretch


@kernel
def longest_pause_here(pauses: Floats, elapsed: float, stretch: float) -> float:
    found = 0.0
    for at in range(0, PAUSES * PAUSE_SIZE, PAUSE_SIZE):
        if _is_here(pauses + at, elapsed, stretch):
            found = max(found, pauses[at + LENGTH])
    return found


@kernel
def doubt_pauses_here(pauses: Floats, elapsed: float, stretch: float) -> None:
    """A job has ended where they came. They age faster, since waiting for them delays the news."""
    for at in range(0, PAUSES * PAUSE_SIZE, PAUSE_SIZE):
        if _is_here(pauses + at, elapsed, stretch):
            pauses[at + AGE] += OLDEST / JOBS - 1


@kernel
def _is_here(pause: Floats, elapsed: float, stretch: float) -> bool:
    return alike(pause[ELAPSED], elapsed) and alike(pause[STRETCH], stretch)


@kernel
def likely_length(jobs: Floats, job: Floats) -> float:
    """The median length of the jobs that got further, and were closest to it at its last mark.

    A job that has outlasted them all is expected to overrun by as much again.
    """
    longest = largest(jobs, LENGTH)
    if longest <= job[LENGTH]:
        return 2 * job[LENGTH] - longest if longest else NAN
    reach = INFINITY
    for at in range(0, JOBS * JOB_SIZE, JOB_SIZE):
        reach = min(reach, CLOSE * _distance(jobs + at, job))
    low, high = INFINITY, 0.0
    for at in range(0, JOBS * JOB_SIZE, JOB_SIZE):
        length, shorter, longer, count = jobs[at + LENGTH], 0, 0, 0
        for other in range(0, JOBS * JOB_SIZE, JOB_SIZE):
            if _distance(jobs + other, job) < reach:
                count += 1
                shorter += jobs[other + LENGTH] < length
                longer += jobs[other + LENGTH] > length
        if _distance(jobs + at, job) < reach and 2 * max(shorter, longer) <= count:
            low, high = min(low, length), max(high, length)
    return (low + high) / 2


@kernel
def _distance(earlier: Floats, job: Floats) -> float:
    if earlier[LENGTH] <= job[LENGTH]:
        return INFINITY
    for field in range(JOB_SIZE - 1, PROFILE - 1, -1):
        if job[field] > 0.0 and earlier[field] > 0.0:
            return max(earlier[field] / job[field], job[field] / earlier[field])
    return 1.0
