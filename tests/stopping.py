"""Runs that stop once an interval is narrow. As a script, it prints a large simulation."""

import random
from functools import cache
from statistics import median

from dyetrace.stats.confidence_sequence import ConfidenceSequence
from dyetrace.stats.intervals import estimate


def tasks(draw, rate, largest, correlation):
    """Endless (successes, scored). `correlation` is the share of tasks that fall as one."""
    while True:
        scored = draw.randint(1, largest)
        if draw.random() < correlation:
            yield scored * (draw.random() < rate), scored
        else:
            yield sum(draw.random() < rate for _ in range(scored)), scored


def stopped(stream, largest, precision):
    """The sequence's bounds when it is first narrow enough, and how many tasks that took."""
    sequence = ConfidenceSequence(largest, precision)
    played = 0
    while sequence.high - sequence.low > 2 * precision:
        sequence.add(*next(stream))
        played += 1
    return sequence.low, sequence.high, played


@cache
def _fixed(successes, tasks):
    found = estimate((str(task), task < successes) for task in range(tasks))
    return found["low"], found["high"]


def fixed_coverage(rate, precision):
    """Exactly, for a report's own interval under the same stopping, at one episode a task."""
    going, covered, played = {0: 1.0}, 0.0, 0
    while going:
        chances, going, played = going, {}, played + 1
        for wins in range(min(chances), max(chances) + 2):
            chance = chances.get(wins, 0) * (1 - rate) + chances.get(wins - 1, 0) * rate
            low, high = _fixed(wins, played)
            if high - low > 2 * precision:
                going[wins] = chance
            elif low <= rate <= high:
                covered += chance
    return covered


def coverage(stops, rate):
    return sum(low <= rate <= high for low, high, _ in stops) / len(stops)


if __name__ == "__main__":
    print("precision largest correlation | at rates 0, 0.1, 0.2, 0.5: coverage, median tasks")
    for precision in (0.1, 0.05):
        for largest, correlation in ((1, 0), (6, 0), (6, 0.5), (6, 1)):
            line = f"{precision:9} {largest:7} {correlation:11}"
            for rate in (0, 0.1, 0.2, 0.5):
                stream = tasks(random.Random(0), rate, largest, correlation)
                stops = [stopped(stream, largest, precision) for _ in range(400)]
                line += f" | {coverage(stops, rate):6.1%} {median(n for *_, n in stops):4.0f}"
            print(line, flush=True)
        worst, rate = min((fixed_coverage(r / 200, precision), r / 200) for r in range(1, 101))
        print(f"A report's own interval, stopped alike, covers a rate of {rate} {worst:.1%}.")
