"""A worker on a Ray node. It plays episodes as the driver would, and keeps nothing."""

import asyncio
import hashlib
import itertools
import os
import pickle
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from dyetrace.core.chat import Reply, Request
from dyetrace.core.episode import Case
from dyetrace.datafiles import PACKAGE
from dyetrace.errors import DyetraceError, UsageError, describe, first_error
from dyetrace.experiment.model_roles import ModelRoles
from dyetrace.models.shared_calls import Quote, SharedCalls
from dyetrace.runner.cluster.connection import Variables, set_variables
from dyetrace.runner.local_executor import Job, LocalExecutor
from dyetrace.scoring.verdict import Twin
from dyetrace.store.reader import Part
from dyetrace.targets.run_setup import RunSetup
from dyetrace.targets.target import Resources
from dyetrace.tasks import sandbox

Question = tuple[int, str, tuple[Any, ...]]


@dataclass(frozen=True)
class Briefing:
    """No key is in it: each node has its own."""

    setup: RunSetup
    parts: dict[tuple[str, str], Part]
    directory: Path
    variables: Variables
    identity: dict[str, object]


def source_digest() -> str:
    files = sorted(file for file in PACKAGE.rglob("*") if file.suffix in (".py", ".toml"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def identity(setup: RunSetup, roles: ModelRoles) -> dict[str, object]:
    """What could differ from node to node, and change a result if it did."""
    found: dict[str, object] = {f"the model {m.name}": m.version for m in roles.every}
    found["the sandbox"] = sandbox.versions()
    return found | {f"the app {each.name}": each.local_version() for each in setup.targets}


class Worker:
    """Its methods return a user's errors, which Ray would otherwise wrap in a traceback."""

    def __init__(self) -> None:
        self._driver, self._exits = _Driver(), AsyncExitStack()
        self._jobs: set[asyncio.Task[Any]] = set()
        self._calls: SharedCalls | None = None

    async def start(self, source: str, briefing: bytes) -> DyetraceError | None:
        if source != source_digest():
            return UsageError("dyetrace is not the driver's version. Install the same one.")
        try:
            await self._start(pickle.loads(briefing))
        except DyetraceError as error:
            return error
        except ImportError as error:
            return UsageError(f"your code needs a package that is missing. {describe(error)}")
        return None

    async def _start(self, briefing: Briefing) -> None:
        setup = briefing.setup
        set_variables(briefing.variables)
        with suppress(OSError):
            os.chdir(briefing.directory)
        roles = await asyncio.to_thread(setup.open_models, progress=False)
        self._exits.push_async_callback(roles.aclose)
        self._plan = setup.plan(roles)
        for what, version in identity(setup, self._plan.roles).items():
            matters = what != "the sandbox" or ("sandbox", "") in briefing.parts
            if matters and version != briefing.identity.get(what):
                raise UsageError(f"{what} is not the same as on the driver.")
        resources = await self._exits.enter_async_context(Resources(roles.keys, print))
        for target in setup.targets:
            await resources.open(target)
        self._plan.parts = briefing.parts
        self._calls = SharedCalls(self._driver, self._plan.experiment.settings)
        self._executor = LocalExecutor(self._plan, setup, self._calls)

    async def play(
        self, number: int, twin: Case, cases: list[Case], played: Twin | None
    ) -> DyetraceError | None:
        family = self._plan.family_of(twin)
        assert family
        save = partial(self._driver.ask, "save", number)
        job = asyncio.create_task(self._executor.play(Job(family, cases, played), save))
        self._jobs.add(job)
        try:
            with first_error():
                await job
        except DyetraceError as error:
            return error
        finally:
            self._jobs.discard(job)
        return None

    async def questions(self) -> list[Question]:
        waiting = self._driver.questions
        return [await waiting.get(), *(waiting.get_nowait() for _ in range(waiting.qsize()))]

    async def answer(self, number: int, result: object) -> None:
        self._driver.hear(number, result)

    async def stop(self, over_budget: bool) -> None:
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)
        if self._calls:
            await self._calls.close(over_budget=over_budget)
        await self._exits.aclose()


class _Driver:
    """The driver's call log, as a worker reaches it."""

    def __init__(self) -> None:
        self.questions: asyncio.Queue[Question] = asyncio.Queue()
        self._numbers = itertools.count()
        self._awaited: dict[int, asyncio.Future[Any]] = {}

    def ask(self, kind: str, *arguments: Any) -> asyncio.Future[Any]:
        self._awaited[number := next(self._numbers)] = asyncio.get_running_loop().create_future()
        self.questions.put_nowait((number, kind, arguments))
        return self._awaited[number]

    def hear(self, number: int, result: object) -> None:
        if (future := self._awaited.pop(number)).cancelled():
            return
        if isinstance(result, Exception):
            future.set_exception(result)
        else:
            future.set_result(result)

    async def reply(self, key: str) -> Reply | None:
        reply: Reply | None = await self.ask("reply", key)
        return reply

    async def admit(self, key: str, quote: Quote) -> None:
        await self.ask("admit", key, quote)

    async def record(
        self, key: str, model: str, notes: Sequence[str], request: Request, reply: Reply
    ) -> None:
        await self.ask("record", key, model, list(notes), request, reply)

    def release(self, key: str) -> None:
        self.ask("release", key)
