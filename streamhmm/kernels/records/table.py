"""Writes a batch's records as the rows of a table, and keeps what each sensor's later ones need."""

from __future__ import annotations

from streamhmm.kernels.runtime.language import Flags, Floats, Ints, Struct, kernel, routine

READING, FILTERED, SMOOTHED, CHANGE = range(4)  # the types of record that the table holds

# The table's columns. CAUSE is the row of the batch that gave the record. A settled reading has
# the same ones, with its values in place of the probabilities.
TYPE, CAUSE, SENSOR, INDEX, TIME, SURPRISE, ALARM, STATE, PREVIOUS, PROBABILITIES = range(10)
VALUES = PROBABILITIES
FACTS = 3  # a reading's time, surprise and alarm, which stand together wherever they are kept


class Logbook(Struct):
    """The sensors' rows, the offsets of their fields, and the rows that a call has filled."""

    states: int  # K
    channels: int  # D
    lag: int
    hop: int  # if over 1, only each hop's last reading has a filtered and a smoothed record
    rows: Floats
    row_size: int
    count: int  # of the sensor's readings
    behind: int  # how many of them wait to be smoothed
    waiting: int  # (lag + 1, FACTS + D): reading n's facts and values, at n modulo lag + 1
    filtered: int  # (K,) of the last reading
    state: int  # the last smoothed one, or -1
    filled: Ints  # (3,) of `table`, `settled` and `flips`


@routine
def record_batch(
    logbook: Logbook,
    wanted: int,  # a bit for each type
    size: int,
    sensors: Ints,  # (T,) each reading's row in the logbook
    times: Floats,
    values: Floats,
    surprise: Floats,
    alarm: Flags,
    filtered: Floats,
    smoothed: Floats,
    table: Floats,
    settled: Floats,  # each reading that is smoothed, whatever is wanted
    indexes: Ints,  # (T,)
    flips: Ints,  # the rows at which an alarm starts or ends
) -> None:
    states, channels = logbook.states, logbook.channels
    logbook.filled[0] = logbook.filled[1] = logbook.filled[2] = 0
    for t in range(size):
        row = logbook.rows + sensors[t] * logbook.row_size
        indexes[t] = index = int(row[logbook.count])
        on = 1.0 if alarm[t] else 0.0
        if on != facts_of(logbook, row, index - 1)[ALARM - TIME]:
            flips[logbook.filled[2]] = t
            logbook.filled[2] += 1

        facts, latest = facts_of(logbook, row, index), surprise[t]
        if latest == 0 and logbook.hop > 1:  # within a hop
            latest = facts_of(logbook, row, index - 1)[SURPRISE - TIME]
        facts[0], facts[1], facts[2] = times[t], latest, on
        _copy(facts + FACTS, values + t * channels, channels)
        _copy(row + logbook.filtered, filtered + t * states, states)
        row[logbook.count] = index + 1
        for kind in range(SMOOTHED):
            if wanted >> kind & 1 and (kind == READING or _ends_hop(logbook, index)):
                line = _add(logbook, table, kind, filtered + t * states)
                _describe(line, t, sensors[t], index, facts, _likeliest(line + VALUES, states))

        row[logbook.behind] += 1
        if row[logbook.behind] > logbook.lag:
            _settle(logbook, wanted, t, sensors[t], smoothed + t * states, table, settled)


@routine
def record_ends(
    logbook: Logbook,
    wanted: int,
    size: int,
    sensors: Ints,  # (size,) whose streams end
    pending: Floats,  # the probabilities of all that they have waiting, in order
    table: Floats,
    settled: Floats,
) -> None:
    logbook.filled[0] = logbook.filled[1] = logbook.filled[2] = 0
    for t in range(size):
        for _ in range(int(logbook.rows[sensors[t] * logbook.row_size + logbook.behind])):
            probabilities = pending + logbook.filled[1] * logbook.states
            _settle(logbook, wanted, t, sensors[t], probabilities, table, settled)


@kernel
def _settle(
    logbook: Logbook,
    wanted: int,
    cause: int,
    sensor: int,
    probabilities: Floats,
    table: Floats,
    settled: Floats,
) -> None:
    """The records of the sensor's oldest waiting reading."""
    row = logbook.rows + sensor * logbook.row_size
    index = int(row[logbook.count] - row[logbook.behind])
    facts, previous = facts_of(logbook, row, index), row[logbook.state]
    state = _likeliest(probabilities, logbook.states)
    row[logbook.behind] -= 1
    row[logbook.state] = state

    line = settled + logbook.filled[1] * (VALUES + logbook.channels)
    logbook.filled[1] += 1
    _describe(line, cause, sensor, index, facts, state)
    line[TYPE], line[PREVIOUS] = SMOOTHED, previous
    _copy(line + VALUES, facts + FACTS, logbook.channels)

    for kind in range(SMOOTHED, CHANGE + 1):
        if wanted >> kind & 1 and (
            _ends_hop(logbook, index) if kind == SMOOTHED else state != previous
        ):
            line = _add(logbook, table, kind, probabilities)
            _describe(line, cause, sensor, index, facts, state)
            if kind == CHANGE:
                line[PREVIOUS] = previous


@kernel
def _ends_hop(logbook: Logbook, index: int) -> bool:
    return logbook.hop <= 1 or (index + 1) % logbook.hop == 0


@kernel
def facts_of(logbook: Logbook, row: Floats, index: int) -> Floats:
    return row + (logbook.waiting + index % (logbook.lag + 1) * (FACTS + logbook.channels))


@kernel
def _add(logbook: Logbook, table: Floats, kind: int, probabilities: Floats) -> Floats:
    line = table + logbook.filled[0] * (PROBABILITIES + logbook.states)
    logbook.filled[0] += 1
    line[TYPE], line[PREVIOUS] = kind, -1
    _copy(line + PROBABILITIES, probabilities, logbook.states)
    return line


@kernel
def _describe(line: Floats, cause: int, sensor: int, index: int, facts: Floats, state: int) -> None:
    line[CAUSE], line[SENSOR], line[INDEX], line[STATE] = cause, sensor, index, state
    _copy(line + TIME, facts, FACTS)


@kernel
def _likeliest(probabilities: Floats, states: int) -> int:
    best = 0
    for state in range(1, states):
        if probabilities[state] > probabilities[best]:
            best = state
    return best


@kernel
def _copy(target: Floats, source: Floats, size: int) -> None:
    for at in range(size):
        target[at] = source[at]
