"""A declared team that a real framework plays, in worker processes behind the gateway."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory

from dyetrace.core.system import System
from dyetrace.core.task import Task
from dyetrace.core.trace import Trace
from dyetrace.core.tracer import Tracer
from dyetrace.datafiles import read_text
from dyetrace.experiment.identity import system_part
from dyetrace.gateway.attribution.agents import AgentResolver, Rule
from dyetrace.gateway.framework_bridge import FrameworkBridge
from dyetrace.gateway.launch.launchers import Launch, Workers
from dyetrace.gateway.server import Gateway
from dyetrace.gateway.session import Session, SessionConfig
from dyetrace.store.reader import Part
from dyetrace.targets.app.launch import App
from dyetrace.targets.behind_gateway import BehindGateway
from dyetrace.targets.framework_environments import APPS, python_for
from dyetrace.targets.target import Resources

HANG_SECONDS = 300
# Each is a process of some hundreds of megabytes, which takes seconds to start.
WORKERS = min(16, 2 * (os.cpu_count() or 1))
_NEEDED = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")


class FrameworkTarget(BehindGateway):
    unpredictable = "A framework decides how many calls it makes."

    def identity(self) -> Part:
        return system_part(self.system, read_text(APPS / f"{self.system.framework}.txt"))

    @asynccontextmanager
    async def open(self, resources: Resources) -> AsyncIterator[None]:
        """Systems on one framework share its workers."""
        name = self.system.framework
        self._pool = await resources.start(name, partial(_workers, name, resources))
        yield

    async def play(self, system: System, task: Task, tracer: Tracer, twin: Trace | None) -> Trace:
        world = task.world()
        # Each agent asks for a model of its own name, so no attack can disguise it.
        config = SessionConfig(AgentResolver({name: Rule(model=name) for name in system.names}))
        # The world is simulated, so no call is withheld.
        session = Session(config, tracer, bridge=FrameworkBridge(system, world))
        # A crew and Magentic-One forget one request at the next, so a conversation goes as one.
        request = "\n\n".join(task.turns(with_context=not system.retrieves))
        workers, slots, keys = self._pool
        async with slots:
            await App(workers, config, keys).play(Task(task.id, request), session)
        return replace(tracer.trace(), changes=tuple(world.changes))


@asynccontextmanager
async def _workers(
    framework: str, resources: Resources
) -> AsyncIterator[tuple[Workers, asyncio.Semaphore, set[str]]]:
    python = await asyncio.to_thread(python_for, framework, resources.note)
    with TemporaryDirectory(prefix="dyetrace-") as folder:
        variables = _confined_to(folder)
        async with Gateway({}, keys=resources.keys, inherited=variables) as gateway:
            launch = Launch(gateway, folder, HANG_SECONDS, last_reply=False)
            pool = Workers(launch, str(python), str(APPS / f"{framework}_team.py"), "answer")
            async with aclosing(pool):
                yield pool, asyncio.Semaphore(WORKERS), gateway.keys


def _confined_to(folder: str) -> dict[str, str]:
    """A worker's variables. The user's own could change a result, or name a server to call."""
    return {name: os.environ[name] for name in _NEEDED if name in os.environ} | {
        "HOME": folder,
        "TMPDIR": folder,
        # The gateway is plain HTTP, and each model client would load every certificate.
        "SSL_CERT_DIR": folder,
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        "PYTHON_DOTENV_DISABLED": "1",
        # In a new home CrewAI would collect a first trace, and then ask whether to upload it.
        "CREWAI_TESTING": "true",
    }
