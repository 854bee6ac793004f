"""The reports in messages: whose they are, when they were taken, and their values."""

import logging
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, tzinfo
from itertools import repeat
from math import nan
from numbers import Integral, Real
from typing import Any, cast

import numpy as np

from streamhmm.formats.events import Messages, Rejection
from streamhmm.formats.messages import columns
from streamhmm.formats.messages.blocks import Samples, samples_in
from streamhmm.formats.messages.channels import (
    AnyChannels,
    KnownChannels,
    NoChannelError,
    NoValueError,
    find,
    is_empty_list,
)
from streamhmm.formats.messages.fields import may_have_metrics
from streamhmm.formats.messages.items import MEANT, POINT, Envelopes, Unpacker
from streamhmm.formats.messages.payloads import Unparsed
from streamhmm.formats.messages.reports import Report, Reports
from streamhmm.formats.tables import numbers
from streamhmm.formats.tables.expected import Expected
from streamhmm.formats.tables.options import TableOptions
from streamhmm.formats.times import parse_time, plain_times
from streamhmm.kernels.intake.desk import ASIDE, REFUSED, VOUCHED
from streamhmm.model.hmm import HMM
from streamhmm.model.readings import as_array, is_missing

log = logging.getLogger(__name__)

_REMARKS = 20  # of each kind
_MANY = 8  # fewer messages are quicker one by one


class MessageDecoder:
    """Reads an object with channels by name, a list of those, a row of values, or a bare value.

    `channels` names an object's fields in the model's order, and `key` and `time` name those
    two fields ("none": there is no such field). With neither a model nor `channels`, a report
    is a dict of every number in the message. What is of a key that it does not `want` is not
    rejected, however it looks. If values are held, a message with no channel is a sign of life.
    """

    def __init__(
        self,
        model: HMM | None,
        *,
        channels: Sequence[str] | None = None,
        key: str | None = None,
        time: str | None = None,
        timezone: tzinfo | None = None,
        wants: Callable[[str], object] = lambda _: True,
        holds: bool = False,
    ) -> None:
        names, words = Expected.of(model, TableOptions(channels=tuple(channels or ())))
        words = words or [frozenset()] * len(names)
        units = (model and model.units) or ()
        self.channels = KnownChannels(names, words, units) if words else AnyChannels()
        self._key_names = _spellings(key or "key")
        self._time_names = _spellings(time or "time")
        self._other_names = self._key_names + self._time_names
        self._timezone, self._wants = timezone or UTC, wants
        self._encoder = model.encoder if model else None
        self._holds = holds
        # With their keys, those of the signs of life that are faults unless their sensor exists.
        self.strays: list[tuple[str, Rejection]] = []
        self._told: dict[str, set[str]] = {}
        key_name, time_name = (next(iter(n), None) for n in (self._key_names, self._time_names))
        self._unpacker = Unpacker(
            self.channels, key_name, time_name, self._timezone, self._tell, key_is_chosen=bool(key)
        )
        self.plant = self._unpacker.plant

    def read(
        self, events: Sequence[Messages], reject: Callable[[Rejection], None]
    ) -> Reports | list[Report]:
        """A report for each message or item of its list: as columns, where most are plain."""
        items, envelopes = self._unpacker.items(events)
        if len(items) >= _MANY and (found := self._columns(items, envelopes, reject)):
            return found
        # Looking for metrics is too slow for the plain messages, so it comes second.
        if any(map(may_have_metrics, items)):
            items, envelopes = self._unpacker.with_metrics(items, envelopes)
            if len(items) >= _MANY and (found := self._columns(items, envelopes, reject)):
                return found
        return [*filter(None, map(self._report, repeat(reject), items, *envelopes))]

    def _columns(
        self, items: Sequence[Any], envelopes: Envelopes, reject: Callable[[Rejection], None]
    ) -> Reports | None:
        known, size = self.channels, len(items)
        if not isinstance(known, KnownChannels) or any(known.words) or any(envelopes.channels):
            return None
        if named := dict in (kinds := set(map(type, items))):
            objects = items if len(kinds) == 1 else [x if type(x) is dict else {} for x in items]
            fields = set().union(*objects)
            key_names, time_names = (
                [name for name in names if name in fields or ("." in name and name == names[0])]
                for names in (self._key_names, self._time_names)
            )
            if not known.names or len(key_names) > 1 or len(time_names) > 1 or "surprise" in fields:
                return None
            cells = [columns.cells_of(objects, name, fields) for name in known.names]
        elif len(known.words) == 1:
            cells = [items]
        elif kinds <= {list, tuple} and set(map(len, items)) == {len(known.words)}:
            cells = list(zip(*items, strict=True))
        else:
            return None

        values = np.stack([columns.numbers_in(column) for column in cells], axis=1)
        times, keys = np.full(size, nan), list(envelopes.keys)
        odd: Any = ~np.isfinite(values).all(axis=1)
        if named and time_names:
            given = columns.cells_of(objects, time_names[0], fields)
            times[:] = plain_times(given, self._timezone) or list(map(self._time_or_nan, given))
            odd |= np.isnan(times)
        if None in keys:
            own: Sequence[Any] = envelopes.origins
            if named and key_names:
                own = columns.keys_in(columns.cells_of(objects, key_names[0], fields))
            pairs = zip(keys, own, strict=True)
            keys = (
                list(own) if keys.count(None) == size else [b if a is None else a for a, b in pairs]
            )
            if None in keys:
                odd |= [key is None for key in keys]

        flags, rows = np.array(envelopes.flags), cast(Any, values)
        blocks = None
        if odd.any():
            at = np.flatnonzero(odd).tolist()
            if any(self._is_not_one_report(items[row], envelopes.kinds[row]) for row in at):
                return None
            rows, kept, samples = values.tolist(), ~odd, dict[int, Samples | None]()
            for row, *envelope in zip(at, *envelopes.take(at), strict=True):
                if report := self._report(reject, items[row], *envelope):
                    keys[row], rows[row], times[row], _, _, flags[row], _, samples[row] = report
                    kept[row] = True
            at = np.flatnonzero(kept).tolist()
            keys, rows = [keys[row] for row in at], [rows[row] for row in at]
            blocks = {n: each for n, each in enumerate(map(samples.get, at)) if each}
            times, flags, envelopes = times[at], flags[at], envelopes.take(at)
        origin = envelopes.origins.__getitem__
        return Reports(keys, rows, times, origin, envelopes.arrivals, flags, None, blocks)  # type: ignore[arg-type]

    def _is_not_one_report(self, item: Any, kind: int) -> bool:
        """It may be part of one, or hold several."""
        if kind == POINT and type(item) is dict:
            return not all(map(item.__contains__, self.channels.names))
        return self._unpacker.metrics_in(item, None) is not None

    def _report(
        self,
        reject: Callable[[Rejection], None],
        item: Any,
        origin: str,
        key: str | None,
        channel: str | None,
        arrival: float,
        flags: int,
        kind: int,
    ) -> Report | None:
        if channel is not None and not self.channels.wants(channel):
            self._tell(None, channel, "ignored, since it is no channel of the model", logging.INFO)
            return None
        time, samples, own_time = nan, None, None
        try:
            if type(item) is Unparsed:
                reason, item = item.reason, item.payload
                raise ValueError(reason)
            if named := hasattr(item, "keys"):
                item = item if type(item) is dict else dict(item)
                if "probabilities" in item and "surprise" in item:
                    raise ValueError("this is one of streamhmm's own records, not a reading")
                if key is None and (own_key := _field(item, self._key_names)) is not None:
                    key = own_key if type(own_key) is str else _as_key(own_key)
                own_time = _field(item, self._time_names)
            elif (type(item) is str and not item) or is_empty_list(item):
                flags |= ASIDE  # as a broker is told to forget a retained message
            if flags & REFUSED:
                values = self.channels.absent()
            elif channel is not None:
                values = self.channels.in_fields({channel: item})
            elif named:
                samples = samples_in(item, self.channels, self._other_names, self._encoder)
                values = (
                    samples.first() if samples else self.channels.in_fields(item, self._other_names)
                )
            else:
                values = self.channels.in_row(_cells(item))
            if own_time is not None:
                time = self._time(own_time)
        except ValueError as error:
            rejection, whose = Rejection(origin, str(error), item), origin if key is None else key
            has_none = isinstance(error, NoChannelError) and channel is None
            if has_none and (kind != MEANT or self._holds):
                if kind == MEANT:
                    self.strays += [(whose, rejection)] * bool(self._wants(whose))
                elif not flags & VOUCHED:
                    self._tell(key, whose, f"a message is passed over: {error}", logging.INFO)
                if not self._holds:
                    return None
                values, flags = self.channels.absent(), flags | ASIDE
            else:
                if key is None or self._wants(key):
                    reject(rejection)
                if not isinstance(error, NoValueError):
                    return None
                values, flags, channel = self.channels.in_row([nan]), flags | REFUSED, None
            time = nan if own_time is None else self._time_or_nan(own_time)
        part = channel is not None or (kind == POINT and type(values) is list and None in values)
        key = origin if key is None else key
        return Report(key, values, time, origin, arrival, flags, part, samples)

    def _tell(self, key: str | None, subject: str, remark: str, level: int) -> None:
        """Once for each of the first subjects, unless it is of a key that is not wanted."""
        told = self._told.setdefault(remark[:16], set())
        if len(told) < _REMARKS and subject not in told and (key is None or self._wants(key)):
            told.add(subject)
            log.log(level, "%.100r: %s", subject, remark)

    def _time(self, given: Any) -> float:
        """An unset clock, or a number that no calendar has, must not cost the reading."""
        try:
            return parse_time(given, self._timezone)
        except ValueError:
            unset = numbers.is_missing(given) if isinstance(given, str) else is_missing(given)
            if not unset and (isinstance(given, bool) or not isinstance(given, Real)):
                raise
        return nan

    def _time_or_nan(self, given: Any) -> float:
        try:
            return self._time(given)
        except ValueError:
            return nan


def _cells(item: Any) -> Sequence[Any]:
    if isinstance(item, list | tuple):
        return item
    if isinstance(item, float | int | str):
        return [item]
    return list(as_array(item).flat)


def _spellings(name: str) -> tuple[str, ...]:
    if name.lower() == "none":
        return ()
    return tuple(dict.fromkeys([name, name.lower(), name.title(), name.upper()]))


def _field(fields: Mapping[Any, Any], names: Sequence[str]) -> Any:
    for name in names:
        if name in fields:
            return fields[name]
    return find(fields, names[0]) if names and "." in names[0] else None


def _as_key(value: object) -> str:
    # Always text, so that a sensor is the same one in a message, a topic and a file.
    if isinstance(value, str | Integral) and not isinstance(value, bool):
        return str(value)
    raise ValueError(f"the key {value!r:.60} is neither text nor an integer")
