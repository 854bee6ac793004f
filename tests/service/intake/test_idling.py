import numpy as np
import pytest

from streamhmm.formats.events import End
from tests.service.intake.feeding import found, intake, message, table, tick

DAY = 86_400
JOB = [(0, 0), (100, 2000), (130, 1990), (400, 70), (420, 72), (900, 300)]
rng = np.random.default_rng(0)


def is_stale_after_a_day(reports):
    events = [*(message(*report) for report in reports), tick(reports[-1][0] + DAY)]
    return "stale k" in found(intake(None, every=10), events)


@pytest.mark.parametrize(
    "reports",
    [
        [(0, 0)],
        [(0, 2.1)],
        [*JOB, (1000, 0)],
        [*JOB, (1000, 8)],
        [*JOB, (1000, 0), (1000.2, 0), (1003, 0)],  # for another field of the message
        [
            *JOB,
            *(
                (1000 + 10 * int(t), n % 2 * 2)
                for n, t in enumerate(rng.geometric(0.5, 99).cumsum())
            ),
        ],
        [(time, watts / 1000) for time, watts in [*JOB, (1000, 2)]],
        [(time, {"volts": 230, "power": watts}) for time, watts in [*JOB, (1000, 2)]],
    ],
)
def test_a_plug_that_rests_and_reports_on_change_is_not_stale(reports):
    assert not is_stale_after_a_day(reports)


@pytest.mark.parametrize(
    "reports",
    [
        JOB,
        JOB[:4],
        [(time, watts / 1000) for time, watts in JOB],
        [*JOB, (1000, 0), (1000 + DAY, 2000)],  # a long idling is no reason to wait longer at work
        [*JOB, (1000, 0), (1010, "unavailable")],
        [(10 * n, 0) for n in range(5)],
        [*JOB, *((1000 + 60 * n + rng.random(), 2 + rng.random()) for n in range(40) if n != 36)],
        [
            *((10 * n, 0) for n in range(99)),
            *((990 + 10 * n, 900 + n) for n in range(99)),
            (1980, 0),
        ],
        [(900 * n, 90 * (n % 2)) for n in range(41)],  # a fridge, whose rests are regular
        [(0, 21.0), (300, 21.5), (400, 21.0)],
    ],
)
def test_one_that_was_running_or_steady_is(reports):
    assert is_stale_after_a_day(reports)


@pytest.mark.interpreted
def test_idling_has_an_end():
    items = found(intake(None, every=1), [table([0, 1e6], [[0], [0]]), End()])
    assert (len(items), items[-2]) == (100_002, "stale k")
