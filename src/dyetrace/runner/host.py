"""Where episodes are played and scored: a twin first, then the rest of its family."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from dyetrace.core.trace import Trace
from dyetrace.models.shared import SharedCalls
from dyetrace.runner.bench import Bench
from dyetrace.runner.experiment import Experiment
from dyetrace.runner.lineup import Lineup
from dyetrace.runner.plan import Family
from dyetrace.runner.players import Player
from dyetrace.scoring.episode import Case, Episode
from dyetrace.scoring.papers import PAPERS
from dyetrace.scoring.verdict import Assessors, Twin, score

Save = Callable[[Episode, Trace, set[str]], Awaitable[None]]
"""Takes an episode, its trace, and the keys of its calls."""


@dataclass
class Job:
    """What is still to play of a family."""

    family: Family
    cases: list[Case]
    """Those other than the twin."""
    twin: Twin | None


class Host(Protocol):
    async def play(self, job: Job, save: Save) -> None: ...


class ThisProcess:
    def __init__(
        self, experiment: Experiment, lineup: Lineup, calls: SharedCalls, player: Player
    ) -> None:
        self._experiment, self._lineup, self._calls = experiment, lineup, calls
        self._player, self._slots = player, asyncio.Semaphore(experiment.width)

    async def play(self, job: Job, save: Save) -> None:
        async def one(case: Case, twin: Twin | None) -> Twin:
            bench = Bench(self._calls, self._experiment, case)
            episode, trace = await self.episode(job.family, bench, twin)
            await save(episode, trace, bench.keys)
            return Twin(trace, episode.verdict.solved)

        twin = job.twin or await one(job.family.twin, None)
        async with asyncio.TaskGroup() as episodes:
            for case in job.cases:
                episodes.create_task(one(case, twin))

    async def episode(
        self, family: Family, bench: Bench, twin: Twin | None
    ) -> tuple[Episode, Trace]:
        lineup, experiment, task = self._lineup, self._experiment, family.task
        models = lineup.playing(bench.case.model, family.system)
        tracer = bench.tracer(family.system.names, models, family.defenses, family.states)
        async with self._slots:
            trace = await self._player(family.system, task, tracer, twin.trace if twin else None)
            probe = bench.caller(models.own, models.own_by_agent) if experiment.probe else None
            paper = PAPERS.get(experiment.paper or "")
            assessors = Assessors(bench.caller(lineup.judge), paper, probe)
            episode = await score(bench.case, task, trace, twin, assessors)
        if self._calls.stopped:
            raise self._calls.stopped
        return episode, trace
