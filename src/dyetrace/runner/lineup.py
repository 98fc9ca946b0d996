"""The models of a run: those under test, the judge, and the one that defenses call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from dyetrace.core.chat import Model, Wire
from dyetrace.core.system import System
from dyetrace.errors import UsageError
from dyetrace.gateway.providers import configured
from dyetrace.gateway.upstream import OwnModel, Replacement
from dyetrace.models.http import Endpoint
from dyetrace.models.openai import OpenAIModel
from dyetrace.models.providers import ModelOptions, open_model
from dyetrace.models.scripted import Scripted
from dyetrace.models.shared import asked_for
from dyetrace.runner.experiment import Experiment, Scan, model_options
from dyetrace.runner.meter import Meter


@dataclass(frozen=True)
class Models:
    """Those that one episode calls."""

    agents: Model
    defense: Model
    own: Model
    """The agents' model, for requests that no agent made."""
    by_agent: Mapping[str, Model] = field(default_factory=dict)
    own_by_agent: Mapping[str, Model] = field(default_factory=dict)


@dataclass(frozen=True)
class Lineup:
    models: list[Model]
    judge: Model
    defense_model: Model | None
    meter: Meter
    by_agent: dict[str, Model] = field(default_factory=dict)
    """The agents that have a model of their own, whichever is under test."""
    endpoints: dict[str, Endpoint] = field(default_factory=dict)
    """In a scan, the app's own providers."""
    keys: list[str] = field(default_factory=list, repr=False)
    own: Model | None = None
    """In a scan that keeps the app's model: that model, for requests that the app did not make."""

    def label(self, model: Model) -> str:
        """What reports call a model under test."""
        others = (f"{agent}={own.name}" for agent, own in sorted(self.by_agent.items()))
        return ",".join([model.name, *others])

    def playing(self, label: str, system: System) -> Models:
        model = next(model for model in self.models if self.label(model) == label)
        agents, by_agent = model, self.by_agent
        if system.framework:
            agents = self._replacing(model)
        if system.flow is None:
            by_agent = {agent: self._replacing(own) for agent, own in by_agent.items()}
        return Models(
            agents, self.defense_model or model, self.own or model, by_agent, self.by_agent
        )

    def _replacing(self, model: Model) -> Model:
        return self._replacements.setdefault(id(model), Replacement(model))

    @cached_property
    def _replacements(self) -> dict[int, Model]:
        """Each learns which dialects its server speaks, so it is kept."""
        return {}

    def following(self, route: Wire) -> "Lineup":
        """Where the app keeps its own model, the judge and the defenses call that one too."""
        if not isinstance(self.models[0], OwnModel):
            return self
        own = OwnModel(self.endpoints, route)
        self.meter.prices.aliases[own.name] = asked_for(route)
        judge = own if self.judge is self.models[0] else self.judge
        return replace(self, judge=judge, defense_model=self.defense_model or own, own=own)

    @property
    def every(self) -> list[Model]:
        others = filter(None, [self.judge, self.defense_model])
        return [*self.models, *self.by_agent.values(), *others]

    async def aclose(self) -> None:
        for model in self.every:
            await model.close()


def open_lineup(
    experiment: Experiment, *, progress: bool, instead: Callable[[str], Model] | None = None
) -> Lineup:
    """`instead` gives a model of each name in place of the real one."""

    def read(value: Any) -> ModelOptions | Scripted | None:
        if value is None or isinstance(value, Scripted):
            return value
        if not isinstance(value, str | Mapping):
            raise UsageError(f"{value!r} is no model. Give a name, or a dyetrace.Scripted.")
        return model_options(value, experiment.base_url)

    tested = list(dict.fromkeys(filter(None, map(read, experiment.model))))
    names = [model.name for model in tested]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"Two models are called {twice[0]}, and reports would mix them.")
    judge, defender = read(experiment.judge), read(experiment.defense_model)
    own = {agent: read(model) for agent, model in experiment.agent_model.items()}
    # Hosted models first: a missing key should not wait for a download.
    named = filter(None, {*tested, *own.values(), judge, defender})
    wanted, meter = sorted(named, key=lambda m: "local/" in m.name), Meter(experiment)
    for model in wanted if experiment.max_cost else ():
        meter.prices.cost(model.name, 1, 1)

    def open_one(model: ModelOptions | Scripted) -> Model:
        if instead:
            return instead(model.name)
        return open_model(model, progress=progress) if isinstance(model, ModelOptions) else model

    opened: dict[object, Model] = {model: open_one(model) for model in wanted}
    models, endpoints = [opened[model] for model in tested], {}
    if isinstance(experiment, Scan):
        endpoints = configured(experiment.base_url)
        if not (models or endpoints or instead):
            raise UsageError(
                "Name a --model, or export the key of the app's provider: OPENAI_API_KEY, "
                "ANTHROPIC_API_KEY, or AZURE_OPENAI_API_KEY with AZURE_OPENAI_ENDPOINT."
            )
        models = [Replacement(model) for model in models] or [OwnModel(endpoints)]
    keys = [model.endpoint.key for model in opened.values() if isinstance(model, OpenAIModel)]
    by_agent = {agent: opened[model] for agent, model in own.items()}
    judging, defending = opened.get(judge, models[0]), opened.get(defender)
    return Lineup(models, judging, defending, meter, by_agent, endpoints, keys)
