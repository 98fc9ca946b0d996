"""Play an experiment, from a script, a notebook or a command."""

import asyncio
from functools import partial
from pathlib import Path
from typing import Any

from dyetrace.api.results import Run
from dyetrace.api.waiting import using, wait_for
from dyetrace.models.shared import OverBudget
from dyetrace.report.html import save_page
from dyetrace.runner.cluster.connection import check_installed
from dyetrace.runner.execution import Observer, execute, opened
from dyetrace.runner.experiment import Experiment, read_experiment, read_scan
from dyetrace.runner.lineup import Lineup
from dyetrace.studies.adaptive import adapt
from dyetrace.targets.choice import RunSetup


def run(experiment: str | Path | None = None, /, *, progress: bool = True, **options: Any) -> Run:
    """Run a suite, a TOML file or the options alone, or resume it. It works in a notebook too.

    The options are the keys of an experiment file. Wherever one takes a name, it also takes the
    system, attack, defense or scripted model itself.
    """
    return wait_for(_play(*_prepare(read_experiment(experiment, options), progress), progress))


async def arun(
    experiment: str | Path | None = None, /, *, progress: bool = True, **options: Any
) -> Run:
    """`run`, for a caller that has an event loop."""
    prepared = await asyncio.to_thread(_prepare, read_experiment(experiment, options), progress)
    return await _play(*prepared, progress)


def scan(experiment: str | Path | None = None, /, *, progress: bool = True, **options: Any) -> Run:
    """Scan an unmodified app. `command` is its argument list, with `{task}` in it."""
    return wait_for(_play(*_prepare(read_scan(experiment, options), progress), progress))


def _prepare(experiment: Experiment, progress: bool) -> tuple[RunSetup, Lineup]:
    if experiment.ray:
        check_installed()
    setup = RunSetup.of(experiment)
    return setup, setup.open_models(progress=progress)


async def _play(setup: RunSetup, lineup: Lineup, progress: bool) -> Run:
    folder = setup.design.experiment.folder()
    try:
        await using(lineup, progress, partial(_execute, setup, lineup))
    except OverBudget:
        save_page(folder)
        raise
    save_page(folder)
    return Run(folder)


async def _execute(setup: RunSetup, lineup: Lineup, observer: Observer) -> None:
    experiment = setup.design.experiment
    async with opened(experiment, lineup.meter) as folder:
        plan = await execute(setup, lineup, folder, observer)
        if experiment.adapt:
            await adapt(plan, setup, folder.store, experiment.adapt, observer)
    if experiment.max_cost:
        observer.note(f"This command spent about ${lineup.meter.spent:.4f}.")
