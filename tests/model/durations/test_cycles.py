import numpy as np
import pytest

from benchmarks import appliances
from streamhmm import HMM, Categorical, Gaussian, fit
from streamhmm.engine.readings import Readings
from streamhmm.service.tracking import new_tracker

START, STEP = 1_767_571_200.0, 10
WASH = [(10, 2000), (50, 100)]
NIGHT = [(300, 0)]


def plug(unit=1.0, standby=0.0, **options):
    means, deviations = np.array([[standby, 150, 2200], [1, 100, 200]]) * unit
    moves = np.full((3, 3), 0.01) + 0.97 * np.eye(3)
    states = ["idle", "motor", "heat"]
    return HMM([0.98, 0.01, 0.01], moves, Gaussian(means, deviations**2), states=states, **options)


def recording(*parts):
    """Watts and times, from lists of (minutes, watts)."""
    minutes, watts = np.transpose([stay for part in parts for stay in part])
    values = np.repeat(watts, np.rint(minutes * 60 / STEP).astype(int)).astype(float)
    return values, START + STEP * np.arange(len(values))


def finishes(*parts, model=None, **options):
    """Each job's length and the delay of its record, in minutes."""
    values, times = recording(*parts)
    found = (model or plug()).cycles(values, times=times, **options)
    assert found.running.tolist() == [n % 2 == 0 for n in range(len(found))]
    done = ~found.running
    return list(zip(found.seconds[done] / 60, (found.time - found.end)[done] / 60, strict=True))


def test_a_job_is_told_once_with_its_length_and_energy():
    values, times = recording(NIGHT, WASH, NIGHT, WASH, NIGHT)
    found = plug(channels=["power"]).cycles(values, times=times).to_frame("pandas")
    assert found.running.tolist() == [True, False, True, False]
    assert [start.timestamp() - START for start in found.start] == [18_000] * 2 + [39_600] * 2
    assert found.seconds[1::2].tolist() == [3600, 3600]
    assert found.integrals_power[1::2].tolist() == pytest.approx([(20_000 + 5000) / 60] * 2)
    assert np.isnan(found.remaining[0])
    assert found.remaining[2] == (found.end[3] - found.time[2]).total_seconds()


def test_only_a_job_like_none_before_is_waited_out():
    assert finishes(*[NIGHT, WASH] * 3, NIGHT) == [(60, 20), (60, 4), (60, 4)]


def test_a_pause_is_waited_for_only_where_it_came_before():
    dishes = [*WASH, (14, 0), (1, 40)]
    assert finishes(*[NIGHT, dishes] * 3, NIGHT) == [(75, 20), (75, 4), (75, 4)]


def test_a_finish_that_came_too_soon_is_not_repeated():
    dishes = [*WASH, (14, 0), (1, 40)]
    found = finishes(NIGHT, WASH, *[NIGHT, dishes] * 2, NIGHT)
    assert [length for length, _ in found] == [60, 60, 75]


def test_a_soak_that_outlasts_the_prewash_is_learned():
    soaked = [(8, 2000), (12, 0), *WASH]
    assert [length for length, _ in finishes(*[NIGHT, soaked] * 3, NIGHT)] == [8, 60, 80, 80]
    assert [length for length, _ in finishes(NIGHT, WASH, NIGHT, soaked, NIGHT)] == [60, 80]


def test_a_blip_before_a_job_is_no_part_of_it():
    found = finishes(NIGHT, WASH, NIGHT, [(1, 40), (10, 0)], WASH, NIGHT)
    assert [length for length, _ in found] == [60, 60]


def test_a_pause_that_never_returns_is_forgotten():
    found = finishes(NIGHT, [*WASH, (8, 0), (1, 40)], *[NIGHT, WASH] * 12, NIGHT)
    assert (found[1], found[-1]) == ((60, 12), (60, 4))


def test_loads_that_follow_closely_stay_apart():
    found = finishes(NIGHT, WASH, *[NIGHT, WASH, [(6, 0)], WASH] * 2, NIGHT)
    assert found[1:] == [(60, 4)] * 4


def test_a_drain_is_no_job_and_a_rinse_is_taken_for_one_only_once():
    drain, rinse = [(2, 40)], [(8, 100)]
    found = finishes(NIGHT, WASH, NIGHT, drain, *[NIGHT, rinse] * 3, NIGHT, WASH, NIGHT)
    assert [length for length, _ in found] == [60, 8, 60]


def test_time_left_follows_the_programme_even_a_rare_one():
    short, long = [(20, 2000)], [(20, 100), *WASH]
    values, times = recording(NIGHT, long, *[NIGHT, short] * 12, NIGHT, long)
    left = plug().time_left(values, times=times)
    assert left[[-481, -420, -240]].tolist() == [0, 4200, 2400]
    assert left[-481 - 1800 - 59] == 600


def test_a_job_that_outlasts_all_others_still_has_some_time_left():
    values, times = recording(NIGHT, [(20, 2000)], NIGHT, WASH)
    left = plug().time_left(values, times=times)[-240:]
    assert (left > 0).all()
    assert left.max() > 600


@pytest.mark.parametrize(("on", "off"), [(10, 10), (30, 15), (0.5, 1)])
def test_a_machine_that_only_alternates_has_a_cycle_for_each_run(on, off):
    assert [length for length, _ in finishes([(off, 0), (on, 2000)] * 12, NIGHT)] == [on] * 12


@pytest.mark.interpreted
def test_full_tables_make_room():
    job = [2000, 2000, 2000, 2000, 2000, 0, 0, 100, 100, 100, 100]
    values = np.array(([0] * 10 + job) * 10 + [0] * 10, float)
    found = plug(interval=120).cycles(values)
    assert found.seconds[1::2].tolist() == [11 * 120] * 10


@pytest.mark.parametrize(
    ("young", "grown"), [(plug(0.01), plug()), (HMM([1], [[1]], Gaussian([0], [1])), plug(0.3))]
)
def test_a_drift_stays_no_job_after_a_young_model_took_it_for_one(young, grown):
    day = np.maximum(2000 * np.sin(np.linspace(-np.pi, np.pi, 1440)), 0)  # a solar panel
    day *= np.random.default_rng(0).normal(1, 0.02, len(day))
    young, grown = (new_tracker(m.replace(interval=60), types={"cycle"}) for m in (young, grown))

    def starts(tracker, values):
        readings = Readings(["a"], np.zeros(len(values), int), values[:, None], values * np.nan)
        return sum(r.running for some in tracker.update(readings, {"cycle"}) for r in some)

    first = starts(young, day[:800])
    grown.take_over(young, ["a"], ())
    assert first + starts(grown, day[800:]) == 1
    assert starts(grown, np.tile(day, 2)) == 0


def test_a_long_outage_ends_a_job_and_a_short_one_does_not():
    values, times = recording(NIGHT, WASH, NIGHT)
    for lost, seconds in (60, [3600]), (1000, [1200]):
        kept = np.r_[:1920, 1920 + lost : len(values)]
        found = plug().cycles(values[kept], times=times[kept])
        assert found.seconds[~found.running].tolist() == seconds


def test_the_user_may_name_the_rest_and_the_wait():
    job = [NIGHT, [(10, 2000), (30, 100), (10, 2000)], NIGHT]
    assert finishes(*job, wait=60) == [(50, 1)]
    assert finishes(*job, rest=["idle", "motor"], wait=120) == [(10, 2), (10, 2)]
    with pytest.raises(ValueError, match=r"rest is \['off'\], but the states are \['idle'"):
        finishes(*job, rest="off")
    with pytest.raises(ValueError, match=r"rest is \['0'\], but the states are \['idle'"):
        finishes(*job, rest=0)
    with pytest.raises(ValueError, match="wait"):
        finishes(*job, wait=-1)


def test_symbols_have_cycles_once_the_rest_is_named():
    emission = Categorical([[0.99, 0.01], [0.01, 0.99]], symbols=["stop", "go"])
    model = HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emission, interval=60)
    words = ["stop"] * 50 + ["go"] * 30 + ["stop"] * 50
    assert len(model.cycles(words)) == 0
    assert model.cycles(words, rest=["0"]).seconds[1] == 1800


@pytest.mark.parametrize("appliance", appliances.APPLIANCES)
@pytest.mark.parametrize(("unit", "standby", "step"), [(1, 0, 10), (1e-3, 8, 1), (1 / 230, 2, 30)])
def test_simulated_appliances_in_any_unit(appliance, unit, standby, step):
    times, watts, jobs = appliances.simulate(appliance, 6, 11, step=step, standby=standby)
    found = plug(unit, standby).cycles(watts * unit, times=times)
    ends, energies = found.end[~found.running], found.integrals[~found.running, 0]
    # The first job of a kind may hold a pause that nothing foretold.
    assert len(ends) <= len(jobs) + 1
    for first, last in jobs[-3:]:
        assert energies[ends == times[last]] == pytest.approx(
            [watts[first:last].sum() * unit * step / 3600], rel=0.03
        )


def no_jobs(kind, rng, size=3000):
    day = np.sin(np.arange(size) * 2 * np.pi / 720)
    return {
        "noise": rng.normal(0, 1, size),
        "skewed noise": rng.lognormal(0, 1, size),
        "counts": rng.poisson(0.3, size),
        "room": 21 + 2 * np.sign(day) + rng.normal(0, 0.1, size),
        "outdoors": 8 + 8 * day + rng.normal(0, 0.1, size),
        "wander": abs(rng.normal(0, 1, size).cumsum()),
    }[kind]


@pytest.mark.slow
@pytest.mark.parametrize("states", [None, 2, 5])
@pytest.mark.parametrize("kind", ["noise", "skewed noise", "counts", "room", "outdoors", "wander"])
def test_a_sensor_with_no_jobs_has_no_cycles(kind, states):
    values = no_jobs(kind, np.random.default_rng(0))
    times = START + 120 * np.arange(len(values))
    model = fit(values, states, times=times, most_states=5)
    assert model.jobs is None
    assert len(model.cycles(values, times=times)) == 0


def test_a_fitted_model_remembers_its_jobs_and_its_file_keeps_them():
    values, times = recording(NIGHT, WASH, NIGHT)
    values += np.random.default_rng(0).normal(0, 0.5, len(values))
    model = HMM.from_bytes(fit([values, values], 3, times=[times, times]).to_bytes())
    assert model.jobs.seconds.tolist() == [3600, 3600]
    assert finishes(NIGHT, WASH, NIGHT, model=model) == [(60, 4)]
