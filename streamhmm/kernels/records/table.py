"""Writes a batch's records as the rows of a table, and keeps what each sensor's later ones need."""

from __future__ import annotations

from streamhmm.kernels.runtime.language import Flags, Floats, Ints, Struct, kernel, routine

READING, FILTERED, SMOOTHED, CHANGE = range(4)  # the types of record that the table holds

# The table's columns. CAUSE is the row of the batch that gave the record. A settled reading has
# the same ones, with its values in place of the probabilities.
TYPE, CAUSE, SENSOR, INDEX, TIME, SURPRISE, ALARM, STATE, PREVIOUS, PROBABILITIES = range(10)
VALUES = PROBABILITIES
FACTS = 3  # a reading's time, surprise and alarm, which stand together wherever they are kept


class Ledger(Struct):
    """The sensors' rows, the offsets of their fields, and the rows that a call has filled."""

    states: int  # K
    channels: int  # D
    lag: int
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
    ledger: Ledger,
    wanted: int,  # a bit for each type
    size: int,
    sensors: Ints,  # (T,) each reading's row in the ledger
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
    states, channels = ledger.states, ledger.channels
    ledger.filled[0] = ledger.filled[1] = ledger.filled[2] = 0
    for t in range(size):
        row = ledger.rows + sensors[t] * ledger.row_size
        indexes[t] = index = int(row[ledger.count])
        on = 1.0 if alarm[t] else 0.0
        if on != _facts(ledger, row, index - 1)[ALARM - TIME]:
            flips[ledger.filled[2]] = t
            ledger.filled[2] += 1

        facts = _facts(ledger, row, index)
        facts[0], facts[1], facts[2] = times[t], surprise[t], on
        _copy(facts + FACTS, values + t * channels, channels)
        _copy(row + ledger.filtered, filtered + t * states, states)
        row[ledger.count] = index + 1
        for kind in range(SMOOTHED):
            if wanted >> kind & 1:
                line = _add(ledger, table, kind, filtered + t * states)
                _describe(line, t, sensors[t], index, facts, _likeliest(line + VALUES, states))

        row[ledger.behind] += 1
        if row[ledger.behind] > ledger.lag:
            _settle(ledger, wanted, t, sensors[t], smoothed + t * states, table, settled)


@routine
def record_ends(
    ledger: Ledger,
    wanted: int,
    size: int,
    sensors: Ints,  # (size,) whose streams end
    pending: Floats,  # the probabilities of all that they have waiting, in order
    table: Floats,
    settled: Floats,
) -> None:
    ledger.filled[0] = ledger.filled[1] = ledger.filled[2] = 0
    for t in range(size):
        for _ in range(int(ledger.rows[sensors[t] * ledger.row_size + ledger.behind])):
            probabilities = pending + ledger.filled[1] * ledger.states
            _settle(ledger, wanted, t, sensors[t], probabilities, table, settled)


@kernel
def _settle(
    ledger: Ledger,
    wanted: int,
    cause: int,
    sensor: int,
    probabilities: Floats,
    table: Floats,
    settled: Floats,
) -> None:
    """The records of the sensor's oldest waiting reading."""
    row = ledger.rows + sensor * ledger.row_size
    index = int(row[ledger.count] - row[ledger.behind])
    facts, previous = _facts(ledger, row, index), row[ledger.state]
    state = _likeliest(probabilities, ledger.states)
    row[ledger.behind] -= 1
    row[ledger.state] = state

    line = settled + ledger.filled[1] * (VALUES + ledger.channels)
    ledger.filled[1] += 1
    _describe(line, cause, sensor, index, facts, state)
    line[TYPE], line[PREVIOUS] = SMOOTHED, previous
    _copy(line + VALUES, facts + FACTS, ledger.channels)

    for kind in range(SMOOTHED, CHANGE + 1):
        if wanted >> kind & 1 and (kind == SMOOTHED or state != previous):
            line = _add(ledger, table, kind, probabilities)
            _describe(line, cause, sensor, index, facts, state)
            if kind == CHANGE:
                line[PREVIOUS] = previous


@kernel
def _facts(ledger: Ledger, row: Floats, index: int) -> Floats:
    return row + (ledger.waiting + index % (ledger.lag + 1) * (FACTS + ledger.channels))


@kernel
def _add(ledger: Ledger, table: Floats, kind: int, probabilities: Floats) -> Floats:
    line = table + ledger.filled[0] * (PROBABILITIES + ledger.states)
    ledger.filled[0] += 1
    line[TYPE], line[PREVIOUS] = kind, -1
    _copy(line + PROBABILITIES, probabilities, ledger.states)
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
