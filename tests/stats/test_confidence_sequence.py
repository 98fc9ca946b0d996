"""A sample of the simulation that `python tests/stopping.py` runs at length."""

import itertools
import random

import pytest

from dyetrace.stats.confidence_sequence import ConfidenceSequence
from stopping import coverage, fixed_coverage, stopped, tasks


@pytest.mark.parametrize(
    ("precision", "rate", "largest", "correlation", "trials"),
    [
        (0.1, 0.265, 1, 0, 80),
        (0.1, 0.5, 2, 0.5, 40),
        (0.1, 0.1, 6, 1, 40),
        (0.05, 0.05, 1, 0, 40),
        (0.05, 0.95, 3, 0.5, 20),
    ],
)
def test_it_covers_the_rate_where_the_data_made_it_stop(
    precision, rate, largest, correlation, trials
):
    stream = tasks(random.Random(0), rate, largest, correlation)
    assert coverage([stopped(stream, largest, precision) for _ in range(trials)], rate) >= 0.95


def test_a_reports_own_interval_falls_a_little_short_under_such_stopping():
    assert fixed_coverage(0.265, 0.1) == pytest.approx(0.939, abs=0.001)


def test_a_rare_large_task_counts_for_all_its_episodes():
    """The mean of the tasks' own rates is 0.1, and many a run starts with no success at all."""
    draw = random.Random(0)
    stream = ((9, 9) if draw.random() < 0.1 else (0, 1) for _ in itertools.count())
    assert coverage([stopped(stream, 9, 0.2) for _ in range(40)], 0.5) >= 0.95


@pytest.mark.parametrize(("rate", "most"), [(0, 45), (0.1, 300), (0.5, 750)])
def test_it_needs_about_twice_the_tasks_of_a_number_set_in_advance(rate, most):
    stream = tasks(random.Random(0), rate, 1, 0)
    assert sum(stopped(stream, 1, 0.05)[2] for _ in range(5)) / 5 < most


def test_episodes_that_fall_as_one_are_worth_one():
    single, sixfold = ConfidenceSequence(1), ConfidenceSequence(6)
    for successes, _ in itertools.islice(tasks(random.Random(0), 0.3, 1, 0), 200):
        single.add(successes, 1)
        sixfold.add(6 * successes, 6)
    assert (sixfold.low, sixfold.high) == pytest.approx((single.low, single.high), abs=0.01)


def test_it_starts_with_every_rate_holds_the_observed_one_and_narrows_past_its_precision():
    sequence = ConfidenceSequence(2, 0.1)
    sequence.add(0, 0)
    assert (sequence.low, sequence.high) == (0, 1)
    for _ in range(1000):
        sequence.add(2, 2)
    assert 0.99 < sequence.low < sequence.high == 1
    for played in range(1001, 1200):
        sequence.add(0, 2)
        assert sequence.low <= 1000 / played <= sequence.high


@pytest.mark.parametrize("task", [(0, 4), (2, 1), (-1, 1)])
def test_a_task_that_would_void_the_guarantee_is_refused(task):
    with pytest.raises(ValueError, match="the largest has 3"):
        ConfidenceSequence(3).add(*task)
