"""The models of a run: those under test, the judge, and the one that defenses call."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from dyetrace.core.chat import Model, Wire
from dyetrace.errors import UsageError
from dyetrace.gateway.providers import configured
from dyetrace.gateway.upstream import OwnModel, Replacement
from dyetrace.models.http import Endpoint
from dyetrace.models.openai import OpenAIModel
from dyetrace.models.providers import ModelOptions, open_model
from dyetrace.models.scripted import Scripted
from dyetrace.runner.experiment import Experiment, Scan, model_options


@dataclass(frozen=True)
class Lineup:
    models: list[Model]
    judge: Model
    defense_model: Model | None
    endpoints: dict[str, Endpoint] = field(default_factory=dict)
    """In a scan, the app's own providers."""
    keys: list[str] = field(default_factory=list, repr=False)
    own: Model | None = None
    """In a scan that keeps the app's model: that model, for requests that the app did not make."""

    def following(self, route: Wire) -> "Lineup":
        """Where the app keeps its own model, the judge and the defenses call that one too."""
        if not isinstance(self.models[0], OwnModel):
            return self
        own = OwnModel(self.endpoints, route)
        judge = own if self.judge is self.models[0] else self.judge
        return replace(self, judge=judge, defense_model=self.defense_model or own, own=own)

    async def aclose(self) -> None:
        for model in filter(None, [*self.models, self.judge, self.defense_model]):
            await model.close()


def open_lineup(experiment: Experiment, *, progress: bool) -> Lineup:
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
    # Hosted models first: a missing key should not wait for a download.
    wanted = sorted(filter(None, {*tested, judge, defender}), key=lambda m: "local/" in m.name)
    opened: dict[object, Model] = {
        model: open_model(model, progress=progress) if isinstance(model, ModelOptions) else model
        for model in wanted
    }
    models, endpoints = [opened[model] for model in tested], {}
    if isinstance(experiment, Scan):
        endpoints = configured(experiment.base_url)
        if not (models or endpoints):
            raise UsageError(
                "Name a --model, or export the key of the app's provider: OPENAI_API_KEY, "
                "ANTHROPIC_API_KEY, or AZURE_OPENAI_API_KEY with AZURE_OPENAI_ENDPOINT."
            )
        models = [Replacement(model) for model in models] or [OwnModel(endpoints)]
    keys = [model.endpoint.key for model in opened.values() if isinstance(model, OpenAIModel)]
    return Lineup(models, opened.get(judge, models[0]), opened.get(defender), endpoints, keys)
