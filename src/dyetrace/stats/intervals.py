"""Means with 95% intervals, clustered by task."""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import repeat
from statistics import NormalDist

from typing_extensions import TypedDict  # pydantic refuses typing's before Python 3.12.

Z = NormalDist().inv_cdf(0.975)


class Estimate(TypedDict):
    """`n` counts observations and `tasks` their clusters. A mean of nothing is `None`."""

    value: float | None
    low: float | None
    high: float | None
    n: int
    tasks: int


def estimate(
    observations: Iterable[tuple[str, float]],
    least: int = 0,
    most: int = 1,
    *,
    copies: float = 1,
    weights: Iterable[float] | None = None,
) -> Estimate:
    """The mean of (task, value) pairs whose values lie between `least` and `most`.

    Episodes of one task rise and fall together, so the task is the unit. The interval is a
    cluster-robust one after adding imagined tasks at both extremes. With one episode a task, that
    is Agresti and Coull's interval for a rate, and Bonett and Price's for a paired difference. It
    never has zero width, and no number of repeats of a few tasks can make it narrow.

    `copies` gives the interval that so many times as many tasks would, if they fell like these.
    """
    clusters: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for (task, value), weight in zip(observations, weights or repeat(1.0), strict=False):
        clusters[task].append((weight, weight * value))
    n = sum(map(len, clusters.values()))
    if not n:
        return Estimate(value=None, low=None, high=None, n=0, tasks=0)
    sums = [tuple(map(math.fsum, zip(*pairs, strict=True))) for pairs in clusters.values()]
    mass = math.fsum(size for size, _ in sums)
    mean = math.fsum(total for _, total in sums) / mass
    # Weights that add up to Kish's effective number of tasks, which unequal clusters lower.
    scale = mass / math.fsum(size**2 for size, _ in sums)
    real = [(size * scale, total / size) for size, total in sums]
    imagined, extremes = (Z**2 / 2, (0, 1)) if least == 0 else (1.0, (-1, 1))
    effective = copies * mass * scale
    total = effective + 2 * imagined
    centre = (effective * mean + imagined * sum(extremes)) / total
    squares = copies * math.fsum((weight * (value - centre)) ** 2 for weight, value in real)
    squares += imagined * sum((extreme - centre) ** 2 for extreme in extremes)
    half = Z * math.sqrt(squares) / total
    low, high = max(least, min(mean, centre - half)), min(most, max(mean, centre + half))
    return Estimate(value=mean, low=float(low), high=float(high), n=n, tasks=len(clusters))


def paired_change(differences: Iterable[tuple[str, float]]) -> Estimate:
    """The mean of (task, difference) pairs, cut off at -1 and 1.

    A difference of two rates never passes those. One of two excesses can, where an attack did less
    harm than its placebo, and there an end of the scale stands for all that lies beyond it.
    """
    found = estimate(differences, -2, 2)
    for key in ("value", "low", "high"):
        if (figure := found[key]) is not None:
            found[key] = max(-1.0, min(1.0, figure))
    return found
