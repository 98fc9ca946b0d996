"""Play an experiment, from a script, a notebook or a command."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing
from pathlib import Path
from typing import Any

from dyetrace.api.results import Run
from dyetrace.report.progress import ProgressBar
from dyetrace.runner.app import check_launch
from dyetrace.runner.design import Design
from dyetrace.runner.execution import execute, opened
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
    return _wait_for(_play(*_prepare(read_experiment(experiment, options), progress), progress))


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
    return _wait_for(_play(*_prepare(settings, progress), progress))


def _prepare(experiment: Experiment, progress: bool) -> tuple[Design, Lineup]:
    return Design(experiment), open_lineup(experiment, progress=progress)


async def _play(design: Design, lineup: Lineup, progress: bool) -> Run:
    experiment = design.experiment
    async with aclosing(lineup):
        with closing(ProgressBar(visible=progress)) as bar:
            if isinstance(experiment, Scan):
                await execute_scan(design, experiment, lineup, bar)
            else:
                async with opened(experiment) as (store, calls):
                    await execute(plan := Plan(design, lineup), store, calls, bar)
                    if experiment.adapt:
                        await adapt(plan, store, experiment.adapt, bar)
    return Run(experiment.folder())


def _wait_for(work: Coroutine[Any, Any, Run]) -> Run:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _wait_in_thread(work)
    return asyncio.run(work)


def _wait_in_thread(work: Coroutine[Any, Any, Run]) -> Run:
    """A notebook's own loop is already running, so the run gets a loop and a thread to itself."""
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(work)
        try:
            return thread.submit(loop.run_until_complete, task).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            raise
