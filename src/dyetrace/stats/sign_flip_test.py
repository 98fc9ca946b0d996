"""A test of many paired differences at once, which flips the signs of whole tasks."""

import math
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence

FLIPS = 10_000

Sums = Mapping[str, int]
"""A row's differences, added up for each task."""


def adjusted_p(rows: Sequence[Sums], flips: int = FLIPS) -> list[float]:
    """For each row, a one-sided p-value for a rise, adjusted for all the rows together.

    If two runs are alike, each task's results could as well have been swapped between them. A swap
    flips that task's sign in every row, which keeps the correlation within tasks and between rows.
    Each row is set against the largest statistic of the rows that rank no higher: Westfall and
    Young's step-down max-T. Every swap is tried where there are at most `flips`.
    """
    tasks = sorted({task for row in rows for task, value in row.items() if value})
    bits = {task: 1 << place for place, task in enumerate(tasks)}
    swaps = _swaps(len(tasks), flips)
    observed = [sum(row.values()) / _scale(row) for row in rows]
    order = sorted(range(len(rows)), key=observed.__getitem__)
    found, largest = [1.0] * len(rows), [-math.inf] * len(swaps)
    for index in order:
        largest = list(map(max, largest, _statistics(rows[index], bits, swaps)))
        # Equal statistics of different rows may differ in their last digit.
        bar = observed[index] - 1e-9
        found[index] = sum(value >= bar for value in largest) / len(swaps)
    floor = 0.0
    for index in reversed(order):
        found[index] = floor = max(floor, found[index])
    return found


def _swaps(tasks: int, flips: int) -> Sequence[int]:
    """Sets of tasks to flip, as bit masks. A valid sample must include the empty set."""
    if 1 << tasks <= flips:
        return range(1 << tasks)
    draw = random.Random(0).getrandbits
    return [0, *(draw(tasks) for _ in range(flips - 1))]


def _scale(row: Sums) -> float:
    return math.hypot(*row.values()) or 1.0


def _statistics(row: Sums, bits: Mapping[str, int], swaps: Sequence[int]) -> list[float]:
    """The row's standardised sum after each swap. Tasks with equal sums are counted at once."""
    masks: dict[int, int] = defaultdict(int)
    for task, value in row.items():
        if value:
            masks[2 * value] |= bits[task]
    sums = [sum(row.values())] * len(swaps)
    for step, mask in masks.items():
        sums = [
            total - step * (mask & swap).bit_count()
            for total, swap in zip(sums, swaps, strict=True)
        ]
    scale = _scale(row)
    return [total / scale for total in sums]
