import random

import numpy as np
import pytest

from jobs.telemetry import curves, history
from jobs.telemetry.history import Steps
from tests.support.spools import log, replica_of


@pytest.fixture
def job(site):
    return site.submit()


def pairs(points):
    return points[["step", "value"]].tolist()


def test_a_spike_among_a_million_points_shows_at_every_zoom(job):
    values = np.random.default_rng(0).random(1_100_000)
    spike = 654_321
    values[spike], values[spike + 1] = 99, np.nan
    replica = replica_of(job)
    for start in range(0, len(values), 100_000):
        log(replica, range(start, start + 100_000), values[start : start + 100_000])
    for reach in (2_000_000, 400_000, 50_000, 9000, 1500, 10):
        reading = history.read(curves.named(job, "loss"), steps=Steps(spike - reach, spike + reach // 3))
        assert reading.count == len(values[max(0, spike - reach) : spike + reach // 3 + 1])
        assert min(reading.count, 1200) <= len(reading.points) <= 2000
        assert (spike, 99) in pairs(reading.points)
        np.testing.assert_array_equal(reading.points["value"], values[reading.points["step"]])
        assert np.isnan(reading.points["value"]).sum() == 1
        assert np.nanmedian(reading.points["mean"]) == pytest.approx(0.5, abs=0.3 if reach == 10 else 0.05)


@pytest.mark.parametrize("attempt", [1, 2])
def test_after_a_resume_the_new_values_win_and_the_old_tail_stays(job, attempt):
    first = replica_of(job)
    log(first, range(151), 1)
    log(first if attempt == 1 else replica_of(job, attempt), range(101, 121), 2)
    curve = curves.named(job, "loss")
    assert pairs(history.read(curve).points) == [(step, 1 if step <= 100 else 2) for step in range(121)]
    assert pairs(history.superseded(curve).points) == [(step, 1) for step in range(101, 151)]
    assert (history.restarts(curve), curves.last_values(job)) == ([101], {"loss": 2})


@pytest.mark.parametrize("seed", range(4))
def test_any_history_of_restarts_reads_as_a_plain_list_would(job, seed):
    chance, replica = random.Random(seed), replica_of(job)
    standing, replaced, step = [], [], 0
    for turn in range(25):
        if chance.random() < 0.3:
            step = max(0, step - chance.choice([1, 50, 6000, 70_000]))
            replica = replica_of(job, turn + 2) if chance.random() < 0.3 else replica
        steps = range(step, step + chance.choice([1, 300, 5000, 40_000]))
        log(replica, steps, turn)
        replaced += standing[step:]
        standing[step:] = [(each, turn) for each in steps]
        step = steps.stop
    curve = curves.named(job, "loss")
    assert [pair for points in history.every_point(curve) for pair in pairs(points)] == standing
    assert sorted(pairs(history.superseded(curve, most=10**7).points)) == sorted(replaced)
    first, last = sorted(chance.sample(range(step), 2))
    reading = history.read(curve, 100, Steps(first, last))
    assert reading.count == last - first + 1
    assert all(standing[pair[0]] == pair for pair in pairs(reading.points))
    assert reading.points["step"][[0, -1]].tolist() == [first, last]


def test_a_point_that_is_logged_again_is_kept_once(job):
    replica = replica_of(job)
    log(replica, [1, 1, 2], [5, 5, np.nan])
    log(replica, [2], [np.nan])
    curve = curves.named(job, "loss")
    assert (curve[0].count, history.is_rewound(curve)) == (2, False)
