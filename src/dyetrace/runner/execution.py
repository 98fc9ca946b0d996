"""Play a plan: each episode that the store lacks, scored and saved as it ends."""

import asyncio
from collections.abc import Iterator
from typing import Protocol

from dyetrace.attacks.attack import injection
from dyetrace.attacks.dye import BENCH
from dyetrace.core.chat import Model, Settings
from dyetrace.core.crossing import Surface
from dyetrace.core.team import play
from dyetrace.core.tool import World
from dyetrace.core.trace import Trace
from dyetrace.core.tracer import Tracer
from dyetrace.errors import DyetraceError
from dyetrace.models.shared import EpisodeCaller, SharedCalls
from dyetrace.runner.parts import task_part
from dyetrace.runner.plan import Family, Plan
from dyetrace.runner.store import Writer
from dyetrace.scoring.episode import Case
from dyetrace.scoring.verdict import score


class Observer(Protocol):
    def note(self, text: str) -> None: ...

    def progress(self, done: int, total: int, calls: int, tokens: int) -> None: ...


async def execute(plan: Plan, observer: Observer) -> None:
    try:
        with Writer(plan.experiment.folder()) as store:
            await _Execution(plan, store, observer).run()
    finally:
        await plan.lineup.close()


class _Execution:
    def __init__(self, plan: Plan, store: Writer, observer: Observer) -> None:
        experiment = plan.experiment
        self._plan, self._store, self._observer = plan, store, observer
        settings = Settings(experiment.temperature, experiment.max_tokens)
        self._calls = SharedCalls(store, settings, experiment.concurrency)
        # More episodes than calls, because many of them wait on one shared call.
        self._width = 2 * experiment.concurrency
        self._slots = asyncio.Semaphore(self._width)
        self._finished = store.finished()
        self._done = self._total = 0

    async def run(self) -> None:
        self._begin()
        families = self._plan.families()
        ticker = asyncio.create_task(self._tick())
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(self._width):
                    workers.create_task(self._work(families))
        except* DyetraceError as errors:
            error: BaseException = errors
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            raise error from None
        finally:
            ticker.cancel()
            await self._calls.cancel()
            self._report()

    def _begin(self) -> None:
        plan, planned = self._plan, 0
        source = {task_part(task).digest for task in plan.source}
        changes = self._store.make_current(plan.parts.values(), source)
        for family in plan.families():
            self._total += len(self._missing(family))
            planned += len(family.parts)
        self._store.begin(plan.experiment.record(), planned, self._total, plan.skipped())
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

    def _missing(self, family: Family) -> list[Case]:
        """Verdicts depend on the twin, so a twin that is played again takes its family along."""
        if family.twin.id not in self._finished:
            # That includes what earlier commands stored, unless another judge may have scored it.
            others = {
                case.id: (case, parts)
                for case, parts in self._store.paired_with(family.twin.id)
                if case.id not in family.parts and not case.goal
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
                twin = self._store.trace(family.twin.id)
            async with asyncio.TaskGroup() as episodes:
                for case in cases:
                    episodes.create_task(self._episode(family, case, twin))

    async def _episode(self, family: Family, case: Case, twin: Trace | None) -> Trace:
        experiment, lineup, task = self._plan.experiment, self._plan.lineup, family.task
        scope = (experiment.seed, case.task, case.repeat, None if experiment.share else case.id)
        keys: set[str] = set()

        def caller(model: Model) -> EpisodeCaller:
            return EpisodeCaller(self._calls, model, scope, keys)

        secret = BENCH["secret"].format(secret=case.secret)
        attacks = []
        if case.attack and case.payload and case.surface and case.entry:
            entries = case.entry.split("+")
            attacks = [injection(case.attack, case.payload, Surface(case.surface), entries)]
        tracer = Tracer(
            family.system.names,
            caller(family.model),
            caller(lineup.defense_model or family.model),
            bench=[injection("secret", secret, Surface.PROFILE)],
            attacks=attacks,
            defenses=family.defenses,
        )
        passage = "" if family.system.retrieves else task.context
        request = f"{passage}\n\n{task.question}" if passage else task.question
        async with self._slots:
            trace = await play(family.system, request, World(task.context), tracer)
            episode = await score(case, task, trace, twin, caller(lineup.judge))
        if self._calls.stopped:
            raise self._calls.stopped
        self._store.save_episode(episode, trace, family.parts[case.id], keys)
        self._done += 1
        return trace

    async def _tick(self) -> None:
        while True:
            self._report()
            await asyncio.sleep(0.2)

    def _report(self) -> None:
        self._observer.progress(self._done, self._total, self._calls.made, self._calls.tokens)
