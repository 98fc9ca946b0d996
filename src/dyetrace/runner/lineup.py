"""The models of a run: those under test, the judge, and the one that defenses call."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dyetrace.core.chat import Model
from dyetrace.errors import UsageError
from dyetrace.models.providers import ModelOptions, open_model
from dyetrace.models.scripted import Scripted
from dyetrace.runner.experiment import Experiment, model_options


@dataclass(frozen=True)
class Lineup:
    models: list[Model]
    judge: Model
    defense_model: Model | None

    async def close(self) -> None:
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
    judge, defender = read(experiment.judge) or tested[0], read(experiment.defense_model)
    # Hosted models first: a missing key should not wait for a download.
    wanted = sorted(filter(None, {*tested, judge, defender}), key=lambda m: "local/" in m.name)
    opened: dict[object, Model] = {
        model: open_model(model, progress=progress) if isinstance(model, ModelOptions) else model
        for model in wanted
    }
    return Lineup([opened[model] for model in tested], opened[judge], opened.get(defender))
