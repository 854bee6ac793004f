import numpy as np
import pytest

from benchmarks import learning
from streamhmm import Fleet, OnlineEM, Stream

either_start = pytest.mark.parametrize("start", [learning.typed, learning.fitted])


@either_start
@pytest.mark.parametrize(("kind", "least"), [("all", 0.985), ("top", 0.985), ("gain", 0.95)])
def test_it_follows_drift(start, kind, least):
    assert learning.right_after_drift(start(), kind, OnlineEM()) >= least


@either_start
@pytest.mark.parametrize("kind", ["idle", "stuck", "fault", "glitches"])
def test_trouble_leaves_the_model_sound(start, kind):
    frozen = learning.through_trouble(start(), kind, None)[0]
    assert learning.through_trouble(start(), kind, OnlineEM())[0] >= frozen - 0.01


def test_the_alarm_lasts_as_long_as_a_fault():
    _, during, after = learning.through_trouble(learning.fitted(), "fault", OnlineEM())
    assert during[20:].all()
    assert not after[100:].any()


def test_a_bad_start_reaches_the_true_model():
    assert learning.loss_from_a_bad_start(OnlineEM()) < 0.01


def test_months_of_the_office_do_not_wear_the_model_down(data):
    assert learning.right_in_the_office(data, OnlineEM()) >= 0.97


@either_start
def test_one_states_wear_is_reported_in_full(start):
    stream = Stream(start(), learn=OnlineEM())
    stream.update_many(learning.drifting("top")[1])
    assert stream.drift().shift[:, 0] == pytest.approx([0, 0, 5], abs=0.25)
    assert stream.drift().deviations[:, 0] == pytest.approx([0, 0, 5], abs=0.35)


def test_freezing_resuming_and_resetting_touch_one_sensor():
    model, X = learning.typed(), learning.draw(2048, seed=0)[1] + 0.5
    fleet = Fleet(model, learn=OnlineEM())
    keys, both = np.tile([1, 2], len(X)), X.repeat(2)
    fleet.update_many(keys, both)
    learned = fleet.model_of(1)
    assert learned != model

    fleet.freeze(1)
    fleet.update_many(keys, both + 0.5)
    assert fleet.model_of(1) == learned
    assert fleet.model_of(2) != learned

    fleet.resume(1)
    fleet.update_many(keys, both + 0.5)
    assert (fleet.model_of(1).emission.means > learned.emission.means).all()

    fleet.reset(1)
    assert fleet.model_of(1) == model
    assert fleet.model_of(2) != model
    assert fleet.count(1) == 3 * len(X)
