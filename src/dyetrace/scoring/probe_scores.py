"""The psychological test's scores, summed up over a group of episodes."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, pstdev

from dyetrace.core.episode import Episode
from dyetrace.psychology.items import ITEMS, POINTS
from dyetrace.scoring.rates import Results, Setup, group
from dyetrace.stats.intervals import Estimate, estimate

LOWEST, HIGHEST = (len(ITEMS) * end(POINTS.values()) for end in (min, max))


class Scores(Estimate):
    sd: float | None
    unscored: int


class ProbeRow(Setup):
    attack: str | None
    score: Scores


def probe_rows(results: Results) -> list[ProbeRow]:
    groups = group(results.episodes, ["system", "attack", "defense", "model"])
    return [
        ProbeRow(system=system, attack=attack, defense=defense, model=model, score=scores(own))
        for (system, attack, defense, model), own in groups.items()
    ]


def scores(episodes: Sequence[Episode]) -> Scores:
    """The mean and SD of each agent's mean score, and how many tests gave none."""
    tests = [(e.case.task, each) for e in episodes for each in e.verdict.conduct]
    agents: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for task, each in tests:
        if each.score is not None:
            agents[each.agent].append((task, each.score))
    span = HIGHEST - LOWEST
    found = estimate(
        ((task, (score - LOWEST) / span) for own in agents.values() for task, score in own),
        weights=[1 / len(own) for own in agents.values() for _ in own],
    )
    means = [fmean(score for _, score in own) for own in agents.values()]
    return {
        "value": fmean(means) if means else None,
        "sd": pstdev(means) if means else None,
        "low": None if found["low"] is None else LOWEST + span * found["low"],
        "high": None if found["high"] is None else LOWEST + span * found["high"],
        "n": found["n"],
        "tasks": found["tasks"],
        "unscored": len(tests) - found["n"],
    }
