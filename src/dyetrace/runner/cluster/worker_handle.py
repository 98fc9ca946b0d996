"""The driver's end of one worker: it sends jobs, and answers what the worker asks."""

import asyncio
import itertools
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dyetrace.core.episode import Episode
from dyetrace.core.trace import Trace
from dyetrace.errors import DyetraceError, UsageError
from dyetrace.models.shared_calls import CallLog
from dyetrace.runner.cluster.worker import Worker, source_digest
from dyetrace.runner.local_executor import Job, Save
from dyetrace.scoring.verdict import Twin

CLOSING_SECONDS = 5


class Lost(Exception):
    """The worker died, or its node did."""


class WorkerHandle:
    def __init__(self, node: str, name: str, call_log: CallLog) -> None:
        self.name, self.lost, self.replaced = name, "", False
        self._call_log, self._numbers = call_log, itertools.count()
        self._jobs: dict[int, tuple[Job, Save]] = {}
        self._admitted: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._worker: Any = (
            ray.remote(Worker)
            .options(
                num_cpus=0,
                max_concurrency=100_000,
                scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
            )
            .remote()
        )

    async def start(self, briefing: bytes) -> None:
        try:
            await self._reply(self._worker.start.remote(source_digest(), briefing))
        except Lost:
            return
        except UsageError as error:
            raise UsageError(f"On the Ray node {self.name}: {error}") from None
        self._spawn(self._listen())

    async def play(self, job: Job, save: Save) -> None:
        """Each episode leaves the job as it is saved, so that another worker can take the rest."""
        self._jobs[number := next(self._numbers)] = job, save
        try:
            await self._reply(
                self._worker.play.remote(number, job.family.twin, job.cases, job.twin)
            )
        finally:
            del self._jobs[number]

    async def close(self, *, over_budget: bool) -> None:
        if not self.lost:
            with suppress(RayError, TimeoutError):
                async with asyncio.timeout(None if over_budget else CLOSING_SECONDS):
                    await self._worker.stop.remote(over_budget)
            self._drop("closed")

    async def _reply(self, call: Any) -> Any:
        try:
            result = await call
        except RayTaskError:
            raise
        except RayError as error:
            self._drop(" ".join(str(error).split())[:300])
            raise Lost from error
        if isinstance(result, DyetraceError):
            raise result
        return result

    def _drop(self, reason: str) -> None:
        if not self.lost:
            self.lost = reason
            for task in self._tasks:
                task.cancel()
            for key in self._admitted:
                self._call_log.release(key)
            ray.kill(self._worker)

    def _spawn(self, work: Any) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _listen(self) -> None:
        with suppress(Lost):
            while True:
                for question in await self._reply(self._worker.questions.remote()):
                    self._spawn(self._answer(*question))

    async def _answer(self, number: int, kind: str, arguments: tuple[Any, ...]) -> None:
        result: object = None
        try:
            if kind == "reply":
                result = await self._call_log.reply(*arguments)
            elif kind == "admit":
                await self._call_log.admit(*arguments)
                self._admitted.add(arguments[0])
            elif kind == "save":
                await self._save(*arguments)
            elif kind == "record":
                self._admitted.discard(arguments[0])
                await self._call_log.record(*arguments)
            else:
                self._admitted.discard(arguments[0])
                self._call_log.release(*arguments)
        except Exception as error:
            result = error
        self._worker.answer.remote(number, result)

    async def _save(self, number: int, episode: Episode, trace: Trace, calls: set[str]) -> None:
        job, save = self._jobs[number]
        await save(episode, trace, calls)
        job.twin = job.twin or Twin(trace, episode.verdict.solved)
        job.cases = [case for case in job.cases if case.id != episode.case.id]
