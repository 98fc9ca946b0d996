"""One executor for each Ray node. It restarts or replaces a worker that dies."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import ray
from ray import cloudpickle

from dyetrace.errors import RunStopped, UsageError, describe
from dyetrace.experiment.plan import Plan
from dyetrace.fingerprint import is_installed
from dyetrace.models.shared_calls import CallLog, OverBudget
from dyetrace.runner.cluster.connection import Variables
from dyetrace.runner.cluster.worker import Briefing, identity
from dyetrace.runner.cluster.worker_handle import Lost, WorkerHandle
from dyetrace.runner.local_executor import Executor, Job, Save
from dyetrace.targets.run_setup import RunSetup

MOST_RESTARTS = 3


@asynccontextmanager
async def open_executors(
    plan: Plan,
    setup: RunSetup,
    variables: Variables,
    call_log: CallLog,
    note: Callable[[str], None],
) -> AsyncIterator[list[Executor]]:
    expected = identity(setup, plan.roles)
    briefing = Briefing(setup, plan.parts, Path.cwd(), variables, expected)
    cluster, over_budget = _Cluster(_packed(briefing), call_log, note), False
    try:
        await cluster.start()
        yield [partial(cluster.play, place) for place in range(len(cluster.links))]
    except OverBudget:
        over_budget = True
        raise
    finally:
        await asyncio.gather(*(link.close(over_budget=over_budget) for link in cluster.links))


class _Cluster:
    def __init__(self, briefing: bytes, call_log: CallLog, note: Callable[[str], None]) -> None:
        self.links: list[WorkerHandle] = []
        self._briefing, self._call_log, self._note = briefing, call_log, note
        self._restarts, self._mending = 0, asyncio.Lock()

    async def start(self) -> None:
        nodes = [n for n in ray.nodes() if n["Alive"] and n["Resources"].get("CPU")]  # type: ignore[no-untyped-call]
        if not nodes:
            raise RunStopped("The Ray cluster has no living node with a CPU.")
        self.links = [
            WorkerHandle(node["NodeID"], node["NodeName"], self._call_log) for node in nodes
        ]
        await asyncio.gather(*(link.start(self._briefing) for link in self.links))
        self._note(f"Playing on {len(nodes)} Ray node{'' if len(nodes) == 1 else 's'}.")

    async def play(self, place: int, job: Job, save: Save) -> None:
        """The executor for the tasks that go to the worker at this place."""
        while job.cases or not job.twin:
            link = await self._link(place)
            try:
                await link.play(job, save)
            except Lost:
                if not link.replaced:
                    link.replaced = True
                    self._note(f"The worker on {link.name} was lost. Its episodes go to another.")

    async def _link(self, place: int) -> WorkerHandle:
        """The worker at this place or, once that is lost, another."""
        async with self._mending:
            while not (living := [link for link in self.links if not link.lost]):
                if (restarts := self._restarts) == MOST_RESTARTS:
                    last = self.links[0].lost
                    raise RunStopped(f"Every Ray worker died, {restarts + 1} times over: {last}")
                self._restarts += 1
                await self.start()
        own = self.links[place % len(self.links)]
        return living[place % len(living)] if own.lost else own


def _packed(briefing: Briefing) -> bytes:
    """Pickle the briefing with the user's own code in it, which other nodes may not have."""
    own = [
        module
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] != "dyetrace" and getattr(module, "__name__", None) == name
        if (file := getattr(module, "__file__", None)) and not is_installed(file)
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)  # type: ignore[no-untyped-call]
    try:
        return bytes(cloudpickle.dumps(briefing))  # type: ignore[no-untyped-call]
    except Exception as error:
        raise UsageError(
            f"Your system, attack, defense or model cannot be sent to Ray: {describe(error)}. "
            "Open locks, files and connections inside its functions, not beside them."
        ) from error
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)  # type: ignore[no-untyped-call]
