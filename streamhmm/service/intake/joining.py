"""One report from channels that arrive on a topic each."""

from collections.abc import Iterable, Iterator
from math import inf
from typing import Any

from msgspec import Struct

from streamhmm.formats.messages.channels import mentioned, merged
from streamhmm.formats.messages.reports import Report
from streamhmm.kernels.intake.desk import REFUSED, WAITED

WINDOW = 1.0  # seconds to wait for the other channels, if the model has no interval
_SUREST = 16
_PAUSE, _TOGETHER = 0.02, 4  # the least gap that is a pause, and how much closer parts must follow


class Joint(Struct):
    """A sensor's half-joined report, and the order in which it sends its channels."""

    report: Any = None  # a Report, with the first part's time and arrival
    parts: list[Any] = []  # the report's channels, as they came
    order: list[Any] = []
    trust: int = 0  # in that order
    heard: float = -inf  # the last part's arrival
    pause: float = 0.0  # the time between the report's first part and the part before it


class Joiner:
    """A report closes when all its channels have come, or the window passes, or the next begins.

    The next has begun if a channel repeats, or comes out of the sensor's usual order. That keeps
    a lost part from pairing every later value with the wrong partner, where no time tells.
    """

    def __init__(self, window: float, most: int) -> None:
        self.joints: dict[str, Joint] = {}
        self.open: dict[str, Joint] = {}
        self._window, self._most = window, most

    def join(self, reports: Iterable[Report], back: float) -> Iterator[Report]:
        """`back` is when the service's last absence ended: no window passes during one."""
        for report in reports:
            key, joint = report.key, self.joints.get(report.key)
            if report.flags & REFUSED:
                yield report
                continue
            if not report.part or (joint is None and len(self.joints) >= self._most):
                yield from self.close([key])
                yield report
                continue
            joint = joint or self.joints.setdefault(key, Joint())
            channels = sorted(mentioned(report.values))
            if joint.report and self._takes(joint, report, channels, back):
                values = merged(joint.report.values, report.values)
                joint.report = joint.report._replace(values=values)
                joint.parts += channels
            else:
                yield from self.close([key])
                joint.report, joint.parts, self.open[key] = report, channels, joint
                joint.pause = 0.0 if report.flags & WAITED else report.arrival - joint.heard
            joint.heard = report.arrival
            # With no model, more channels may always come.
            if isinstance(values := joint.report.values, list) and None not in values:
                yield from self.close([key])

    def close(self, keys: Iterable[str]) -> Iterator[Report]:
        for key in keys:
            if joint := self.open.pop(key, None):
                _learn_the_order(joint)
                report, joint.report, joint.parts = joint.report, None, []
                yield report

    def overdue(self, now: float, back: float) -> list[str]:
        return [key for key, joint in self.open.items() if now >= self._deadline(joint, back)]

    def due(self, back: float) -> float:
        return min((self._deadline(joint, back) for joint in self.open.values()), default=inf)

    def restore(self, key: str, joint: Joint) -> None:
        self.joints[key] = joint
        if joint.report:
            joint.report, self.open[key] = Report(*joint.report), joint

    def _deadline(self, joint: Joint, back: float) -> float:
        return float(max(joint.report.arrival, back) + self._window)

    def _takes(self, joint: Joint, part: Report, channels: list[Any], back: float) -> bool:
        waited = part.flags & WAITED
        late = not waited and part.arrival >= self._deadline(joint, back)
        apart = abs(part.time - joint.report.time) >= self._window
        if late or apart or not set(channels).isdisjoint(joint.parts):
            return False
        known = [name for name in (*joint.parts[-1:], *channels[:1]) if name in joint.order]
        if joint.trust <= 0 or known == sorted(known, key=joint.order.index):
            return True
        # Unless it came right behind the others, after a pause: then the order has changed.
        if not waited and joint.pause > max(_PAUSE, _TOGETHER * (part.arrival - joint.heard)):
            return True
        joint.trust -= 1
        return False


def _learn_the_order(joint: Joint) -> None:
    if len(joint.parts) > len(joint.order):
        joint.order, joint.trust = joint.parts, 1
    elif joint.parts == joint.order:
        joint.trust = min(joint.trust + 1, _SUREST)
    elif len(joint.parts) == len(joint.order):
        joint.trust = max(joint.trust - 2, -_SUREST)
        joint.order = joint.parts if joint.trust <= 0 else joint.order
