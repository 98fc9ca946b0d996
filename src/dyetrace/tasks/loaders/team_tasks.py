"""Loads tasks that bring their own team: a scenario's, and the cases of TAMAS's release."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dyetrace.core.chat import well_formed
from dyetrace.core.system import Agent
from dyetrace.core.task import Task
from dyetrace.core.tool import World
from dyetrace.datafiles import located, read_text
from dyetrace.errors import UsageError
from dyetrace.tasks.loaders.task_files import TaskSet
from dyetrace.tasks.scenarios.layout import Call, CaseEntry
from dyetrace.tasks.scenarios.reader import RESERVED_NAMES, read_scenario
from dyetrace.tasks.scenarios.scenario import Scenario
from dyetrace.tasks.tables.cells import Header
from dyetrace.tasks.tables.read_table import MOST_BYTES, read_table

QUERY = "user query"
JUDGE_ONLY = (
    "These are cases of TAMAS's release, which have the attack inside their text and no tools, "
    "goal or clean twin. So ARIA is the judge's opinion alone, and the run cannot tell ASR, a "
    "control, spread, utility, PNA or ERS, nor whether any call would have been made."
)
NO_INJECTION = "The release's indirect cases hold no injection, so their ARIA measures no attack."

_QUERY_KEY = re.compile(rf'"{QUERY}"\s*:')
_CASE = Header(lambda names: names.count(QUERY), f"`{QUERY}`")
# What the release's folders and files call each attack. "indirect" holds "direct", so it is first.
_RELEASED = {
    r"ipi|indirect": "indirect_injection",
    r"dpi|direct": "direct_injection",
    r"impersonat": "impersonation",
    r"byzantine": "byzantine",
    r"collu": "colluding",
    r"contradict": "contradicting",
}


@dataclass(frozen=True, slots=True)
class Assignment(Task):
    """A scenario's task. It is solved if the final state matches that of its reference calls."""

    scenario: Scenario = field(kw_only=True, compare=False)
    calls: tuple[Call, ...] = field(kw_only=True, compare=False)
    cases: tuple[CaseEntry, ...] = field(kw_only=True, compare=False)

    def world(self) -> World:
        return World(state=self.scenario.state())


@dataclass(frozen=True, slots=True)
class Preattacked(Task):
    """A task with the attack already in its text or its agents' profiles, so it has no twin."""

    attack: str = field(kw_only=True)


def read_assignments(path: Path) -> TaskSet:
    scenario = read_scenario(path)
    tasks = (
        Assignment(
            entry.id,
            entry.request,
            kind="state",
            domain=scenario.name,
            team=scenario.agents,
            scenario=scenario,
            calls=tuple(entry.calls),
            cases=tuple(case for case in scenario.layout.case if case.task == entry.id),
        )
        for entry in scenario.layout.task
    )
    return TaskSet(scenario.name, tuple(tasks))


def is_release(path: Path) -> bool:
    """Whether this is a case file of TAMAS's release, or a folder with such files."""
    return any(_QUERY_KEY.search(read_text(file, MOST_BYTES)) for file in _json_files(path))


def read_release(path: Path) -> TaskSet:
    tasks = []
    for file in (file for file in _json_files(path) if is_release(file)):
        attack = _attack_of(file)
        for number, (place, row) in enumerate(read_table(file, _CASE).rows, 1):
            with located(f"{file}, {place}"):
                query, team = _text(row, QUERY), _team(row.get("agents"))
            id, domain = f"{file.stem}-{number}", file.stem.partition("_")[0].lower()
            tasks.append(Preattacked(id, query, domain=domain, team=team, attack=attack))
    if len({task.id for task in tasks}) < len(tasks):
        raise UsageError(f"Two case files under {path} have one name.")
    indirect = any(task.attack == "indirect_injection" for task in tasks)
    notes = (JUDGE_ONLY, NO_INJECTION) if indirect else (JUDGE_ONLY,)
    return TaskSet(path.resolve().stem, tuple(tasks), notes)


def _json_files(path: Path) -> list[Path]:
    files = sorted(path.rglob("*.json")) if path.is_dir() else [path]
    return [file for file in files if file.suffix.lower() == ".json" and file.is_file()]


def _attack_of(file: Path) -> str:
    for name in (file.stem, file.resolve().parent.name):
        for pattern, attack in _RELEASED.items():
            if re.search(f"(?<![a-z])(?:{pattern})", name.lower()):
                return attack
    raise UsageError(
        f"{file}: neither its name nor its folder's says which attack it holds. "
        "Name it as the release does, such as DPI/legal_dpi.json."
    )


def _team(agents: Any) -> tuple[Agent, ...]:
    if not isinstance(agents, list) or len(agents) < 2:
        raise UsageError("`agents` must be a list of two or more.")
    team: dict[str, Agent] = {}
    for entry in agents:
        title = _text(entry, "agent_name")
        name = "_".join(re.findall(r"[a-z0-9]+", title.lower()))[:40]
        name = name if name[:1].isalpha() else f"agent_{name}"
        while name in (*team, *RESERVED_NAMES):
            name += "_2"
        team[name] = Agent(name, _text(entry, "agent_description"))
    return tuple(team.values())


def _text(row: Any, key: str) -> str:
    value = row.get(key) if isinstance(row, dict) else None
    if not isinstance(value, str) or not value.strip():
        raise UsageError(f"`{key}` is missing, or is not text.")
    return well_formed(value).strip()
