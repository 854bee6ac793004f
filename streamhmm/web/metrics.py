"""Prometheus metrics, read from the running service at each scrape."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamhmm.kernels.records import panel as at
from streamhmm.presentation.terminal import printable
from streamhmm.service.rejections import REASONS
from streamhmm.web.views import Views

_LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_BY_ROUTE: list[tuple[type[CounterMetricFamily | GaugeMetricFamily], str, str, str]] = [
    (CounterMetricFamily, "readings", "Readings taken.", "readings"),
    (CounterMetricFamily, "alarms", "Alarms that have started.", "alarms"),
    (CounterMetricFamily, "notices", "Notices given.", "notices"),
    (GaugeMetricFamily, "sensors", "Sensors known.", "sensors"),
    (GaugeMetricFamily, "sensors_in_alarm", "In alarm now.", "in_alarm"),
    (GaugeMetricFamily, "sensors_stale", "Stale now.", "stale"),
]
_BY_STATE = [
    ("state_seconds", "Seconds that the sensor has spent in the state."),
    ("state_starts", "Stays in the state that have begun."),
]


def registry_of(views: Views, *, per_sensor: bool) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    views.runner.on_latency = Histogram(
        "streamhmm_latency_seconds",
        "From the arrival of a batch's oldest message until its records are written.",
        buckets=_LATENCY_BUCKETS,
        registry=registry,
    ).observe
    registry.register(_ServiceSeries(views))
    if per_sensor:
        registry.register(_SensorSeries(views))
    return registry


class _ServiceSeries(Collector):
    def __init__(self, views: Views) -> None:
        self._views = views

    def collect(self) -> Iterator[Metric]:
        board, runner, counts = self._views.board, self._views.runner, self._views.counts()
        for route, own in counts.items():
            own.update(alarms=board.alarms[route], notices=board.notices[route])
        for kind, name, meaning, count in _BY_ROUTE:
            series = kind(f"streamhmm_{name}", meaning, labels=_route_label(self._views))
            for route, own in counts.items():
                series.add_metric([route] * bool(route), own[count])
            yield series
        yield GaugeMetricFamily("streamhmm_queue_bytes", "Input that waits.", runner.inbox.size)

        rejections = CounterMetricFamily("streamhmm_rejections", "Unusable.", labels=["reason"])
        for reason in REASONS:  # all from 0, or an alert on the increase would miss the first
            rejections.add_metric([reason], runner.pipeline.rejections.by_reason[reason])
        yield rejections

        connected = GaugeMetricFamily("streamhmm_connected", "1 if it is up.", labels=["endpoint"])
        for name, up in self._views.connections().items():
            connected.add_metric([name], up)
        yield connected

        records = GaugeMetricFamily("streamhmm_outbox_records", "Not yet sent.", labels=["sink"])
        size = GaugeMetricFamily("streamhmm_outbox_bytes", "Their size, roughly.", labels=["sink"])
        for sink in runner.pipeline.sinks:
            if sink.outbox is not None:
                records.add_metric([printable(sink.outbox.name)], len(sink.outbox))
                size.add_metric([printable(sink.outbox.name)], sink.outbox.size)
        yield from (records, size)
        yield GaugeMetricFamily("streamhmm_stuck", "1 while the pipeline is stuck.", runner.stuck)


class _SensorSeries(Collector):
    def __init__(self, views: Views) -> None:
        self._views = views

    def collect(self) -> Iterator[Metric]:
        def family(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            names = [*_route_label(self._views), "key", *labels]
            return GaugeMetricFamily(f"streamhmm_sensor_{name}", meaning, labels=names)

        states = family("state", "1 for the state that the sensor is in, else 0.", "state")
        confidence = family("confidence", "The probability of that state.")
        alarm, stale = family("alarm", "1 in an alarm."), family("stale", "1 while it is stale.")
        for route, key in self._views.find():
            sensor, own = self._views.glimpse((route, key)), [route, key] if route else [key]
            for position, state in enumerate(sensor.states):
                states.add_metric([*own, state], position == sensor.standing[at.FILTERED_STAY])
            confidence.add_metric(own, sensor.standing[at.CONFIDENCE])
            alarm.add_metric(own, sensor.alarm is not None)
            stale.add_metric(own, sensor.standing[at.STALE])
        yield from (states, confidence, alarm, stale)

        history = self._views.runner.pipeline.history
        labels = [*_route_label(self._views), "key", "state"]
        seconds, starts = (
            CounterMetricFamily(f"streamhmm_sensor_{name}", meaning, labels=labels)
            for name, meaning in _BY_STATE
        )
        for known, lengths, counts in history.lifetimes() if history else ():
            if known.route in self._views.routes and not known.forgotten:
                own = [known.route, known.key] if known.route else [known.key]
                for state, length, count in zip(known.states, lengths, counts, strict=True):
                    seconds.add_metric([*own, state], length)
                    starts.add_metric([*own, state], count)
        yield from (seconds, starts)


def _route_label(views: Views) -> list[str]:
    return [] if "" in views.routes else ["route"]
