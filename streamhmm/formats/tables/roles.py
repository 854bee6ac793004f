"""Which columns are the time, the key and the channels.

Each candidate gets points for its name and for how its cells behave. The best is taken, and if
none is clearly best, the error names the flag.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from streamhmm.formats.tables import names, signs
from streamhmm.formats.tables.clock import TimeReader
from streamhmm.formats.tables.expected import Expected
from streamhmm.formats.tables.grid import Grid, listed
from streamhmm.formats.tables.names import Naming, is_like, naming
from streamhmm.formats.tables.options import TableOptions
from streamhmm.formats.tables.split_times import completed, numbered_parts, written_part
from streamhmm.formats.tables.survey import Column, Kind, Survey
from streamhmm.kernels.intake.echoes import MOMENT, PAUSE
from streamhmm.kernels.runtime.layout import Array, IntArray

_NAMED_TIME = {names.TIME: 4.0, names.SHORT_TIME: 2.0, names.TIME_WORD: 2.0}
_NAMED_KEY = {Naming.STATE: -3.0, Naming.NONE: 0.0, Naming.THING: 1.5, Naming.IDENTIFIER: 2.0}
_NAMED_KEY |= {Naming.DEVICE: 4.0, Naming.DEVICE_ID: 6.0, Naming.KEY: 9.0}
_CLOCK = re.compile(r"^.{0,24}[ T_]\d\d:\d\d:\d\d\b(?!:).{0,12}$")
_SURE, _DOUBTFUL = 4.0, 3.0  # a key's points
_LEAD = 0.5  # the points by which a candidate is clearly better
_MOST_DETAILS = 20
_MOST_TRIED = 8  # of one kind of candidate


class Roles(NamedTuple):
    """Positions of columns, from 0."""

    time: list[int]  # none, one, or its parts
    key: list[int]
    labels: int | None
    channels: list[int]
    symbols: dict[int, frozenset[str]]  # the channels that hold words, with those known

    def describe(self, columns: list[Column], about_time: str) -> list[str]:
        def named(*indexes: int | None) -> str:
            return listed(columns[index].name for index in indexes if index is not None)

        used = {*self.time, *self.key, self.labels, *self.channels}
        facts = {
            "time": (named(*self.time) or "none") + f" ({about_time})" * bool(about_time),
            "key": named(*self.key) or "none",
            "channels": named(*self.channels),
            "labels": named(self.labels),
            "not used": named(*(i for i, c in enumerate(columns) if c.filled and i not in used)),
        }
        return [f"{role}: {text}" for role, text in facts.items() if text]


class Candidate(NamedTuple):
    points: float
    columns: list[int]


class InDoubt(ValueError):
    """No reading of the table is clearly best. `choices` are the columns, by name."""

    def __init__(self, message: str, flag: str, choices: Sequence[str], more: str = "") -> None:
        self.cause, self.flag, self.choices = message, flag, choices
        flags = " or ".join(f"{flag} {each}" for each in choices)
        super().__init__(f"{message}: give {flags}{more}")


def assign_roles(grid: Grid, survey: Survey, options: TableOptions, expected: Expected) -> Roles:
    """Take what the options and the model name, and find the rest among the other columns."""
    channels = _named_channels(grid, expected) if grid.named or options.channels else []
    contest = Contest(grid, survey, options, channels)
    time, key = contest.time, contest.key()
    channels = channels or contest.channels(key)
    count = len(expected.words) or len(channels)
    if len(channels) != count:  # with no header, the model's names may be positions
        channels = _named_channels(grid, expected) or channels
    if len(channels) != count:
        raise ValueError(
            f"the model has {count} channel{'s' * (count != 1)}, but the table gives "
            f"{len(channels)} ({listed(grid.names[i] for i in channels)}): choose with --channels"
        )
    if not key:
        contest.refuse_hidden_sensors(channels)
    if expected.words:
        symbols = {i: words for i, words in zip(channels, expected.words, strict=True) if words}
    else:
        symbols = {i: frozenset() for i in channels if survey.columns[i].kind == Kind.TEXT}
    return Roles(time, key, contest.labels, channels, symbols)


class Contest:
    """Among the columns that are neither `taken` nor named by an option."""

    def __init__(
        self, grid: Grid, survey: Survey, options: TableOptions, taken: Sequence[int]
    ) -> None:
        self._grid, self._options = grid, options
        self._columns, self._sample = survey.columns, survey.sample
        self._known_seconds: dict[tuple[int, ...], Array] = {}
        self.labels = None if options.labels is None else grid.index(options.labels, "--labels")
        self._given_key = _named(grid, options.key, "--key")
        self._given_time = _named(grid, options.time, "--time")
        spoken_for = {self.labels, *self._given_key, *self._given_time, *taken}
        self._free = {i: column for i, column in enumerate(self._columns) if i not in spoken_for}

    @cached_property
    def time(self) -> list[int]:
        if self._options.time is not None:
            return self._given_time
        found = sorted(self._times(), key=lambda candidate: -candidate.points)[:_MOST_TRIED]
        if len(found) > 1:
            found = sorted(map(self._tried_as_time, found), key=lambda each: -each.points)
        if not found:
            self._refuse_what_is_called_the_time()
            return []
        best, *others = found
        for other in others:
            if best.points - other.points < _LEAD and not self._agree(best.columns, other.columns):
                choices = [self._spelt(each.columns) for each in (best, other)]
                raise InDoubt("two columns could be the time, and they differ", "--time", choices)
        return best.columns

    def key(self, given: int | None = None, times: Array | None = None) -> list[int]:
        """`given` is a column that parts the rows already; `times` stand in for a time column."""
        if self._options.key is not None:
            return self._given_key
        key = self._best_key(given, times)
        value = next((i for i in self._free if is_like(self._columns[i].name, names.VALUE)), None)
        if given is not None or value is None:
            return key
        for index in key:
            texts = {t for p in self._sample.pieces for t in p.columns[index].coded.texts[:100]}
            vague = names.spaced(self._columns[index].name) in ("name", "channel")
            if len(names.quantities(texts)) > 1 or (
                vague
                and self._columns[index].kind == Kind.TEXT
                and signs.differ_in_size(self._sample.numbers(value), self._sample.codes(index))
            ):
                cause = f"{self._spelt([index])} seems to name different quantities. Put each in "
                cause += "a column, or to take them as sensors"
                more = f"; or as channels, --channels {','.join(sorted(texts))!r:.200}"
                raise InDoubt(cause, "--key", [self._spelt(key)], more * bool(self.time))
        return key

    def _best_key(self, given: int | None, times: Array | None) -> list[int]:
        free = {i: column for i, column in self._free.items() if i not in self.time}
        singles = [i for i, column in free.items() if self._may_be_key(i, column)]
        if not singles:
            return []
        if len(singles) == 1 and naming(free[singles[0]].name) >= Naming.DEVICE_ID:
            return singles
        times = self._seconds(self.time) if self.time else times
        found = sorted(self._keys(singles, given, times), key=lambda each: -each[0].points)
        (best, codes, shown), *others = found
        if best.points < _SURE:
            if best.points >= _DOUBTFUL and any(shown):
                name = self._spelt(best.columns)
                raise InDoubt(f"{name} may tell several sensors apart", "--key", [name, "none"])
            return []
        if given is None and naming(self._columns[best.columns[0]].name) < Naming.DEVICE_ID:
            best, codes = self._refined(best, codes, singles, times)
        for other, own, _ in others:
            if best.points - other.points < _LEAD and any(shown):
                joint = signs.combined(codes, own).max()
                if joint > max(codes.max(), own.max()):
                    choices = [self._spelt(each.columns) for each in (best, other)]
                    raise InDoubt("two columns could name the sensors", "--key", choices)
                if joint > codes.max():
                    best, codes = other, own  # the finer of the two
        return best.columns

    def refuse_hidden_sensors(self, channels: list[int]) -> None:
        if self.time and self._options.key is None:
            values = {index: self._sample.numbers(index) for index in channels[: 2 * _MOST_TRIED]}
            check_one_sensor(self._seconds(self.time), values)

    def channels(self, key: list[int]) -> list[int]:
        """The numbers that measure something; else the one column of words; else any numbers."""
        free = {i: column for i, column in self._free.items() if i not in (*self.time, *key)}
        texts = [index for index, column in free.items() if column.kind == Kind.TEXT]
        numbers = [
            index
            for index, column in free.items()
            if column.kind == Kind.NUMBER and not self._keeps_books(index, column)
        ]
        measured = [
            index
            for index in numbers
            if not (
                self._is_clock(index, free[index])
                or self._describes_sensors(index, free[index], key)
                or (is_like(free[index].name, names.RECEPTION) and self._comes_in_bursts(key))
            )
        ]
        if channels := measured or (texts if len(texts) == 1 else numbers):
            return channels
        raise ValueError(
            f"no column holds readings: the columns are {listed(self._grid.names)}; "
            "choose with --channels"
        )

    def clock(self, columns: list[int]) -> TimeReader:
        return TimeReader([self._columns[index] for index in columns], self._options, None)

    def _times(self) -> Iterator[Candidate]:
        """With their points for form and name. A date with a time of day is the best form."""
        free, numbered = self._free, numbered_parts(self._free)
        written = {part: [] for part in ("moment", "date", "clock", None)}  # type: ignore[var-annotated]
        for index in sorted(free, key=lambda index: -_points_for_time(free[index].name)):
            written[written_part(free[index])].append(index)
        days = [{"date": index} for index in written["date"][:2]]
        for parts in (("year", "month", "day"), ("year", "day of year")):
            if set(parts) <= numbered.keys():
                days.append({part: numbered[part] for part in parts})
        clocks = [{"clock": index} for index in written["clock"][:2]]
        starts = [{"moment": index} for index in written["moment"]]
        starts += [day | clock for day in days for clock in clocks] or [*days, *clocks, {}]
        for start in starts:
            whole = completed(start, numbered)
            if len(whole) > len(start) and not self._is_sound(whole, start):
                whole = start
            dated = bool(whole.keys() & {"moment", "date", "year"})
            timed = bool(whole.keys() & {"moment", "clock", "hour", "hhmm", "hhmmss"})
            columns = list(whole.values())
            named = max((_points_for_time(free[index].name) for index in columns), default=0.0)
            named = max(named, 4.0 * (len(start) != 1 and "clock" not in start))
            if (dated or "clock" in whole or "minute" in whole) and (
                named or not self._grid.named or self._is_orderly(columns)
            ):
                yield Candidate(named + (5.0 if dated and timed else 2.0 * timed - 1.5), columns)
        for index in written[None]:
            if points := self._points_for_counting_time(index, free[index]):
                whole = completed({"count": index}, numbered if free[index].whole else {})
                sound = len(whole) > 1 and self._is_sound(whole, {"count": index})
                yield Candidate(points, list(whole.values()) if sound else [index])

    def _is_sound(self, whole: dict[str, int], start: dict[str, int]) -> bool:
        """Whether the finer parts are such, and no elapsed time or reading of a like name."""
        *coarse, finest = whole.values()
        name = names.spaced(self._columns[finest].name)
        if name in ("us", "ns") or (name == "ms" and "count" in whole):
            seconds = self._seconds(coarse)  # it may be a ping's, unless rows share a second
            if len(np.unique(seconds)) == len(seconds):
                return False
        for part in whole.keys() & {"hhmm", "hhmmss"}:
            numbers = self._sample.numbers(whole[part])
            if (numbers % 100 >= 60).any() or (numbers // 100 % 100 >= 60).any():
                return False
        return self._is_orderly(list(whole.values())) or (
            "year" in start and not self._is_orderly(list(start.values()))
        )

    def _points_for_counting_time(self, index: int, column: Column) -> float:
        if column.kind != Kind.NUMBER:  # a stream of JSON has this column, in case it comes later
            return float(self._grid.sparse and column.name == "time" and not column.filled)
        named, epoch = _points_for_time(column.name), column.is_epoch
        if not (self._grid.named or epoch or column.whole) and column.counts_rows:
            beside = any(c.kind == Kind.NUMBER for i, c in self._free.items() if i > index)
            return float(beside and self._sample.rows >= signs.FEW_ROWS)  # an oscilloscope's
        if not (named or (epoch and (index == 0 or not self._grid.named or column.counts_rows))):
            return 0.0
        orderly = column.runs_one_way or self._is_orderly([index])
        if is_like(column.name, names.TIME):  # the rows may be shuffled
            shuffled = epoch or self._sample.rows < signs.FEW_ROWS
            orderly = orderly or shuffled or signs.is_even(self._sample.numbers(index))
        elif not (epoch or is_like(column.name, names.SHORT_TIME)):  # hours run stand still at rest
            distinct = len(np.unique(self._sample.numbers(index)))
            orderly = orderly and distinct >= max(signs.FEW_ROWS, 0.9 * self._sample.rows)
        return orderly * (named + 4.0 * epoch)

    def _tried_as_time(self, candidate: Candidate) -> Candidate:
        """The finer time is the better, and one that never moves is a remark."""
        times = self._seconds(candidate.columns)
        distinct = len(np.unique(times[np.isfinite(times)]))
        stands = distinct <= 1 and self._sample.rows > 1
        fineness = np.log(max(distinct, 1)) / np.log(max(self._sample.rows, 2))
        behaviour = 3 * fineness + 2 * self._is_orderly(candidate.columns) - 6 * stands
        return Candidate(candidate.points + float(behaviour), candidate.columns)

    def _is_orderly(self, columns: list[int]) -> bool:
        """Whether it runs one way: in all, or under each value of what could be the key."""
        if signs.runs_one_way(times := self._seconds(columns)):
            return True
        keys = [i for i, c in self._free.items() if i not in columns and self._may_be_key(i, c)]
        groups = map(self._sample.codes, [*self._given_key, *keys][:_MOST_TRIED])
        return any(
            4 * codes.max() < len(codes) and signs.runs_one_way(times, codes) for codes in groups
        )

    def _agree(self, one: list[int], other: list[int]) -> bool:
        """Whether they give the same steps, near enough."""
        times, others = self._seconds(one), self._seconds(other)
        steps, apart = np.diff(np.unique(times)), (times - others)[np.isfinite(times - others)]
        if len(apart) < signs.FEW_ROWS or not (steps > 0).any():
            return True
        spread = np.quantile(np.abs(apart - np.median(apart)), 0.9)
        return bool(spread <= np.median(steps[steps > 0]) or signs.keep_pace(times, others))

    def _refuse_what_is_called_the_time(self) -> None:
        for index, column in self._free.items():
            if column.kind == Kind.NUMBER and is_like(column.name, names.TIME):
                cause = f"the column {column.name!r} runs backwards and forwards, as no time does"
                raise InDoubt(cause, "--time", ["none", self._spelt([index])])
            if column.kind == Kind.TEXT and self._sample.pieces:
                first = self._sample.pieces[0].columns[index].take(np.arange(1)).texts()[0]
                points = _points_for_time(column.name) + 2 * (sum(map(str.isdigit, first)) >= 6)
                points += 2 * bool(column.filled == column.rows and _CLOCK.search(first))
                if points >= _NAMED_TIME[names.TIME]:
                    raise ValueError(
                        f"the column {column.name!r} holds no times that can be read: write them "
                        "like 2026-03-04 11:00:00, or take the rows as they are with --time none"
                    )

    def _may_be_key(self, index: int, column: Column) -> bool:
        whole = column.kind == Kind.NUMBER and column.whole and column.low <= column.high
        counts = is_like(column.name, names.COUNTER) or index in self._grid.marks
        named = naming(column.name) >= Naming.DEVICE_ID
        return named or ((whole or column.kind == Kind.TEXT) and not counts)

    def _keys(
        self, singles: list[int], given: int | None, times: Array | None
    ) -> Iterator[tuple[Candidate, IntArray, signs.KeySigns]]:
        """Each column, and each pair such as a site and a device, with its codes and signs."""
        sample, columns = self._sample, self._columns
        groups = np.zeros(sample.rows, np.int64) if given is None else sample.codes(given)
        trial = signs.KeyTrial(times, groups, self._numbers)
        codes = {index: sample.codes(index) for index in singles}
        hinted = {index: self._points_for_key(index, codes[index]) for index in singles}
        likely = sorted((i for i in singles if hinted[i] > 0), key=lambda i: -hinted[i])[:4]
        parted = False
        for own in [[index] for index in singles] + list(map(sorted, combinations(likely, 2))):
            if len(own) > 1 and (parted or trial.sharing <= 1.3):
                break
            joint = signs.combined(*map(codes.__getitem__, own))
            shown, points = trial.signs(joint, own), max(map(hinted.__getitem__, own))
            column, named = columns[own[0]], naming(columns[own[0]].name)
            if column.kind == Kind.NUMBER and named not in (Naming.IDENTIFIER, Naming.DEVICE_ID):
                # Any reading would tell rows apart, and a switch takes turns.
                if joint.max(initial=0) > trial.sharing and points < _SURE:
                    shown = shown._replace(parts_times=False)
                if column.high <= 1:
                    shown = signs.KeySigns(shown.parts_times)
            if times is None and not (points > 1.5 or (points > 0 and shown.takes_turns)):
                shown = signs.KeySigns()  # with no times, labels mingle too and a signal may repeat
            if times is None and (least := self._points_for_sorting(own[0], joint)):
                shown, points = signs.KeySigns(sorts=True), max(points, least)
            if len(own) > 1 and not shown.parts_times:
                continue
            parted = parted or (len(own) == 1 and shown.parts_times)
            yield Candidate(_with_signs(points, shown), own), joint, shown

    def _points_for_sorting(self, index: int, codes: IntArray) -> float:
        """With no times, a key's values may each come once, but so do a setting's in a ramp."""
        column, changes = self._columns[index], np.diff(codes) != 0
        once = 0 < changes.sum() == codes.max(initial=0) < len(codes) / signs.FEW_ROWS
        if not (once and self._columns[1:]):
            return 0.0
        starts_off = column.low == 0 and not column.high == codes.max() > 1
        if is_like(column.name, names.MACHINE):
            return _DOUBTFUL if starts_off else _SURE
        falls = (np.diff(x) < 0 for i, x in self._numbers.items() if self._columns[i].counts_rows)
        restarts = any(rows.any() and changes[rows].all() for rows in falls)
        return _DOUBTFUL * (restarts or (naming(column.name) >= Naming.THING and not starts_off))

    def _refined(
        self, best: Candidate, codes: IntArray, singles: list[int], times: Array | None
    ) -> tuple[Candidate, IntArray]:
        """With any column that parts the rows of one key, as two makes of radio share an id."""
        for index in singles:
            joint = signs.combined(codes, own := self._sample.codes(index))
            rows = np.bincount(codes[np.unique(joint, return_index=True)[1]])[codes] > 1
            if not rows.any() or (points := self._points_for_key(index, own)) <= 0:
                continue
            channels = {i: values[rows] for i, values in self._numbers.items()}
            trial = signs.KeyTrial(None if times is None else times[rows], codes[rows], channels)
            shown = trial.signs(signs.combined(own[rows], own[rows]), [index])
            if not any(shown) or _with_signs(points, shown) < _SURE:
                continue
            finer = [index] if joint.max() == own.max() else sorted([*best.columns, index])
            if shown.parts_values and naming(self._columns[index].name) >= Naming.THING:
                best, codes = Candidate(best.points, finer), joint
            elif finer[1:] and (shown.parts_values or self._columns[index].kind == Kind.TEXT):
                cause = f"{self._spelt([index])} may tell more sensors apart"
                raise InDoubt(cause, "--key", [self._spelt(finer), self._spelt(best.columns)])
        return best, codes

    @cached_property
    def _numbers(self) -> dict[int, Array]:
        found = [i for i, c in enumerate(self._columns) if c.kind == Kind.NUMBER]
        return {i: self._sample.numbers(i) for i in found[: 2 * _MOST_TRIED] if i not in self.time}

    def _points_for_key(self, index: int, codes: IntArray) -> float:
        """For its name and its kind of cell."""
        column, distinct = self._columns[index], codes.max(initial=-1) + 1
        named, words = naming(column.name), names.spaced(column.name)
        if named >= Naming.DEVICE_ID:
            return _NAMED_KEY[named] if column.filled else _SURE
        if distinct == len(codes) >= 10:
            return 0.0
        if column.kind == Kind.TEXT:
            return _NAMED_KEY[named] + 1.5
        # A number called `sensor` is more often the reading, and one that can be 0 a switch.
        if words == "id":
            named = named if 2 <= distinct <= len(codes) / 2 else Naming.NONE
        elif named == Naming.DEVICE and (
            words == "sensor" or column.low < 1 or len(self._columns) < 3
        ):
            named = Naming.THING
        return _NAMED_KEY[named] + 0.1 * (named == Naming.DEVICE)

    def _keeps_books(self, index: int, column: Column) -> bool:
        """Whether it numbers the rows or the sensors, marks quality, or holds a few details."""
        # pandas and R leave the column of row numbers without a name.
        unnamed = self._grid.named and index == 0 and column.name == "1"
        unnamed |= index == 0 and column.name == "X" and "Increment" in self._grid.names  # Rigol's
        if unnamed or index in self._grid.marks or is_like(column.name, names.COUNTER):
            return True
        if not self._grid.named and column.filled <= min(_MOST_DETAILS, column.rows / 10):
            return True  # an oscilloscope's details stand beside its first rows
        named = naming(column.name) == Naming.IDENTIFIER or is_like(column.name, names.IDENTIFIER)
        return named and column.whole

    def _describes_sensors(self, index: int, column: Column, key: list[int]) -> bool:
        """Whether it is one whole number for each of several sensors, as a radio's channel is."""
        all_seen = self._sample.rows == column.rows or column.low == column.high
        if not (key and column.whole and (all_seen or naming(column.name) >= Naming.THING)):
            return False
        keys = signs.combined(*map(self._sample.codes, key))
        several = 1 < keys.max(initial=0) + 1 <= len(keys) / signs.FEW_ROWS
        return bool(several and signs.combined(keys, self._sample.codes(index)).max() == keys.max())

    def _comes_in_bursts(self, key: list[int]) -> bool:
        """As a radio's copies of one reading do, which differ only in how they were heard."""
        keys = signs.combined(np.zeros(self._sample.rows, np.int64), *map(self._sample.codes, key))
        before, after = signs.neighbours(keys)
        if not self.time or len(before) < signs.FEW_ROWS:
            return False
        gaps = np.abs(self._seconds(self.time)[after] - self._seconds(self.time)[before])
        return bool((gaps <= MOMENT).mean() >= 0.1 and (gaps >= PAUSE).mean() >= 0.04)

    def _is_clock(self, index: int, column: Column) -> bool:
        """Whether it only counts the rows, or the time once more."""
        if column.counts_rows:
            return True
        if not self.time or column.low >= column.high or self._sample.rows < signs.FEW_ROWS:
            return bool(self.time and column.is_epoch and _points_for_time(column.name))
        if _points_for_time(column.name) and (column.is_epoch or self._is_orderly([index])):
            return True
        return column.runs_one_way and signs.keep_pace(
            self._seconds(self.time), self._sample.numbers(index)
        )

    def _seconds(self, columns: list[int]) -> Array:
        if (known := self._known_seconds).get(name := tuple(columns)) is None:
            clock, pieces = self.clock(columns), self._sample.pieces
            parts = [clock.roughly([piece.columns[i] for i in columns]) for piece in pieces]
            known[name] = np.concatenate([np.zeros(0), *parts])
        return known[name]

    def _spelt(self, columns: list[int]) -> str:
        name = ",".join(self._grid.names[index] for index in columns)
        return name if name.replace(",", "").isidentifier() or name.isdecimal() else repr(name)


def check_one_sensor(times: Array, channels: dict[int, Array]) -> None:
    if signs.KeyTrial(times, np.zeros(len(times), np.int64), channels).hides_sensors():
        cause = "the readings that share a time seem to be several sensors', with no key"
        raise InDoubt(f"{cause}. Add one, or to take them as one sensor's", "--key", ["none"])


def _with_signs(points: float, shown: signs.KeySigns) -> float:
    points += 2.0 * (shown.mingles and points >= 2) + 5.0 * shown.parts_times
    return points + 1.5 * (shown.takes_turns + shown.parts_values)


def _points_for_time(name: str) -> float:
    if name == "T":  # which is a temperature
        return 0.0
    return next((points for words, points in _NAMED_TIME.items() if is_like(name, words)), 0.0)


def _named(grid: Grid, given: str | None, flag: str) -> list[int]:
    if given is None or given == "none":
        return []
    parts = [given] if grid.find(given) is not None else given.split(",")
    return [grid.index(name.strip(), flag) for name in parts]


def _named_channels(grid: Grid, expected: Expected) -> list[int]:
    channels = [grid.index(name, "--channels") for name in expected.names]
    if len(set(channels)) < len(channels):
        raise ValueError(f"the channels name a column twice: {listed(expected.names)}")
    return channels
