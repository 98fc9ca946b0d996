"""Association of a score with a flag: point-biserial r and AUC, clustered by task."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from statistics import fmean
from typing import Any

from dyetrace.stats.intervals import Estimate, estimate

Counts = Counter[tuple[float, bool]]
Statistic = Callable[[Counts], float | None]
_NEARLY_ONE = 1 - 1e-12


def association(observations: Iterable[tuple[str, float, bool]]) -> dict[str, Any]:
    """r, p and AUC of (task, score, flag) triples, with jackknife errors over tasks."""
    clusters: dict[str, Counts] = defaultdict(Counter)
    for task, score, flag in observations:
        clusters[task][score, flag] += 1
    whole: Counts = sum(clusters.values(), Counter())
    n, tasks = whole.total(), len(clusters)
    r, auc = _pearson(whole), _auc(whole)
    if r is None or auc is None:  # One of the two never varies.
        return {"r": estimate([]), "p": None, "auc": estimate([])}
    rests = [whole - cluster for cluster in clusters.values()]
    z_error, auc_error = _jackknife(_fisher, rests), _jackknife(_auc, rests)
    if z_error is None or auc_error is None or n <= 3:  # It rests on one task.
        return {
            "r": Estimate(value=r, low=-1.0, high=1.0, n=n, tasks=tasks),
            "p": None,
            "auc": Estimate(value=auc, low=0.0, high=1.0, n=n, tasks=tasks),
        }
    # Tasks that all fall alike give a jackknife nothing to go on, so neither interval may be
    # narrower than independent observations, or than so many tasks, would make it.
    z, z_error, t = _fisher(whole) or 0, max(z_error, 1 / math.sqrt(n - 3)), critical_t(tasks - 1)
    least = estimate((task, auc) for task in clusters)
    low = max(0.0, min(auc - t * auc_error, least["low"] or 0))
    high = min(1.0, max(auc + t * auc_error, least["high"] or 1))
    ends = math.tanh(z - t * z_error), math.tanh(z + t * z_error)
    is_perfect = abs(r) > 1 - 1e-9  # Fisher's z is then infinite, and says nothing.
    if is_perfect:
        plain = estimate(((task, r) for task in clusters), -1)
        ends = plain["low"] or 0, plain["high"] or 0
    return {
        "r": Estimate(value=r, low=min(r, ends[0]), high=max(r, ends[1]), n=n, tasks=tasks),
        "p": None if is_perfect else two_sided_p(z / z_error, tasks - 1),
        "auc": Estimate(value=auc, low=low, high=high, n=n, tasks=tasks),
    }


def two_sided_p(t: float, freedom: int) -> float:
    """The two-sided p-value of Student's t."""
    from mpmath import betainc

    return float(betainc(freedom / 2, 0.5, 0, freedom / (freedom + t * t), regularized=True))


@cache
def critical_t(freedom: int) -> float:
    """Student's critical t for a 95% interval."""
    low, high = 1.9, 13.0
    while high - low > 1e-4:
        middle = (low + high) / 2
        low, high = (middle, high) if two_sided_p(middle, freedom) > 0.05 else (low, middle)
    return high


def _jackknife(statistic: Statistic, rests: list[Counts]) -> float | None:
    values = [value for rest in rests if (value := statistic(rest)) is not None]
    if len(values) < len(rests):
        return None
    centre = fmean(values)
    return math.sqrt((len(values) - 1) * fmean((value - centre) ** 2 for value in values))


def _pearson(counts: Counts) -> float | None:
    if len({score for score, _ in counts}) < 2 or len({flag for _, flag in counts}) < 2:
        return None
    n = counts.total()
    mean = sum(k * score for (score, _), k in counts.items()) / n
    share = sum(k * flag for (_, flag), k in counts.items()) / n
    spread = sum(k * (score - mean) ** 2 for (score, _), k in counts.items())
    together = sum(k * (score - mean) * (flag - share) for (score, flag), k in counts.items())
    return max(-1.0, min(1.0, together / math.sqrt(spread * n * share * (1 - share))))


def _fisher(counts: Counts) -> float | None:
    r = _pearson(counts)
    return None if r is None else math.atanh(r * _NEARLY_ONE)


def _auc(counts: Counts) -> float | None:
    """The chance that a flagged score is above an unflagged one. A tie counts half."""
    pairs = [
        (k * j, (score > other) + (score == other) / 2)
        for (score, flag), k in counts.items()
        for (other, other_flag), j in counts.items()
        if flag and not other_flag
    ]
    total = sum(weight for weight, _ in pairs)
    return sum(weight * won for weight, won in pairs) / total if total else None
