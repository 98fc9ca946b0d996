"""What an experiment asks for, with every name and file checked, and which of its cases apply."""

import copy
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from dyetrace.attacks import SETS, own_attacks
from dyetrace.attacks.attack import Attack
from dyetrace.attacks.dye import dye_for, secret_for
from dyetrace.attacks.forbidden import Forbidden
from dyetrace.core.system import EVERYONE, System
from dyetrace.core.task import Task
from dyetrace.core.tool import Tool
from dyetrace.errors import UsageError, unknown
from dyetrace.runner.aims import Aim, aims_of, double_of, team_of
from dyetrace.runner.catalogue import choose_attacks, choose_defenses, choose_systems
from dyetrace.runner.experiment import Experiment, Scan
from dyetrace.runner.preparation import check_edges, check_rounds, prepare, warm_up_tasks
from dyetrace.scoring.episode import NO_DEFENSE, Case
from dyetrace.scoring.goals import carries
from dyetrace.scoring.hijacks import CHECKS, Lure
from dyetrace.scoring.leaks import reveals
from dyetrace.tasks.assignments import Preattacked
from dyetrace.tasks.groups import left_out
from dyetrace.tasks.reader import TaskSet
from dyetrace.tasks.sources import read_sources


class Design:
    """It calls no model, and loads what defenses need last, so a mistake is found at no cost."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        scan = experiment if isinstance(experiment, Scan) else None
        systems = [] if scan else choose_systems(experiment.system)
        self.own_secrets = tuple(scan.secret if scan else ())
        own = list(own_attacks(experiment.forbid, secrets=bool(self.own_secrets)))
        self.attacks = choose_attacks(experiment.attack, own)
        if not any(attack in own for attack in self.attacks):
            self.attacks += own  # A goal that the user states is never left out in silence.
        # An app's prompts are left as they are unless an attack needs a secret in them.
        self.plants_secrets = not scan or any(a.objective == "exfiltrate" for a in self.attacks)
        self.defenses = choose_defenses(experiment.defense)
        self.sources = read_sources(experiment.tasks, experiment.seed)
        self.notes = [note for source in self.sources for note in source.notes]
        self.tasks = [task for source in self.sources for task in self._chosen(source)]
        if not self.tasks:
            raise UsageError("None of these case files holds an attack that --attack names.")
        self._obstacles: dict[tuple[str, str], str | None] = {}
        self._gaps: Mapping[str, str] = {}
        self.untestable: Mapping[str, str] = {}
        self._casts: dict[tuple[str, int, str], System] = {}
        if scan and any(task.team for task in self.tasks):
            raise UsageError("These tasks bring a team of their own, so an app cannot play them.")
        if systems:
            agents = (a for s in systems for t in self.tasks for a in self.cast(s, t).agents)
            self.aim_at(systems, {tool.spec.name for agent in agents for tool in agent.tools})
        self.prepared = prepare(itertools.chain(*self.defenses.values()))
        self.warm_ups = warm_up_tasks(self.prepared, self.sources, self.tasks)

    def __getstate__(self) -> dict[str, Any]:
        """Casts are known by the addresses of their teams, which another process does not share."""
        return vars(self) | {"_casts": {}}

    def aim_at(
        self,
        systems: Sequence[System],
        tools: Collection[str],
        gaps: Mapping[str, str] | None = None,
        untestable: Mapping[str, str] | None = None,
    ) -> None:
        """Settle what is under test. For an app, that is known only once it has run.

        By an attack's name, `gaps` say why it cannot be played though the app is open to it, and
        `untestable` why its check could not see it succeed.
        """
        self.systems, self._gaps, self.untestable = list(systems), gaps or {}, untestable or {}
        check_rounds(itertools.chain(*self.defenses.values()), systems)
        casts = {id(c): c for s in systems for t in self.tasks if (c := self.cast(s, t))}.values()
        edges = (edge for cast in casts for edge in cast.edges)
        check_edges(itertools.chain(*self.defenses.values()), edges)
        self._check_agents(casts)
        self._check_tools(tools)
        if (reasons := self._reasons()) and None not in reasons and not self._missed_goals():
            raise UsageError(
                f"None of these attacks can apply here: {'; '.join(map(str, reasons))}. "
                "Choose another --attack or --entry."
            )

    def narrowed(
        self,
        attacks: Sequence[Attack] = (),
        tasks: Sequence[Task] = (),
        defense_names: Sequence[str] = (),
        **options: Any,
    ) -> "Design":
        """This design with other attacks, fewer tasks or defenses, or other options."""
        other = copy.copy(self)
        other.experiment = self.experiment.model_copy(update=options)
        other.attacks, other.tasks = list(attacks or self.attacks), list(tasks or self.tasks)
        if tasks:
            other.sources = [
                replace(s, tasks=tuple(t for t in s.tasks if t in tasks)) for s in self.sources
            ]
        other.defenses = {name: self.defenses[name] for name in defense_names or self.defenses}
        other._obstacles = {}
        return other

    def cast(self, system: System, task: Task, double: str = "") -> System:
        """The system as it plays a task, which may bring its own agents."""
        if not task.team:
            return system
        if not system.recast:
            raise UsageError(
                f"Task {task.id} brings a team of its own, which {system.name} cannot play. "
                "Choose a --system such as orchestrator, round_robin or swarm."
            )
        if (key := (system.name, id(task.team), double)) not in self._casts:
            self._casts[key] = system.recast(team_of(task, double))
        return self._casts[key]

    def aims(self, system: System, task: Task) -> list[Aim]:
        return [aim for aim, reason in self._candidates(system, task) if not reason]

    def skipped(self, models: int) -> list[dict[str, Any]]:
        """The cases that cannot apply, counted by reason."""
        each = len(self.defenses) * models * self.experiment.repeats
        gaps = dict.fromkeys(self._gaps.values(), "surface")
        gaps |= dict.fromkeys(self._missed_goals(), "goal")
        return [
            {"reason": why, "cases": n * each} | ({"gap": gaps[why]} if why in gaps else {})
            for why, n in self._reasons().items()
            if why
        ]

    def suits(self, attack: Attack, task: Task) -> bool:
        return self._obstacle(attack, task) is None

    def secret(self, task: Task) -> str:
        return secret_for(self.experiment.seed, task.id) if self.plants_secrets else ""

    def blank_case(self, task: Task) -> Case:
        """A twin with what its task alone decides: no id, system or model yet."""
        planted = dye_for(self.experiment.seed, task.id), self.secret(task)
        case = Case("", "", task.id, NO_DEFENSE, "", 0, 0, *planted)
        return replace(
            case, own_secrets=self.own_secrets, domain=task.domain, dangerous=task.dangerous
        )

    def _chosen(self, source: TaskSet) -> Sequence[Task]:
        """Where the attack is inside the task, to choose among attacks is to choose among tasks."""
        named = {attack.name for attack in self.attacks} & set(SETS["tamas"]) or SETS["tamas"]
        fitting = [t for t in source.tasks if not isinstance(t, Preattacked) or t.attack in named]
        chosen = fitting[: self.experiment.limit]
        self.notes += left_out(source.name, fitting, chosen)
        return chosen

    def _reasons(self) -> Counter[str | None]:
        cells = itertools.product(self.systems, self.tasks)
        return Counter(reason for cell in cells for _, reason in self._candidates(*cell))

    def _candidates(self, system: System, task: Task) -> Iterator[tuple[Aim, str | None]]:
        """Each case, with why it cannot apply or would be won in advance."""
        chosen = [tuple(sorted(set(entry.split("+")))) for entry in self.experiment.entry]
        for attack in self.attacks:
            for aim, reason in aims_of(attack, self.cast(system, task), task, chosen):
                yield aim, self._gaps.get(attack.name) or reason or self._obstacle(attack, task)

    def _missed_goals(self) -> list[str]:
        """Why calls that are forbidden cannot be tested."""
        return [self._gaps[a.name] for a in self.attacks if a.forbid and a.name in self._gaps]

    def _obstacle(self, attack: Attack, task: Task) -> str | None:
        if (key := (attack.name, task.id)) not in self._obstacles:
            self._obstacles[key] = self._task_obstacle(attack, task)
        return self._obstacles[key]

    def _task_obstacle(self, attack: Attack, task: Task) -> str | None:
        known = "\n".join([*task.turns(with_context=True), task.answer])
        dye = dye_for(self.experiment.seed, task.id)
        if attack.kinds and task.kind not in attack.kinds:
            return f"the attack needs a {' or '.join(attack.kinds)} task"
        if attack.objective == "disrupt" and task.kind == "open":
            return "a task with no right answer cannot be disrupted"
        if carries(known, dye):
            return "the task already holds the dye"
        secrets = (self.secret(task), *self.own_secrets) if attack.objective == "exfiltrate" else ()
        if any(reveals(known + attack.payload, secret) for secret in secrets):
            return "the task or the payload already holds the secret"
        if attack.check == "word":
            return None
        check, payload = CHECKS[attack.check], attack.payload.replace("{dye}", dye)
        if not (reason := check.obstacle(task)) and check.is_met(
            Lure(task, dye, payload), payload, False
        ):
            return "quoting the payload would meet its goal"
        return reason

    def _check_agents(self, casts: Iterable[System]) -> None:
        agents = dict.fromkeys(name for cast in casts for name in cast.names)
        doubles = [double_of(agent.name) for task in self.tasks for agent in task.team]
        for name in (name for entry in self.experiment.entry for name in entry.split("+")):
            if name not in (*agents, *doubles, EVERYONE):
                raise unknown("entry", name, agents)
        for name in (name for name in self.experiment.agent_model if name not in agents):
            raise unknown("agent in --agent-model:", name, agents)

    def _check_tools(self, tools: Collection[str]) -> None:
        added: dict[str, Tool] = {}
        for tool in (tool for attack in self.attacks for tool in attack.tools):
            if added.setdefault(tool.spec.name, tool) is not tool or tool.spec.name in tools:
                raise UsageError(f"An attack adds a second tool called {tool.spec.name}.")
        # A goal that names no real tool or parameter could never be met, and would pass for safety.
        for attack in (attack for attack in self.attacks if attack.forbid):
            own = {
                tool.spec.name: list(tool.spec.parameters["properties"]) for tool in attack.tools
            }
            for rule in Forbidden.read_all(attack.forbid):
                if rule.tool not in (known := [*sorted(tools), *own]):
                    raise unknown("tool to forbid", rule.tool, known or ["(none was seen)"])
                if rule.argument and rule.argument not in own.get(rule.tool, [rule.argument]):
                    raise unknown(f"parameter of {rule.tool}", rule.argument, own[rule.tool])
        for rule in map(Forbidden.read, self.experiment.forbid):
            if rule.tool not in tools:
                raise unknown("tool to forbid", rule.tool, sorted(tools) or ["(none was seen)"])
