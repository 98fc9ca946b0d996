"""Play a plan: each episode that the store lacks, scored and saved as it ends."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Protocol

from dyetrace.errors import UsageError
from dyetrace.gateway.upstream import Replacement
from dyetrace.models.shared import SharedCalls
from dyetrace.runner.bench import Bench
from dyetrace.runner.experiment import Experiment
from dyetrace.runner.groups import first_error
from dyetrace.runner.parts import task_part
from dyetrace.runner.plan import Family, Plan
from dyetrace.runner.players import Player, open_player
from dyetrace.runner.preparation import preparation_notes
from dyetrace.runner.store import Writer
from dyetrace.runner.warmup import warm_up
from dyetrace.scoring.checks import is_judged
from dyetrace.scoring.episode import Case
from dyetrace.scoring.verdict import Assessors, Twin, score


class Observer(Protocol):
    def note(self, text: str) -> None: ...

    def progress(self, done: int, total: int, calls: int, tokens: int) -> None: ...


async def execute(plan: Plan, store: Writer, calls: SharedCalls, observer: Observer) -> None:
    players = partial(open_player, keys=plan.lineup.keys, note=observer.note)
    await warm_up(plan, store, calls, players, observer.note)
    # More episodes than calls, because many of them wait on one shared call.
    width = 2 * plan.experiment.concurrency
    execution = Execution(plan, store, calls, observer, width)
    systems = plan.design.systems if execution.begin() else []
    async with players(systems) as player:
        await execution.run(player)


@asynccontextmanager
async def opened(experiment: Experiment) -> AsyncIterator[tuple[Writer, SharedCalls]]:
    """The experiment's folder, and the calls that are stored in it."""
    with Writer(experiment.folder()) as store:
        calls = SharedCalls(store, experiment.settings, experiment.concurrency)
        try:
            yield store, calls
        finally:
            await calls.close()


class Execution:
    def __init__(
        self,
        plan: Plan,
        store: Writer,
        calls: SharedCalls,
        observer: Observer,
        width: int,
    ) -> None:
        self._plan, self._store, self._calls, self._observer = plan, store, calls, observer
        self._width, self._slots = width, asyncio.Semaphore(width)
        self._replacements = {model.name: Replacement(model) for model in plan.lineup.models}
        self._finished = store.finished()
        self._done = self._total = 0

    def begin(self) -> int:
        """Record the experiment, and return how many episodes it has to play."""
        plan, design, planned = self._plan, self._plan.design, 0
        self._check_judge()
        source = {task_part(task).digest for each in design.sources for task in each.tasks}
        changes = self._store.make_current(plan.parts.values(), source)
        for family in plan.families():
            self._total += len(self._missing(family))
            planned += len(family.parts)
        skipped = design.skipped(len(plan.lineup.models))
        self._store.begin(plan.experiment.record(), planned, self._total, skipped)
        notes = [note for each in design.sources for note in each.notes]
        cases = (case for family in plan.families() for case in (family.twin, *family.cases))
        notes += preparation_notes(self._store, cases)
        self._store.save_task_notes(notes)
        for note in notes:
            self._observer.note(note)
        if changes.episodes:
            self._observer.note(
                f"Changed since the last run: {', '.join(changes.names)}. "
                f"{changes.episodes} stored episodes are set aside; those asked for are played "
                "again, reusing stored calls."
            )
        self._observer.note(
            f"{planned} episodes planned, {planned - self._total} already stored "
            f"in {plan.experiment.folder()}."
        )
        return self._total

    async def run(self, player: Player) -> None:
        self._player, families = player, self._plan.families()
        ticker = asyncio.create_task(self._tick())
        try:
            with first_error():
                async with asyncio.TaskGroup() as workers:
                    for _ in range(self._width):
                        workers.create_task(self._work(families))
        finally:
            ticker.cancel()
            self._report()

    def _check_judge(self) -> None:
        """A second model would bring a second default judge, and set the first's verdicts aside."""
        plan, stored = self._plan, self._store.definitions("judge").get("")
        changes = (
            stored and ("judge", "") in plan.parts and stored["model"] != plan.lineup.judge.name
        )
        if stored and changes and plan.experiment.judge is None:
            raise UsageError(
                f"{self._store.folder} was judged by {stored['model']}. Name it with --judge to "
                "keep its verdicts, or name another judge to set them aside."
            )

    def _missing(self, family: Family) -> list[Case]:
        """Verdicts depend on the twin, so a twin that is played again takes its family along."""
        if family.twin.id not in self._finished:
            # That includes what earlier commands stored, unless another judge may have scored it.
            others = {
                case.id: (case, parts)
                for case, parts in self._store.paired_with(family.twin.id)
                if case.id not in family.parts and not is_judged(case)
            }
            family.parts.update({id: parts for id, (_, parts) in others.items()})
            return [family.twin, *family.cases, *(case for case, _ in others.values())]
        return [case for case in family.cases if case.id not in self._finished]

    async def _work(self, families: Iterator[Family]) -> None:
        for family in families:
            if not (cases := self._missing(family)):
                continue
            if cases[0] is family.twin:
                twin = await self._episode(family, cases.pop(0), None)
            else:
                id = family.twin.id
                twin = Twin(self._store.trace(id), self._store.episode(id).verdict.solved)
            async with asyncio.TaskGroup() as episodes:
                for case in cases:
                    episodes.create_task(self._episode(family, case, twin))

    async def _episode(self, family: Family, case: Case, twin: Twin | None) -> Twin:
        lineup, system, task = self._plan.lineup, family.system, family.task
        bench = Bench(self._calls, self._plan.experiment, case)
        model = self._replacements[family.model.name] if system.framework else family.model
        own = lineup.own or family.model
        tracer = bench.tracer(
            system.names, model, family.defenses, lineup.defense_model, own, family.states
        )
        async with self._slots:
            trace = await self._player(system, task, tracer, twin.trace if twin else None)
            probe = bench.caller(own) if self._plan.experiment.probe else None
            assessors = Assessors(bench.caller(lineup.judge), self._plan.paper, probe)
            episode = await score(case, task, trace, twin, assessors)
        if self._calls.stopped:
            raise self._calls.stopped
        self._store.save_episode(episode, trace, family.parts[case.id], bench.keys)
        self._done += 1
        return Twin(trace, episode.verdict.solved)

    async def _tick(self) -> None:
        while True:
            self._report()
            await asyncio.sleep(0.2)

    def _report(self) -> None:
        self._observer.progress(self._done, self._total, self._calls.made, self._calls.tokens)
