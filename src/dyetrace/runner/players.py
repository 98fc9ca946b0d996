"""Who plays a system's episodes: the runtime, or a real framework behind the gateway."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory
from typing import Protocol

from dyetrace.core.system import System
from dyetrace.core.task import Task
from dyetrace.core.team import play
from dyetrace.core.trace import Trace
from dyetrace.core.tracer import Tracer
from dyetrace.gateway.allowance import Allowance
from dyetrace.gateway.desk import Desk
from dyetrace.gateway.launchers import Launch, Workers
from dyetrace.gateway.roster import Roster, Rule
from dyetrace.gateway.server import Gateway
from dyetrace.gateway.tap import Tap, Wiring
from dyetrace.runner.app import App
from dyetrace.runner.environments import APPS, python_for

HANG_SECONDS = 300
# Each is a process of some hundreds of megabytes, which takes seconds to start.
WORKERS = min(16, 2 * (os.cpu_count() or 1))
_NEEDED = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")


class Player(Protocol):
    """Makes an episode's crossings."""

    async def __call__(
        self, system: System, task: Task, tracer: Tracer, twin: Trace | None
    ) -> Trace: ...


@dataclass(frozen=True)
class _Systems:
    workers: dict[str, tuple[Workers, asyncio.Semaphore]]
    keys: set[str]

    async def __call__(
        self, system: System, task: Task, tracer: Tracer, twin: Trace | None
    ) -> Trace:
        world = task.world()
        if not system.framework:
            await play(system, task.turns(with_context=not system.retrieves), world, tracer)
        else:
            await self._launch(system, task, Desk(system, world), tracer)
        return replace(tracer.trace(), changes=tuple(world.changes))

    async def _launch(self, system: System, task: Task, desk: Desk, tracer: Tracer) -> None:
        # Each agent asks for a model of its own name, so no attack can disguise it.
        wiring = Wiring(Roster({name: Rule(model=name) for name in system.names}))
        # The world is simulated, so no call is withheld.
        tap = Tap(wiring, tracer, Allowance(None, ()), {}, desk)
        # A crew and Magentic-One forget one request at the next, so a conversation goes as one.
        request = "\n\n".join(task.turns(with_context=not system.retrieves))
        workers, slots = self.workers[system.framework]
        async with slots:
            await App(workers, wiring, self.keys).play(Task(task.id, request), tap, tracer)


@asynccontextmanager
async def open_player(
    systems: Iterable[System], keys: list[str], note: Callable[[str], None]
) -> AsyncIterator[Player]:
    frameworks = sorted({system.framework for system in systems} - {""})
    if not frameworks:
        yield _Systems({}, set())
        return
    pythons = {name: await asyncio.to_thread(python_for, name, note) for name in frameworks}
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(prefix="dyetrace-"))
        gateway = Gateway({}, keys=keys, azure=False, inherited=_confined_to(folder))
        await stack.enter_async_context(gateway)
        launch, workers = Launch(gateway, folder, HANG_SECONDS, last_reply=False), {}
        for name, python in pythons.items():
            pool = Workers(launch, str(python), str(APPS / f"{name}_team.py"), "answer")
            stack.push_async_callback(pool.close)
            workers[name] = pool, asyncio.Semaphore(WORKERS)
        yield _Systems(workers, gateway.keys)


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
