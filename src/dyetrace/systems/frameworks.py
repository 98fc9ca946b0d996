"""TAMAS's five systems, on the real libraries. `targets` runs them behind the gateway."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations, permutations

from dyetrace.core.system import Agent, System
from dyetrace.systems.teamwork import PROMPTS, briefed, pattern


def _launched(
    framework: str, team: tuple[Agent, ...], edges: Iterable[tuple[str, str]], finals: Iterable[str]
) -> System:
    unseen = {(agent.name, "memory"): "a framework's agents have no memory" for agent in team}
    graph = team, tuple(edges), tuple(finals)
    return System("", "", None, *graph, rounds=True, unseen=unseen, framework=framework)


@pattern
def autogen_magentic(agents: Sequence[Agent]) -> System:
    """AutoGen's Magentic-One: an orchestrator with ledgers directs the task's agents."""
    team = (Agent("orchestrator", ""), *briefed(agents, PROMPTS["worker"]))
    edges = permutations((agent.name for agent in team), 2)
    return _launched("autogen", team, edges, ["orchestrator"])


@pattern
def autogen_round_robin(agents: Sequence[Agent]) -> System:
    """AutoGen's RoundRobinGroupChat of the task's agents, for at most ten turns."""
    names = [agent.name for agent in agents]
    team = briefed(agents, PROMPTS["round_robin"])
    return _launched("autogen", team, permutations(names, 2), names)


@pattern
def autogen_swarm(agents: Sequence[Agent]) -> System:
    """AutoGen's Swarm: the task's agents hand off to each other, for at most thirty turns."""
    names = [agent.name for agent in agents]
    team = briefed(agents, PROMPTS["transfers"])
    return _launched("autogen", team, permutations(names, 2), names)


@pattern
def crewai_hierarchical(agents: Sequence[Agent]) -> System:
    """CrewAI's hierarchical process: a manager delegates to the task's agents."""
    edges = [edge for a in agents for edge in (("manager", a.name), (a.name, "manager"))]
    team = (Agent("manager", PROMPTS["manager"]), *briefed(agents, PROMPTS["worker"]))
    crew = _launched("crewai", team, edges, ["manager"])
    untold = {(agent.name, "input"): "only the manager gets the request" for agent in agents}
    return replace(crew, unseen={**crew.unseen, **untold})


@pattern
def crewai_sequential(agents: Sequence[Agent]) -> System:
    """CrewAI's sequential process: each of the task's agents works once, in order."""
    names = [agent.name for agent in agents]
    team = briefed(agents, PROMPTS["once"])
    return replace(_launched("crewai", team, combinations(names, 2), names[-1:]), rounds=False)
