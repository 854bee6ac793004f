"""What a report, the passing of time and an input's end each do to a sensor."""

from __future__ import annotations

from streamhmm.kernels.intake.clock import BELIEVED, CORRECTED, RESET, WAITING, date, set_clock
from streamhmm.kernels.intake.desk import (
    ARRIVAL,
    BACK,
    BLANKS,
    BLOCK,
    DEAD,
    DUE,
    EXCUSED,
    FIELDS,
    FOLLOWS,
    FORGOTTEN,
    INPUT,
    INPUT_SHIFT,
    LEADS,
    LEFT,
    NOW,
    OFFSET,
    PARKED,
    REFUSED,
    RESUME,
    ROW,
    SAMPLE,
    SINCE,
    STALE,
    STAMPED,
    START,
    STEPS,
    TIME,
    UNCHANGED,
    UNDECIDED,
    USUAL,
    VOUCHED,
    WAITED,
    WATCHED,
    WENT_STALE,
    Desk,
    add_run,
)
from streamhmm.kernels.intake.echoes import is_echo
from streamhmm.kernels.intake.holding import (
    hold,
    next_step,
    steps_before,
    take_steps,
    use_the_last_report,
)
from streamhmm.kernels.intake.silence import MOST_BLANKS, deadline, hear_blank, hear_value
from streamhmm.kernels.runtime.language import INFINITY, NAN, Floats, is_finite, kernel, routine

_SETTLE = 1.0  # seconds of silence before a sensor's own clock is taken to run on without it
_BURST = 60.0  # seconds by which blocks with no times may run ahead of their arrivals
LIVE, REPLAYED, ENDED = range(3)


@routine
def take_reports(desk: Desk, size: int, patient: int) -> None:
    """Unless `patient`, no report is left UNDECIDED."""
    for row in range(size):
        sensor = desk.sensors + desk.owners[row] * FIELDS
        sensor[ROW], sensor[PARKED] = -1.0, 0.0
    for row in range(size - 1, -1, -1):
        sensor = desk.sensors + desk.owners[row] * FIELDS
        if not desk.flags[row] & FOLLOWS:
            desk.later[row], sensor[ROW] = int(sensor[ROW]), float(row)
    for row in range(size):
        owner = desk.owners[row]
        sensor = desk.sensors + owner * FIELDS
        if not sensor[PARKED]:
            if desk.flags[row] & REFUSED:
                if desk.flags[row] & DEAD:
                    _die(desk, owner, row)
                if not desk.flags[row] & VOUCHED:
                    sensor[WATCHED] = 0.0
                hear_blank(sensor, NAN)
            elif desk.flags[row] & FOLLOWS:
                _take_sample(desk, owner, row)
            else:
                _take(desk, owner, row, patient != 0)
        if sensor[PARKED]:
            desk.flags[row] |= UNDECIDED
            desk.counts[2] += 1
        elif sensor[BLANKS] >= MOST_BLANKS and not sensor[STALE]:
            _go_stale(desk, owner, sensor[SINCE])
        _wake(desk, sensor)


@routine
def pass_time(desk: Desk, size: int, how: int) -> None:
    """For the sensors in `owners`. NOW is on our clock if LIVE, and on theirs if REPLAYED."""
    now = desk.clock[NOW]
    for row in range(size):
        owner = desk.owners[row]
        sensor = desk.sensors + owner * FIELDS
        if how == ENDED:
            use_the_last_report(desk, owner)
        elif how == REPLAYED:
            _advance(desk, owner, now)
        elif not (sensor[PARKED] or (sensor[LEFT] == sensor[LEFT] and desk.clock[BACK] > now)):
            _rejoin(desk, sensor, now)
            silent = now - sensor[ARRIVAL]
            if silent >= (_SETTLE if sensor[OFFSET] else 0.0):
                _advance(desk, owner, now + sensor[OFFSET])
            if silent - sensor[EXCUSED] > desk.forget_after:
                add_run(desk, owner, FORGOTTEN, now, 0.0, desk.held + owner * desk.channels)
            else:
                _wake(desk, sensor)


@kernel
def _take(desk: Desk, owner: int, row: int, patient: bool) -> None:
    sensor, values = desk.sensors + owner * FIELDS, desk.values + row * desk.channels
    # A report that mentions no channel says that those held still stand, if any are.
    repeats = desk.every != 0 and _is_unchanged(values, desk.channels)
    untimed_backlog = desk.flags[row] & WAITED != 0 and desk.times[row] != desk.times[row]
    if repeats and (sensor[STALE] != 0 or untimed_backlog):
        return
    verdict, time = date(desk, sensor, row, patient)
    if verdict == WAITING:
        sensor[PARKED] = 1.0
        return
    flags, timed = desk.flags[row], desk.times[row] == desk.times[row]
    held = desk.held + owner * desk.channels
    dated = verdict == BELIEVED if timed else flags & (STAMPED | WAITED) == STAMPED
    may_echo = (
        dated and desk.every == 0 and flags & LEADS == 0 and _has_value(values, desk.channels)
    )
    if may_echo and is_echo(desk, sensor, held, values, time, timed):
        return
    sensor[INPUT] = float(flags >> INPUT_SHIFT)
    if not flags & WAITED:
        _rejoin(desk, sensor, desk.arrivals[row])
    # Nothing tells when a waiting message with no time was sent, so each is a step of its own.
    afresh = verdict == RESET or untimed_backlog
    if afresh:
        sensor[SINCE], sensor[EXCUSED], sensor[RESUME] = time, 0.0, NAN
    elif timed or sensor[START] == sensor[START]:  # a gap between arrivals is for ticks to judge
        _advance(desk, owner, time)
    set_clock(desk, sensor, row, verdict, time)
    afresh = afresh or sensor[STALE] != 0
    if _has_value(values, desk.channels):
        hear_value(desk, sensor, held, values, time)
    elif not repeats:
        hear_blank(sensor, time)
    elif not sensor[STALE] and _has_value(held, desk.channels):
        hear_value(desk, sensor, held, held, time)
    sensor[WATCHED] = 1.0 if flags & VOUCHED else 0.0
    if not desk.every or time != time:
        sensor[ROW] = float(row)
        shown = time if timed else desk.arrivals[row] if flags & STAMPED else NAN
        if flags & LEADS:
            # The network's jitter is no gap in the signal, and nor is a burst an overlap.
            following = sensor[SAMPLE] + desk.times[row + 1]
            if verdict == CORRECTED and -_BURST <= shown - following <= _SETTLE:
                shown = following
            sensor[BLOCK] = shown
        add_run(desk, owner, 1, shown, 0.0, values)
    elif not sensor[STALE]:
        hold(desk, owner, row, time, afresh)


@kernel
def _take_sample(desk: Desk, owner: int, row: int) -> None:
    """A block is one report to the clock, so its samples keep their distances from the first."""
    sensor, values = desk.sensors + owner * FIELDS, desk.values + row * desk.channels
    offset = desk.times[row]
    time = sensor[TIME] + offset
    sensor[USUAL] = max(sensor[USUAL], offset)
    if desk.every:
        _advance(desk, owner, time)
    if _has_value(values, desk.channels):
        hear_value(desk, sensor, desk.held + owner * desk.channels, values, time)
    if not desk.every or time != time:
        sensor[ROW], sensor[SAMPLE] = float(row), sensor[BLOCK] + offset
        add_run(desk, owner, 1, sensor[SAMPLE], 0.0, values)
    elif not sensor[STALE]:
        hold(desk, owner, row, time, False)


@kernel
def _advance(desk: Desk, owner: int, time: float) -> None:
    """Let the sensor's own clock reach this time with nothing heard."""
    sensor = desk.sensors + owner * FIELDS
    end = deadline(desk, sensor)
    if sensor[STALE] or end != end or time != time:
        return
    if desk.every:
        if time >= sensor[RESUME] and steps_before(desk, sensor, sensor[RESUME]):
            use_the_last_report(desk, owner)
            sensor[STEPS] += steps_before(desk, sensor, sensor[RESUME])  # passed over, not held
        take_steps(desk, owner, steps_before(desk, sensor, min(time, end)))
    if time > end:
        _go_stale(desk, owner, end)


@kernel
def _die(desk: Desk, owner: int, row: int) -> None:
    sensor = desk.sensors + owner * FIELDS
    time = sensor[TIME]
    if not desk.flags[row] & WAITED:
        _rejoin(desk, sensor, desk.arrivals[row])
        time = max(time, desk.arrivals[row] + sensor[OFFSET])
        _advance(desk, owner, time)
    if not sensor[STALE]:
        use_the_last_report(desk, owner)
        _go_stale(desk, owner, time)


@kernel
def _go_stale(desk: Desk, owner: int, time: float) -> None:
    desk.sensors[owner * FIELDS + STALE] = 1.0
    add_run(desk, owner, WENT_STALE, time, 0.0, desk.held + owner * desk.channels)


@kernel
def _rejoin(desk: Desk, sensor: Floats, now: float) -> None:
    """The service hears the sensor again, if it had stopped."""
    if sensor[LEFT] == sensor[LEFT]:
        back = desk.clock[BACK] if desk.clock[BACK] < now else now
        left = sensor[ARRIVAL] if sensor[ARRIVAL] > sensor[LEFT] else sensor[LEFT]
        if back > left:
            sensor[EXCUSED] += back - left
            sensor[RESUME] = back + sensor[OFFSET]
        if sensor[WATCHED]:  # its death may have gone unheard, so from now its silence counts
            sensor[SINCE], sensor[EXCUSED] = back + sensor[OFFSET], 0.0
        sensor[LEFT], sensor[WATCHED] = NAN, 0.0


@kernel
def _wake(desk: Desk, sensor: Floats) -> None:
    """Ask for a tick by the time that one would do something to the sensor."""
    step = next_step(desk, sensor)
    own = INFINITY if sensor[STALE] else step if step == step else deadline(desk, sensor)
    if own - sensor[OFFSET] < desk.clock[DUE]:
        desk.clock[DUE] = own - sensor[OFFSET]
    if sensor[ARRIVAL] + sensor[EXCUSED] + desk.forget_after < desk.clock[DUE]:
        desk.clock[DUE] = sensor[ARRIVAL] + sensor[EXCUSED] + desk.forget_after


@kernel
def _is_unchanged(values: Floats, channels: int) -> bool:
    unchanged = True
    for channel in range(channels):
        unchanged = unchanged and values[channel] == UNCHANGED
    return unchanged


@kernel
def _has_value(values: Floats, channels: int) -> bool:
    found = False
    for channel in range(channels):
        found = found or is_finite(values[channel])
    return found
