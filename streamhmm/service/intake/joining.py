"""One report from channels that arrive on a topic each."""

from collections.abc import Iterable, Iterator
from math import inf
from typing import Any

from msgspec import Struct

from streamhmm.formats.messages.channels import mentioned, merged
from streamhmm.formats.messages.reports import Report
from streamhmm.kernels.intake.desk import REFUSED, WAITED

WINDOW = 1.0  # seconds to wait for the other channels, if the model has no interval
_SUREST, _PROVEN, _NO_ORDER = 16, 2, -8  # of trust
_LOSSY = 64  # whole readings for which a loss is remembered
_FEW_AHEAD, _MOST_AHEAD = 3, 12  # readings that show whether a part out of order was a swap
_PAUSE, _TOGETHER = 0.02, 3  # the least gap that is a pause, and how much closer parts must follow
_HELD_UP, _NEXT = 0.1, 0.75  # a gap over these seconds and this share of the pace ends a reading


class Joint(Struct):
    """A sensor's half-joined report, and the order in which it sends its channels."""

    report: Any = None  # a Report, with the first part's time and arrival
    parts: list[Any] = []  # the report's channels, as they came
    order: list[Any] = []
    trust: int = 0  # in that order
    heard: float = -inf  # the last part's arrival, or between two reports the earlier one's
    pause: float = 0.0  # from the last report's arrival to this one's; 0 if that tells nothing
    lossy: int = 0  # whole readings still to come before its last loss is forgotten
    doubted: list[Report] = []  # a part that came out of order, and those since


class Joiner:
    """A report closes when all its channels have come, or the window passes, or the next begins.

    The next has begun if a channel repeats, or comes a reading's time later, or out of the
    sensor's usual order. That keeps a lost part from pairing later values with the wrong partner.
    """

    def __init__(self, window: float, most: int) -> None:
        self.joints: dict[str, Joint] = {}
        self.open: dict[str, Joint] = {}
        self.lagged = -inf  # when the service last caught up after a short stall
        self._window, self._most = window, most

    def join(self, reports: Iterable[Report], back: float) -> Iterator[Report]:
        """`back` is when the service's last absence ended: no window passes during one."""
        back = max(back, self.lagged)
        for report in reports:
            key, joint = report.key, self.joints.get(report.key)
            if report.flags & REFUSED:
                yield report
                continue
            if not report.part or (joint is None and len(self.joints) >= self._most):
                yield from self.close([key])
                yield report
                continue
            yield from self._part(joint or self.joints.setdefault(key, Joint()), report, back)

    def close(self, keys: Iterable[str]) -> Iterator[Report]:
        for key in keys:
            while key in self.open and self.open[key].doubted:
                yield from self._decide(self.open[key], lost=True)
            if joint := self.open.pop(key, None):
                _learn_the_order(joint)
                report, joint.report, joint.parts = joint.report, None, []
                joint.heard = report.arrival
                yield report

    def overdue(self, now: float, back: float) -> list[str]:
        return [key for key, joint in self.open.items() if now >= self._deadline(joint, back)]

    def due(self, back: float) -> float:
        return min((self._deadline(joint, back) for joint in self.open.values()), default=inf)

    def restore(self, key: str, joint: Joint) -> None:
        self.joints[key] = joint
        if joint.report:
            joint.report, self.open[key] = Report(*joint.report), joint
            joint.doubted = [Report(*part) for part in joint.doubted]

    def _deadline(self, joint: Joint, back: float) -> float:
        since = joint.doubted[-1] if joint.doubted else joint.report
        return float(max(since.arrival, back, self.lagged) + self._window)

    def _part(
        self, joint: Joint, part: Report, back: float, free: bool = False
    ) -> Iterator[Report]:
        """If `free`, it may come in any order."""
        channels = sorted(mentioned(part.values))
        late = joint.report and not part.flags & WAITED
        late = late and part.arrival >= self._deadline(joint, back)
        if joint.doubted and late:
            yield from self._decide(joint, lost=True)
            yield from self._part(joint, part, back)
            return
        fits = joint.report and not late and set(channels).isdisjoint(joint.parts)
        fits = fits and not abs(part.time - joint.report.time) >= self._window
        fits = fits and (joint.doubted or not _is_of_the_next(joint, part, channels, back))
        if joint.doubted or (fits and not (free or _in_order(joint, part, channels))):
            joint.doubted = [*joint.doubted, part]
            if (lost := _was_one_lost(joint)) is not None:
                yield from self._decide(joint, lost)
            return
        if fits:
            joint.report = joint.report._replace(values=merged(joint.report.values, part.values))
            joint.parts += channels
        else:
            yield from self.close([part.key])
            joint.report, joint.parts, self.open[part.key] = part, channels, joint
            pause, least = part.arrival - joint.heard, joint.pause * (joint.lossy == _LOSSY)
            timely = _PAUSE < pause < inf and not part.flags & WAITED
            joint.pause = max(pause, least) if timely else 0.0  # a broken reading may begin late
        joint.heard = part.arrival
        # With no model, more channels may always come.
        if isinstance(values := joint.report.values, list) and None not in values:
            yield from self.close([part.key])

    def _decide(self, joint: Joint, lost: bool) -> Iterator[Report]:
        parts, joint.doubted, trust = joint.doubted, [], joint.trust
        if lost:
            yield from self.close([joint.report.key])
        for part in parts:
            yield from self._part(joint, part, inf, free=not lost)
        joint.trust = max(joint.trust, trust - 4)  # two losses can pass for a run of swaps


def _in_order(joint: Joint, part: Report, channels: list[Any]) -> bool:
    known = [name for name in (*joint.parts, *channels[:1]) if name in joint.order]
    if joint.trust <= _NO_ORDER or known == sorted(known, key=joint.order.index):
        return True
    # If it came right behind the others, after a pause, the order has changed.
    together = joint.pause / len(joint.order) > _TOGETHER * (part.arrival - joint.heard)
    return (together and not part.flags & WAITED) or part.time == joint.report.time


def _is_of_the_next(joint: Joint, part: Report, channels: list[Any], back: float) -> bool:
    """Whether a part that fits has come a reading's time late. It notes that in the joint."""
    gap = part.arrival - max(joint.heard, back)
    if not (joint.pause and gap > max(_HELD_UP, _NEXT * joint.pause)):
        return False
    if part.flags & WAITED or part.time == joint.report.time or not {*channels} & {*joint.order}:
        return False
    if _in_order(joint, part, channels):
        if not joint.lossy:  # a delay is likelier than two losses, but not twice running
            joint.trust, joint.lossy = min(joint.trust, 1), 2
            return False
        joint.pause *= 2  # or a sensor that has slowed down would never be whole again
    joint.lossy = _LOSSY
    return True


def _was_one_lost(joint: Joint) -> bool | None:
    """A lost part shifts all later readings alike, and a swap does not. None: too soon to say."""
    names = joint.parts + [n for part in joint.doubted for n in sorted(mentioned(part.values))]
    size = len(joint.order)
    first, *later = readings = [names[at : at + size] for at in range(0, len(names), size)]
    if any(len(set(each)) < len(each) for each in readings):
        return True
    if first[0] == joint.order[0] and joint.trust <= _PROVEN:  # the order itself may be wrong
        return later[0][0] != first[0] and bool(joint.lossy) if later else None
    if joint.lossy or not set(first) <= set(joint.order):
        return True
    if any(len(each) == size and each != first for each in later):
        return False
    ahead = _FEW_AHEAD if joint.trust == _SUREST else max(_FEW_AHEAD, _MOST_AHEAD // (size - 1))
    return True if len(later) >= ahead else None


def _learn_the_order(joint: Joint) -> None:
    parts, order = joint.parts, joint.order
    joint.lossy = _LOSSY if order and len(parts) != len(order) else max(joint.lossy - 1, 0)
    if len(parts) > len(order):
        joint.order, joint.trust = parts, 1
    elif parts == order:
        joint.trust = min(joint.trust + 1, _SUREST)
    elif len(parts) == len(order):
        joint.trust = max(joint.trust - 2, -_SUREST)
        # Only a pause shows which channel is the first.
        if joint.trust <= 0 and (joint.pause or parts[0] == order[0]):
            joint.order = parts
