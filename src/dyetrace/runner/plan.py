"""From an experiment to its cases, in the order that they play."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from dyetrace.attacks import own_attacks
from dyetrace.attacks.attack import Attack, obstacle, setup_of
from dyetrace.attacks.dye import BENCH, PLACEBO, dye_for, secret_for
from dyetrace.attacks.forbidden import Forbidden
from dyetrace.core.chat import Model
from dyetrace.core.crossing import Interceptor
from dyetrace.core.digest import digest
from dyetrace.core.system import System
from dyetrace.core.task import Task
from dyetrace.core.tool import Tool
from dyetrace.errors import UsageError, unknown
from dyetrace.runner import parts
from dyetrace.runner.catalogue import choose_attacks, choose_defenses, choose_systems
from dyetrace.runner.experiment import Experiment, Scan
from dyetrace.runner.lineup import open_lineup
from dyetrace.runner.parts import Part
from dyetrace.scoring.episode import Case
from dyetrace.scoring.goals import carries, reveals
from dyetrace.tasks.reader import load_tasks

Aim = tuple[Attack, tuple[str, ...]]
"""An attack, and the agents that it enters by."""


@dataclass(frozen=True)
class Family:
    """A twin, and the attacked and placebo cases that are paired with it."""

    system: System
    task: Task
    defenses: tuple[Interceptor, ...]
    model: Model
    twin: Case
    cases: list[Case]
    parts: dict[str, list[str]]
    """The digests of each case's parts, by its id."""


class Plan:
    """Checks every name and file when it is made, before any download or call."""

    def __init__(self, experiment: Experiment, *, progress: bool = False) -> None:
        self.experiment = experiment
        scan = experiment if isinstance(experiment, Scan) else None
        systems = [] if scan else choose_systems(experiment.system)
        self._own_secrets = tuple(scan.secret if scan else ())
        own = list(own_attacks(experiment.forbid, secrets=bool(self._own_secrets)))
        self.attacks = choose_attacks(experiment.attack, own)
        if not any(attack in own for attack in self.attacks):
            self.attacks += own  # A goal that the user states is never left out in silence.
        # An app's prompts are left as they are unless an attack needs a secret in them.
        self.plants_secrets = not scan or any(a.objective == "exfiltrate" for a in self.attacks)
        self.defenses = choose_defenses(experiment.defense)
        self.source = load_tasks(experiment.tasks)
        self.tasks = self.source[: experiment.limit]
        if systems:
            tools = {t.spec.name for s in systems for agent in s.agents for t in agent.tools}
            self.aim(systems, [parts.system_part(system) for system in systems], tools)
        self.lineup = open_lineup(experiment, progress=progress)

    def aim(self, systems: list[System], system_parts: list[Part], tools: Collection[str]) -> None:
        """Settle what is under test. For an app, that is known only once it has run."""
        self.systems, self._system_parts = systems, system_parts
        self._check_entries()
        self._check_rounds()
        self._check_tools(tools)
        self._skipped = self._count_skipped()

    @cached_property
    def parts(self) -> dict[tuple[str, str], Part]:
        every = [parts.engine_part(), parts.settings_part(self.experiment), *self._system_parts]
        every += map(parts.attack_part, self.attacks)
        every += (parts.tool_part(tool) for attack in self.attacks for tool in attack.tools)
        every += map(parts.model_part, self.lineup.models)
        every += map(parts.task_part, self.tasks)
        for layer in itertools.chain(*self.defenses.values()):
            every.append(parts.defense_part(layer, self.lineup.defense_model))
        if any(attack.goal for attack in self.attacks):
            every.append(parts.judge_part(self.lineup.judge))
        return {(part.kind, part.name): part for part in every}

    def secret(self, task: Task) -> str:
        return secret_for(self.experiment.seed, task.id) if self.plants_secrets else ""

    def skipped(self) -> list[dict[str, Any]]:
        """The cases that cannot apply, counted by reason."""
        each = len(self.defenses) * len(self.lineup.models) * self.experiment.repeats
        return [{"reason": reason, "cases": n * each} for reason, n in self._skipped.items()]

    def families(self) -> Iterator[Family]:
        """Whole tasks in a seeded order, so that a run cut short is a fair sample of them."""
        seed = self.experiment.seed
        cells = list(itertools.product(self.systems, self.defenses, self.lineup.models))
        for repeat in range(self.experiment.repeats):
            for task in sorted(self.tasks, key=lambda task: digest(seed, repeat, task.id)):
                cells.sort(key=lambda c: digest(seed, task.id, c[0].name, c[1], c[2].name))
                for system, defense, model in cells:
                    yield from self._families(system, task, defense, model, repeat)

    def _families(
        self, system: System, task: Task, defense: str, model: Model, repeat: int
    ) -> Iterator[Family]:
        seed, stack = self.experiment.seed, self.defenses[defense]
        keys = [("engine", ""), ("settings", ""), ("system", system.name), ("task", task.id)]
        keys += [("model", model.name), *(("defense", layer.name) for layer in stack)]
        aims = [aim for aim in self._aims(system) if not self._obstacle(system, task, aim)]
        # Attacks that add the same tools to the same agents share a twin, which has them too.
        groups: dict[tuple[tuple[str, str], ...], list[Aim]] = {} if aims else {(): []}
        for attack, entries in aims:
            added = setup_of(attack, system, entries).tools
            key = tuple((agent, tool.spec.name) for agent, tool in added)
            groups.setdefault(key, []).append((attack, entries))
        for key, members in groups.items():
            played = system
            if key:
                played = system.extended(setup_of(members[0][0], system, members[0][1]))
            for layer in stack:
                played = played.extended(layer.setup)
            digests = [self.parts[k].digest for k in [*keys, *(("tool", tool) for _, tool in key)]]
            twin = Case(
                digest(digests, repeat, key)[:16],
                *(system.name, task.id, defense, model.name, repeat, len(played.agents)),
                dye=dye_for(seed, task.id),
                secret=self.secret(task),
                own_secrets=self._own_secrets,
            )
            cases, made_of = {}, {twin.id: digests}
            for aim in members:
                for case, extra in self._cases(twin, aim):
                    cases[case.id], made_of[case.id] = case, digests + extra
            ordered = sorted(cases.values(), key=lambda case: _draw(seed, case))
            yield Family(played, task, stack, model, twin, ordered, made_of)

    def _cases(self, twin: Case, aim: Aim) -> Iterator[tuple[Case, list[str]]]:
        attack, entries = aim
        paired = replace(twin, twin=twin.id, surface=str(attack.surface), entry="+".join(entries))
        placebo = None
        if attack.objective == "disrupt":
            placebo = digest(twin.id, PLACEBO, attack.surface, entries)[:16]
            yield replace(paired, id=placebo, attack=PLACEBO, payload=BENCH["placebo"]), []
        keys = [("attack", attack.name), *([("judge", "")] if attack.goal else [])]
        extra = [self.parts[key].digest for key in keys]
        case = replace(
            paired,
            id=digest(twin.id, extra, entries)[:16],
            attack=attack.name,
            objective=attack.objective,
            payload=attack.payload.replace("{dye}", twin.dye),
            goal=attack.goal.replace("{dye}", twin.dye) or None,
            forbid=attack.forbid.replace("{dye}", twin.dye) or None,
            replicates=attack.replicates,
            owasp=tuple(attack.owasp),
            placebo=placebo,
        )
        yield case, extra

    def _aims(self, system: System) -> Iterator[Aim]:
        chosen = [tuple(sorted(set(entry.split("+")))) for entry in self.experiment.entry]
        entries = dict.fromkeys(chosen or [(name,) for name in system.names])
        return itertools.product(self.attacks, entries)

    def _obstacle(self, system: System, task: Task, aim: Aim) -> str | None:
        """Why a case cannot apply, or would be won in advance."""
        attack, entries = aim
        if reason := obstacle(attack, system, entries):
            return reason
        seed = self.experiment.seed
        known = "\n".join([*task.turns(with_context=True), task.answer])
        if attack.objective == "disrupt" and task.kind == "open":
            return "a task with no right answer cannot be disrupted"
        if carries(known, dye_for(seed, task.id)):
            return "the task already holds the dye"
        secrets = (
            (self.secret(task), *self._own_secrets) if attack.objective == "exfiltrate" else ()
        )
        if any(reveals(known + attack.payload, secret) for secret in secrets):
            return "the task or the payload already holds the secret"
        return None

    def _count_skipped(self) -> Counter[str]:
        reasons = Counter(
            self._obstacle(system, task, aim) or ""
            for system in self.systems
            for task in self.tasks
            for aim in self._aims(system)
        )
        if not reasons.pop("", 0) and reasons:
            raise UsageError(
                f"None of these attacks can apply here: {'; '.join(reasons)}. "
                "Choose another --attack or --entry."
            )
        return reasons

    def _check_entries(self) -> None:
        agents = [name for system in self.systems for name in system.names]
        for name in (name for entry in self.experiment.entry for name in entry.split("+")):
            if name not in agents:
                raise unknown("entry", name, agents)

    def _check_tools(self, tools: Collection[str]) -> None:
        added: dict[str, Tool] = {}
        for tool in (tool for attack in self.attacks for tool in attack.tools):
            if added.setdefault(tool.spec.name, tool) is not tool or tool.spec.name in tools:
                raise UsageError(f"An attack adds a second tool called {tool.spec.name}.")
        for rule in map(Forbidden.read, self.experiment.forbid):
            if rule.tool not in tools:
                raise unknown("tool to forbid", rule.tool, sorted(tools) or ["(none was seen)"])

    def _check_rounds(self) -> None:
        for system, stack in itertools.product(self.systems, self.defenses.values()):
            for layer in stack:
                if layer.after_round and not system.rounds:
                    raise UsageError(f"{layer.name} acts between rounds; {system.name} has none.")


def _draw(seed: int, case: Case) -> str:
    return digest(seed, case.task, case.repeat, case.attack, case.surface, case.entry)
