"""The Python interface: it takes and gives what the commands do."""

import asyncio
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dyetrace.report.formats import render
from dyetrace.report.progress import ProgressBar
from dyetrace.report.summary import summarise
from dyetrace.report.terminal import as_plain_text
from dyetrace.report.transcript import episode_view
from dyetrace.runner.app import check_launch
from dyetrace.runner.design import Design
from dyetrace.runner.execution import execute, opened
from dyetrace.runner.experiment import Experiment, Scan, read_experiment, read_scan
from dyetrace.runner.lineup import Lineup, open_lineup
from dyetrace.runner.plan import Plan
from dyetrace.runner.scanning import execute_scan
from dyetrace.runner.store import Reader
from dyetrace.scoring.rates import group
from dyetrace.studies.adaptive import adapt

_ORDER = ("system", "model", "defense", "task", "repeat", "attack", "surface", "entry", "id")


@dataclass(frozen=True)
class Run:
    """A run's folder. Each method reads it afresh."""

    path: Path

    @property
    def complete(self) -> bool:
        """Whether the last experiment here played every episode, with none in `error`."""
        with Reader(self.path) as store:
            latest = store.latest()
        return not (latest["unplayed"] or latest["errors"])

    def report(
        self, by: str | Sequence[str] | None = None, *, fail_above: float | None = None
    ) -> dict[str, Any]:
        """What `dyetrace report --format json` prints."""
        with Reader(self.path) as store:
            return summarise(store, by, fail_above)

    def render(
        self,
        format: str = "table",
        by: str | Sequence[str] | None = None,
        *,
        fail_above: float | None = None,
    ) -> str:
        """The report as `table`, `json`, `csv`, `md`, `junit`, `sarif` or `svg` text."""
        return render(self.report(by, fail_above=fail_above), format)

    def episodes(self) -> list[dict[str, Any]]:
        """What `dyetrace episodes` prints."""
        with Reader(self.path) as store:
            return [episode.as_json() for (episode,) in group(store.episodes(), _ORDER).values()]

    def show(self, id: str) -> str:
        """One episode step by step. The start of its id is enough."""
        with Reader(self.path) as store:
            return as_plain_text(episode_view(store, id))

    def __str__(self) -> str:
        return self.render()

    def _repr_markdown_(self) -> str:
        return self.render("md")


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


def load(folder: str | Path) -> Run:
    """Open a stored run."""
    with Reader(Path(folder).expanduser()) as store:
        return Run(store.folder)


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
