"""Prometheus metrics, read from the running service at each scrape."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamhmm.service.rejections import REASONS
from streamhmm.web.views import Views

_LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


def registry_of(views: Views, *, per_sensor: bool) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    views.runner.on_latency = Histogram(
        "streamhmm_latency_seconds",
        "From the arrival of a batch's oldest message until its records are written.",
        buckets=_LATENCY_BUCKETS,
        registry=registry,
    ).observe
    registry.register(_Service(views))
    if per_sensor:
        registry.register(_Sensors(views))
    return registry


class _Service(Collector):
    def __init__(self, views: Views) -> None:
        self._views = views

    def collect(self) -> Iterator[Metric]:
        board, runner, status = self._views.board, self._views.runner, self._views.status()
        yield CounterMetricFamily("streamhmm_readings", "Readings taken.", status["readings"])
        yield CounterMetricFamily("streamhmm_alarms", "Alarms that have started.", board.alarms)
        yield GaugeMetricFamily("streamhmm_sensors", "Sensors known.", status["sensors"])
        yield GaugeMetricFamily("streamhmm_sensors_in_alarm", "In alarm now.", status["in_alarm"])
        yield GaugeMetricFamily("streamhmm_sensors_stale", "Stale now.", status["stale"])
        yield GaugeMetricFamily("streamhmm_queue_bytes", "Input that waits.", runner.inbox.size)

        rejections = CounterMetricFamily("streamhmm_rejections", "Unusable.", labels=["reason"])
        for reason in REASONS:  # all from 0, or an alert on the increase would miss the first
            rejections.add_metric([reason], runner.pipeline.rejections.by_reason[reason])
        yield rejections

        connected = GaugeMetricFamily("streamhmm_connected", "1 if it is up.", labels=["endpoint"])
        for name, up in status["connections"].items():
            connected.add_metric([name], up)
        yield connected


class _Sensors(Collector):
    def __init__(self, views: Views) -> None:
        self._views = views

    def collect(self) -> Iterator[Metric]:
        def family(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"streamhmm_sensor_{name}", meaning, labels=["key", *labels])

        states = family("state", "1 for the state that the sensor is in, else 0.", "state")
        confidence = family("confidence", "The probability of that state.")
        alarm, stale = family("alarm", "1 in an alarm."), family("stale", "1 while it is stale.")
        board = self._views.board
        for key in self._views.find():
            sensor = board.copy_of(key)
            for state in sensor.history.states:
                states.add_metric([key, state], state == sensor.filtered.state)
            confidence.add_metric([key], sensor.confidence)
            alarm.add_metric([key], key in board.in_alarm)
            stale.add_metric([key], key in board.stale)
        yield from (states, confidence, alarm, stale)
