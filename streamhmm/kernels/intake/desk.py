"""What the intake's kernels share: reports in, runs of readings out, and a row for each sensor."""

from __future__ import annotations

from streamhmm.kernels.runtime.language import INFINITY, NAN, Floats, Ints, Struct, kernel

# A sensor's row, with each field's start. Times are on its own clock, but for ARRIVAL and LEFT.
STARTS = {
    "time": NAN,  # of its last report, as believed
    "arrival": NAN,  # of the same; NaN in a replay
    "offset": NAN,  # of its clock from ours
    "pace": 0.0,  # its last gap between reports, or 0 if unknown
    "in_step": 0.0,  # how surely its clock keeps step with its arrivals
    "doubts": 0.0,  # times in a row that were not believed
    "doubted": NAN,  # the last of them
    "since": NAN,  # when it last gave a value
    "usual": 0.0,  # its longest recent silence, or 0 if unknown
    "blanks": 0.0,  # reports in a row with no value
    "stale": 0.0,
    "start": NAN,  # of the steps on which its values are held
    "steps": 0.0,
    "unused": 0.0,  # whether no step has had its latest report yet
    "left": NAN,  # when the service stopped hearing it
    "excused": 0.0,  # how much of its silence was the service's absence
    "resume": NAN,  # when that absence ended
    "parked": 0.0,  # whether its reports wait for later ones to bear their times out
    "input": 0.0,  # a checksum of the name of the finite input that it last came from, or 0
    "row": 0.0,  # of its report in this batch
    "reports": 0.0,  # that had a value; this and the rest are kept only if values are held
    "gap": 0.0,  # before the last of them
    "swing": 0.0,  # the largest switch that a channel has made
    "load": 0.0,  # that channel
    "rests": 0.0,  # whether it is near nothing now
    "steady": 0.0,  # signs that the sensor reports even when nothing changes
    "idle": 0.0,  # whether its silence says only that it still rests
    "longest": 0.0,  # that it has idled
    "regular": 0.0,  # how often it has idled about as long
    "block": NAN,  # the time shown for the first sample of its last block
    "sample": NAN,  # and for the last
    "watched": 0.0,  # whether its last report was VOUCHED, and the service has listened since
    "copies": 0.0,  # of its last reading, or -1 if other readings came as soon
    "echoes": 0.0,  # how surely it sends copies
}
FIELDS = len(STARTS)
TIME, ARRIVAL, OFFSET, PACE, IN_STEP, DOUBTS, DOUBTED, SINCE, USUAL, BLANKS, STALE = range(11)
START, STEPS, UNUSED, LEFT, EXCUSED, RESUME, PARKED, INPUT, ROW = range(11, 20)
REPORTS, GAP, SWING, LOAD, RESTS, STEADY, IDLE, LONGEST, REGULAR = range(20, 29)
BLOCK, SAMPLE, WATCHED, COPIES, ECHOES = range(29, FIELDS)

# A report's flags.
STAMPED = 1  # its arrival is its time, if it gives none
WAITED = 2  # it lay somewhere while the service was away, so its arrival says nothing
REFUSED = 4  # it is no reading, and no sign of life
UNDECIDED = 8  # set here: it must come again, with later ones
LEADS, FOLLOWS = 16, 32  # a block's first sample, and the others, whose times count from it
ASIDE = 64  # unless it has a value, it makes no new sensor
VOUCHED = 128  # its sender's death would be announced, so a silence means that nothing has changed
DEAD = 256  # with REFUSED: it is that announcement
INPUT_SHIFT = 9  # the bits above those are its INPUT

NOW, BACK, DUE = range(3)  # BACK: when the service's last absence ended; infinite during one
WENT_STALE, FORGOTTEN = 0, -1  # in place of a run's length
UNCHANGED = INFINITY  # a channel that a report does not mention
RUNS_A_REPORT = 5


class Desk(Struct):
    sensors: Floats
    held: Floats  # each sensor's latest values
    channels: int
    every: float  # 0: values are not held
    step: float  # the time expected between reports, or 0
    first: float  # these three are a `Patience`
    least: float
    most: float
    forget_after: float
    clock: Floats  # NOW, BACK and DUE

    owners: Ints
    times: Floats
    arrivals: Floats
    flags: Ints
    values: Floats
    later: Ints  # the same sensor's next report, or -1

    counts: Ints  # of the runs; of those that are not one reading; of the undecided reports
    run_owners: Ints
    run_rows: Ints
    run_lengths: Ints
    run_starts: Floats  # a run's times are start + (first + 0, 1, ...) every
    run_firsts: Floats
    run_values: Floats


@kernel
def add_run(
    desk: Desk, owner: int, length: int, start: float, first: float, values: Floats
) -> None:
    run = desk.counts[0]
    desk.counts[0] = run + 1
    if length != 1 or first:
        desk.counts[1] += 1
    desk.run_owners[run], desk.run_lengths[run] = owner, length
    desk.run_rows[run] = int(desk.sensors[owner * FIELDS + ROW])
    desk.run_starts[run], desk.run_firsts[run] = start, first
    for channel in range(desk.channels):
        value = values[channel]
        desk.run_values[run * desk.channels + channel] = NAN if value == UNCHANGED else value
