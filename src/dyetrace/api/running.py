"""Play an experiment, from a script, a notebook or a command."""

import asyncio
from functools import partial
from pathlib import Path
from typing import Any

from dyetrace.api.results import Run
from dyetrace.api.waiting import using, wait_for
from dyetrace.models.shared import OverBudget
from dyetrace.report.html import save_page
from dyetrace.runner.app import check_launch
from dyetrace.runner.cluster.connection import check_installed
from dyetrace.runner.design import Design
from dyetrace.runner.execution import Observer, execute, opened
from dyetrace.runner.experiment import Experiment, Scan, read_experiment, read_scan
from dyetrace.runner.lineup import Lineup, open_lineup
from dyetrace.runner.plan import Plan
from dyetrace.runner.scanning import execute_scan
from dyetrace.studies.adaptive import adapt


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
    settings = read_scan(experiment, options)
    check_launch(settings)
    return wait_for(_play(*_prepare(settings, progress), progress))


def _prepare(experiment: Experiment, progress: bool) -> tuple[Design, Lineup]:
    if experiment.ray:
        check_installed()
    return Design(experiment), open_lineup(experiment, progress=progress)


async def _play(design: Design, lineup: Lineup, progress: bool) -> Run:
    folder = design.experiment.folder()
    try:
        await using(lineup, progress, partial(_execute, design, lineup))
    except OverBudget:
        save_page(folder)
        raise
    save_page(folder)
    return Run(folder)


async def _execute(design: Design, lineup: Lineup, observer: Observer) -> None:
    experiment = design.experiment
    if isinstance(experiment, Scan):
        await execute_scan(design, experiment, lineup, observer)
    else:
        async with opened(experiment, lineup.meter) as folder:
            await execute(plan := Plan(design, lineup), folder, observer)
            if experiment.adapt:
                await adapt(plan, folder.store, experiment.adapt, observer)
    if experiment.max_cost:
        observer.note(f"This command spent about ${lineup.meter.spent:.4f}.")
