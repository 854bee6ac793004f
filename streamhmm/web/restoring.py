"""Puts the sensors that a state file brought back on the board, as they last were."""

from collections.abc import Iterator
from math import isfinite, nan

from msgspec.structs import replace

from streamhmm.engine.recorder.record import Record, stale_with_no_state
from streamhmm.service.history.reader import History, KeptSensor
from streamhmm.service.pipeline import Pipeline
from streamhmm.web.board import Board
from streamhmm.web.panel import name_of

_CYCLES_LOOKED_AT = 20_000  # an earlier one under way shows at its next progress


def restore(board: Board, pipeline: Pipeline, history: History) -> None:
    """Call it before the run."""
    kept, alarmed = {(each.route, each.key): each for each in history.sensors()}, []
    for route in pipeline.routes.values():
        for key in route.tracker.keys():  # noqa: SIM118 (it is no dict)
            if not (last := route.tracker.last(key)):
                if route.intake.is_stale(key):
                    board.write([stale_with_no_state(key, -1, nan, route.name or None)])
                continue
            name, fleet = name_of(last), route.fleet_of(key)
            board.restore(last, fleet.model.channels or (), route.intake.is_stale(key))
            if sensor := kept.get(name):
                alarmed += [sensor] * bool(last.alarm)
                if sensor.stay and sensor.stay.state == last.state:
                    board.restore_stay(name, sensor.stay.start, fleet.lag)
                else:  # the history has yet to hear of its change
                    [(recorder, _)] = route.tracker.recorders([key])
                    if len(readings := recorder.unsmoothed(key)):
                        smoothed = fleet.pending(key)[-len(readings) :]
                        board.restore_unsmoothed(name, readings, smoothed)
    for record in *_standing_alarms(history, alarmed), *_running_cycles(history):
        board.restore_word(record)


def _standing_alarms(history: History, sensors: list[KeptSensor]) -> list[Record]:
    """The last record of each, with the alarm's start."""
    spans = [span for span in history.alarm_spans(sensors) if span.end is None]
    starts = {name_of(span.record): span.record.time for span in spans}
    since = min((span.start - 1 for span in spans if isfinite(span.start)), default=None)
    latest = {name_of(each): each for each in history.records("alarms", sensors, since).records}
    return [replace(latest[name], start=starts[name]) for name in starts.keys() & latest]


def _running_cycles(history: History) -> Iterator[Record]:
    """With no time left: the history has only the guess that was made at the start."""
    records = history.records("cycles", newest_first=True, limit=_CYCLES_LOOKED_AT).records
    in_turn = sorted(records, key=lambda record: (record.index, bool(record.running)))
    lasts = {name_of(each): each for each in in_turn}.values()
    return (replace(last, remaining=None) for last in lasts if last.running)
