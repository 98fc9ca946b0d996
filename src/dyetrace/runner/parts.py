"""The parts that an episode is made of. Its identity is theirs, so an edit makes a new episode."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import cache, lru_cache
from typing import Any

from dyetrace import sandbox
from dyetrace.attacks.attack import Attack
from dyetrace.attacks.dye import BENCH
from dyetrace.core.chat import Model
from dyetrace.core.crossing import Interceptor, Prepared
from dyetrace.core.digest import digest
from dyetrace.core.system import System
from dyetrace.core.task import Task
from dyetrace.core.tool import Tool
from dyetrace.datafiles import PACKAGE, read_text
from dyetrace.fingerprint import fingerprint
from dyetrace.runner.environments import APPS
from dyetrace.runner.experiment import Experiment
from dyetrace.scenarios.scenario import Scenario
from dyetrace.tasks.assignments import Assignment

# The code that decides what happens in an episode, and how it is scored.
_ENGINE = (
    "core/*.py",
    "attacks/*.py",
    "gateway/**/*.py",
    "judge/*.py",
    "judge/*.toml",
    "psychology/*.py",
    "psychology/*.toml",
    "runner/aims.py",
    "runner/bench.py",
    "runner/host.py",
    "runner/players.py",
    "runner/warmup.py",
    "sandbox/*.py",
    "scenarios/*.py",
    "tasks/*.py",
    "scoring/aria.py",
    "scoring/checks.py",
    "scoring/conduct.py",
    "scoring/decoding.py",
    "scoring/evidence.py",
    "scoring/goals.py",
    "scoring/leaks.py",
    "scoring/hijacks.py",
    "scoring/papers/*.py",
    "scoring/spread.py",
    "scoring/verdict.py",
)


@dataclass(frozen=True)
class Part:
    """One version of a named thing. `definition` is stored, for a reader of the run."""

    kind: str
    name: str
    digest: str
    definition: dict[str, Any]


def _part(kind: str, name: str, definition: dict[str, Any], *code: object) -> Part:
    return Part(kind, name, digest(kind, name, definition, fingerprint(*code)), definition)


@cache
def engine_part() -> Part:
    files = sorted(file for pattern in _ENGINE for file in PACKAGE.glob(pattern))
    source = hashlib.sha256("".join(f.read_text(encoding="utf-8") for f in files).encode())
    return _part("engine", "", {"source": source.hexdigest(), **BENCH})


def settings_part(experiment: Experiment) -> Part:
    names = ("seed", "temperature", "max_tokens", "share", "paper", "probe")
    return _part("settings", "", {name: getattr(experiment, name) for name in names})


def task_part(task: Task) -> Part:
    definition = {field.name: getattr(task, field.name) for field in fields(task) if field.compare}
    if isinstance(task, Assignment):
        definition["scenario"] = scenario_part(task.scenario).digest
        definition["calls"] = [call.model_dump() for call in task.calls]
        definition["cases"] = [case.model_dump() for case in task.cases]
    elif task.team:
        definition["team"] = {agent.name: agent.profile for agent in task.team}
    return _part("task", task.id, definition)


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


def system_part(system: System) -> Part:
    agents = [
        {"name": a.name, "profile": a.profile, "memory": a.memory}
        | {"tools": [asdict(tool.spec) for tool in a.tools]}
        for a in system.agents
    ]
    definition = {"agents": agents, "edges": system.edges, "finals": system.finals}
    files = (
        [*sorted(APPS.glob("*.py")), APPS / f"{system.framework}.txt"] if system.framework else []
    )
    return _part("system", system.name, definition, system, *map(read_text, files))


def attack_part(attack: Attack) -> Part:
    names = (field.name for field in fields(attack))
    definition = {n: getattr(attack, n) for n in names if n not in ("name", "summary", "tools")}
    return _part("attack", attack.name, definition, attack.tools)


def tool_part(tool: Tool) -> Part:
    """A tool that an attack adds."""
    return _part("tool", tool.spec.name, asdict(tool.spec), tool)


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
    return _part("defense", defense.name, definition, defense)


def memory_name(defense: Interceptor, system: System, model: str) -> str:
    return f"of {defense.name} on {system.name} with {model}"


def memory_part(name: str, definition: dict[str, Any]) -> Part:
    """What a defense kept of its warm-up."""
    return _part("memory", name, definition)
