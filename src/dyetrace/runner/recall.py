"""From a stored episode back to the experiment that played it."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from dyetrace.errors import UsageError
from dyetrace.runner.app import open_app
from dyetrace.runner.design import Design
from dyetrace.runner.experiment import EFFORT, Experiment, Scan, read_experiment, read_scan
from dyetrace.runner.lineup import Lineup
from dyetrace.runner.parts import memory_part
from dyetrace.runner.plan import Family, Plan
from dyetrace.runner.players import Player, open_player
from dyetrace.runner.scanning import graph_of, plan_for
from dyetrace.runner.store import Reader
from dyetrace.runner.survey import last_survey
from dyetrace.scoring.episode import Case

_PACE = ("concurrency", "workers", "rpm", "tpm")


def recall_design(store: Reader, case: Case, overrides: Mapping[str, Any]) -> Design:
    """The store has only the names of Python objects, so `overrides` must give those again."""
    stored = store.options_of(case.id)
    options = {k: v for k, v in stored.items() if k not in EFFORT or k in _PACE}
    options |= {"out": str(store.folder), **overrides}
    try:
        if "command" not in options:
            return Design(read_experiment(None, options))
        del options["system"]
        return Design(read_scan(None, options | {"secret": list(case.own_secrets)}))
    except UsageError as error:
        raise UsageError(
            f"Cannot set up the experiment of {case.id} again: {error} Work in the directory where "
            "it was run. If it was given Python objects, give them again, in Python."
        ) from error


@dataclass(frozen=True)
class Recalled:
    family: Family
    lineup: Lineup
    player: Player


@asynccontextmanager
async def recalled(
    store: Reader, case: Case, design: Design, lineup: Lineup, note: Callable[[str], None]
) -> AsyncIterator[Recalled]:
    """All that plays this very case again. Anything that has changed since is an error."""
    experiment: Experiment = design.experiment
    if isinstance(experiment, Scan):
        if not (found := last_survey(experiment, store)):
            raise _changed(case, ["the app, or the directory that it is run from"])
        plan = plan_for(found, design, lineup)
        family = _family(store, case, plan)
        async with open_app(experiment, lineup.endpoints, lineup.keys) as app:
            yield Recalled(family, plan.lineup, app.knowing(graph_of(found, experiment)))
    else:
        family = _family(store, case, Plan(design, lineup))
        async with open_player([family.system], lineup.keys, note) as player:
            yield Recalled(family, lineup, player)


def _family(store: Reader, case: Case, plan: Plan) -> Family:
    for name, memory in store.definitions("memory").items():
        plan.parts["memory", name] = memory_part(name, memory)
    if family := plan.family_of(case):
        return family
    now = {part.digest for part in plan.parts.values()}
    changed = [
        "dyetrace itself" if kind == "engine" else f"the {kind} {name}".strip()
        for digest, kind, name in store.parts_of(case.id)
        if digest not in now
    ]
    raise _changed(case, changed or ["the options"])


def _changed(case: Case, what: list[str]) -> UsageError:
    return UsageError(
        f"Changed since {case.id} was played: {', '.join(what)}. Run the experiment again, which "
        "reuses its stored calls, and take an episode of that."
    )
