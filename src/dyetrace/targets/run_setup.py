"""The one place that tells kinds of target apart: from an experiment to its targets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dyetrace.core.chat import Model
from dyetrace.core.system import System
from dyetrace.errors import UsageError
from dyetrace.experiment.catalogue import Catalogue, data_file, distinct
from dyetrace.experiment.design import Design
from dyetrace.experiment.model_roles import ModelRoles, open_model_roles
from dyetrace.experiment.options import Experiment, Scan
from dyetrace.experiment.plan import Plan
from dyetrace.models.shared_calls import SharedCalls
from dyetrace.store.reader import Reader
from dyetrace.systems import SYSTEMS
from dyetrace.systems.topology import read_system
from dyetrace.targets.app.target import AppTarget
from dyetrace.targets.framework import FrameworkTarget
from dyetrace.targets.system import SystemTarget
from dyetrace.targets.target import Resources, Target


def systems() -> Catalogue[System | Target]:
    """What `--system` can name: a declared system, or a target of the user's own."""
    return Catalogue("system", (System, Target), "@dyetrace.system", SYSTEMS)


def as_target(named: System | Target) -> Target:
    if isinstance(named, Target):
        return named
    if not (named.flow or named.framework):
        raise UsageError(f"{named.name} is only a graph. Name the Target that plays it.")
    return FrameworkTarget(named) if named.framework else SystemTarget(named)


def _chosen(experiment: Experiment) -> list[Target]:
    if isinstance(experiment, Scan):
        return [AppTarget(experiment)]
    catalogue, chosen = systems(), {}
    for item in distinct(experiment.system):
        file = data_file(item)
        named = catalogue.get(read_system(*file) if file else item)
        chosen[named.name] = as_target(named)
    return list(chosen.values())


@dataclass(frozen=True)
class RunSetup:
    """An experiment's design, with the targets that it is played on."""

    design: Design
    targets: list[Target]

    @classmethod
    def of(cls, experiment: Experiment) -> "RunSetup":
        """It calls no model, and loads what defenses need last, so a mistake costs nothing."""
        targets = _chosen(experiment)
        setup = cls(design := Design(experiment), targets)
        for target in targets:
            target.check(design)
        setup.recall(None)
        design.prepare_defenses()
        return setup

    def narrowed(self, **changes: Any) -> "RunSetup":
        """The same targets, under `Design.narrowed`."""
        return RunSetup(self.design.narrowed(**changes), self.targets)

    def target(self, system: str) -> Target:
        return next(target for target in self.targets if target.name == system)

    def open_models(
        self, *, progress: bool, instead: Callable[[str], Model] | None = None
    ) -> ModelRoles:
        """`instead` gives a model of each name in place of the real one."""
        experiment = self.design.experiment
        own = None if experiment.model else self.targets[0].own_model(offline=bool(instead))
        return open_model_roles(experiment, own, progress=progress, instead=instead)

    def recall(self, store: Reader | None) -> bool:
        """Give the design its targets, if all are known without running them. Says whether."""
        known = [target.known(self.design, store) for target in self.targets]
        if is_known := all(known):
            self.design.set_targets(list(filter(None, known)))
        return is_known

    async def discover(
        self, roles: ModelRoles, calls: SharedCalls, store: Reader, resources: Resources
    ) -> None:
        """Give the design its targets, running those that do not declare their graph."""
        design, model = self.design, roles.models[0]
        if not design.found:
            found = [
                each.known(design, None)
                or await each.discover(design, model, calls, store, resources)
                for each in self.targets
            ]
            design.set_targets(found)

    def plan(self, roles: ModelRoles) -> Plan:
        """Call it after `recall` or `discover`."""
        own = None if self.design.experiment.model else self.targets[0].own_model(offline=True)
        return Plan(self.design, roles.following(own) if own else roles)
