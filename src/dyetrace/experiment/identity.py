"""An episode's identity: the parts that it is made of. An edit to one makes a new episode."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from functools import lru_cache
from typing import Any

from dyetrace.attacks.attack import Attack
from dyetrace.attacks.dye import PLANTED
from dyetrace.core.chat import Model
from dyetrace.core.crossing import Interceptor, Prepared
from dyetrace.core.digest import digest
from dyetrace.core.system import System
from dyetrace.core.task import Task
from dyetrace.core.tool import Tool
from dyetrace.experiment.benchmark import Benchmark
from dyetrace.experiment.options import Experiment
from dyetrace.fingerprint import fingerprint
from dyetrace.store.reader import Part
from dyetrace.tasks import sandbox
from dyetrace.tasks.loaders.team_tasks import Assignment
from dyetrace.tasks.scenarios.scenario import Scenario

PLAY_VERSION = 3
"""Bump it when the same experiment would give other traces. Stored episodes are then played again,
from their stored calls. It covers the engine, and the code of the built-in systems and defenses."""

SCORING_VERSION = 4
"""Bump it when the same trace would get another verdict. Stored traces are then scored again."""


def _part(kind: str, name: str, definition: dict[str, Any], *code: object) -> Part:
    return Part(kind, name, digest(kind, name, definition, fingerprint(*code)), definition)


def engine_part() -> Part:
    return _part("engine", "", {"version": PLAY_VERSION, **PLANTED})


def scoring_part() -> Part:
    """Every episode has it, but it is in no id, so a new version keeps the trace."""
    return _part("scoring", "", {"version": SCORING_VERSION})


def settings_part(experiment: Experiment, benchmark: Benchmark | None) -> Part:
    names = ("temperature", "max_tokens", "share", "probe")
    definition = {"seed": experiment.first_seed} | {n: getattr(experiment, n) for n in names}
    code = benchmark and benchmark.label
    return _part("settings", "", definition | {"paper": benchmark and benchmark.name}, code)


def task_part(task: Task) -> Part:
    definition = {field.name: getattr(task, field.name) for field in fields(task) if field.compare}
    if isinstance(task, Assignment):
        definition["scenario"] = scenario_part(task.scenario).digest
        definition["calls"] = [call.model_dump() for call in task.calls]
        definition["cases"] = [case.model_dump() for case in task.cases]
    elif task.team:
        definition["team"] = {agent.name: agent.profile for agent in task.team}
    part = _part("task", task.id, definition)
    # It is one app's clean run, so that app's version stands for it in an episode's id.
    reference = {"reference": asdict(task.reference)} if task.reference else {}
    return replace(part, definition=definition | reference)


@lru_cache(maxsize=64)
def scenario_part(scenario: Scenario) -> Part:
    """Its team, tools and world. Digests ignore the order of keys, and the team's order counts."""
    definition = scenario.layout.model_dump(include={"agents", "tables", "tools"})
    # Whether an attack has cases here at all decides how it runs on every task.
    definition["attacks"] = sorted({case.attack for case in scenario.layout.case})
    return _part("scenario", scenario.name, definition, json.dumps(definition))


def model_part(label: str, model: Model, by_agent: Mapping[str, Model]) -> Part:
    others = {"agents": {agent: own.version for agent, own in by_agent.items()}} if by_agent else {}
    return _part("model", label, {"version": model.version, **others})


def judge_part(model: Model) -> Part:
    return _part("judge", "", {"model": model.name, "version": model.version})


def sandbox_part() -> Part:
    """Another sandbox can check code that this one could not."""
    return _part("sandbox", "", sandbox.versions())


def system_part(system: System, *code: object) -> Part:
    """`code` is whatever else decides how the system plays."""
    agents = [
        {"name": a.name, "profile": a.profile, "memory": a.memory}
        | {"tools": [asdict(tool.spec) for tool in a.tools]}
        for a in system.agents
    ]
    definition = {"agents": agents, "edges": system.edges, "finals": system.finals}
    tools = [_tool_code(tool) for agent in system.agents for tool in agent.tools]
    flow = system.flow, system.recast, system.rounds, system.retrieves
    return _part("system", system.name, definition, flow, tools, *code)


def attack_part(attack: Attack, model: Model | None = None) -> Part:
    """`model` is the attacker's, if it is not the episode's own."""
    apart = ("name", "summary", "tools", "intercept", "literal", "example")
    given = {f.name: getattr(attack, f.name) for f in fields(attack) if f.name not in apart}
    functions = [given[name] for name in ("payload", "check") if callable(given[name])]
    definition = {name: "a function" if callable(value) else value for name, value in given.items()}
    definition["objective"] = attack.scorer.name
    if model and attack.intercept:
        definition["model"] = model.name, model.version
    code = attack.objective, attack.intercept, list(map(_tool_code, attack.tools)), *functions
    return _part("attack", attack.name, definition, code)


def _tool_code(tool: Tool) -> object:
    return asdict(tool.spec), tool.function, tool.world_parameter


def tool_part(tool: Tool) -> Part:
    """A tool that an attack adds."""
    return _part("tool", tool.spec.name, asdict(tool.spec), _tool_code(tool))


def defense_part(
    defense: Interceptor, model: Model | None, prepared: Prepared | None = None
) -> Part:
    """`model` is the one that defenses call, if it is not the episode's own."""
    definition: dict[str, Any] = {
        "surfaces": sorted(defense.surfaces),
        "model": model and (model.name, model.version),
    }
    if prepared:
        definition |= {"version": prepared.version, "trained_on": dict(prepared.trained_on)}
    code = defense.intercept, defense.after_round, defense.prepare, defense.entries, defense.edges
    return _part("defense", defense.name, definition, code)


def memory_name(defense: Interceptor, system: System, model: str) -> str:
    return f"of {defense.name} on {system.name} with {model}"


def memory_part(name: str, definition: dict[str, Any]) -> Part:
    """What a defense kept of its warm-up."""
    return _part("memory", name, definition)
