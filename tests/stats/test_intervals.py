import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dyetrace.stats.intervals import estimate, paired_change

TRIALS = 1000
# 95%, less three standard errors of the simulation itself.
LEAST_COVERAGE = 0.93


def coverage(truth, sample, interval=estimate):
    rng = random.Random(0)
    intervals = (interval(sample(rng)) for _ in range(TRIALS))
    return sum(i["low"] <= truth <= i["high"] for i in intervals) / TRIALS


def task_rate(rng, p, correlation):
    size = 1 / correlation - 1
    return rng.betavariate(p * size, (1 - p) * size)


@pytest.mark.slow
@pytest.mark.parametrize("tasks", [5, 20, 60])
@pytest.mark.parametrize("p", [0.03, 0.2, 0.5])
@pytest.mark.parametrize("correlation", [0.01, 0.4, 0.95])
def test_a_rate_is_covered_however_alike_a_tasks_episodes_are(tasks, p, correlation):
    def sample(rng):
        for task in range(tasks):
            rate = task_rate(rng, p, correlation)
            yield from ((str(task), rng.random() < rate) for _ in range(rng.randint(1, 8)))

    assert coverage(p, sample) >= LEAST_COVERAGE


@pytest.mark.slow
@pytest.mark.parametrize("tasks", [6, 20, 60])
@pytest.mark.parametrize("rates", [(0.05, 0.02), (0.5, 0.5), (0.9, 0.2), (0.7, 0.3, 0.3, 0.2)])
def test_a_paired_difference_is_covered_and_so_is_a_difference_of_differences(tasks, rates):
    signs = (1, -1, -1, 1)[: len(rates)]

    def sample(rng):
        for task in range(tasks):
            own = [task_rate(rng, p, 0.5) for p in rates]
            for _ in range(3):
                yield (
                    str(task),
                    sum(s * (rng.random() < p) for s, p in zip(signs, own, strict=True)),
                )

    truth = sum(sign * p for sign, p in zip(signs, rates, strict=True))
    assert coverage(truth, sample, paired_change) >= LEAST_COVERAGE


@given(st.lists(st.tuples(st.sampled_from("abcde"), st.integers(-2, 2)), min_size=1))
def test_a_change_stays_within_100_points_and_keeps_its_sign(differences):
    change, uncut = paired_change(differences), estimate(differences, -2, 2)
    assert -1 <= change["low"] <= change["value"] <= change["high"] <= 1
    assert (change["low"] > 0, change["high"] < 0) == (uncut["low"] > 0, uncut["high"] < 0)


def test_the_simulation_catches_an_interval_that_ignores_tasks():
    def sample(rng):
        rates = [task_rate(rng, 0.5, 0.4) for _ in range(20)]
        return [(f"{t}/{n}", rng.random() < rate) for t, rate in enumerate(rates) for n in range(8)]

    assert coverage(0.5, sample) < 0.8


def test_with_one_episode_a_task_it_is_the_agresti_coull_interval():
    # (30 + 1.9207) / 103.8415 = 0.3074, and 1.96 * sqrt(0.3074 * 0.6926 / 103.8415) = 0.0887.
    rate = estimate((str(task), task < 30) for task in range(100))
    assert (rate["low"], rate["high"]) == pytest.approx((0.2187, 0.3961), abs=1e-4)


def test_repeating_the_same_tasks_does_not_narrow_the_interval():
    once = [(str(task), task % 3 == 0) for task in range(9)]
    assert estimate(once * 50) == pytest.approx(estimate(once) | {"n": 450})


def test_a_rate_of_nothing_is_null():
    assert estimate([]) == {"value": None, "low": None, "high": None, "n": 0, "tasks": 0}


@given(st.lists(st.tuples(st.sampled_from("abcde"), st.booleans()), min_size=1))
def test_an_interval_holds_its_value_and_never_has_zero_width(observations):
    rate = estimate(observations)
    assert 0 <= rate["low"] <= rate["value"] <= rate["high"] <= 1
    assert rate["low"] < rate["high"]
    assert rate == estimate(reversed(observations))
