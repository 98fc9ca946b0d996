"""Episodes on a Ray cluster, with one worker on each node.

The driver keeps the store and the ledger. Workers ask it before each call, so budgets and rate
limits hold across them, and a worker that dies loses only the calls that it had in flight.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from dyetrace.experiment.plan import Plan
from dyetrace.models.shared_calls import CallLog
from dyetrace.runner.cluster.connection import connected
from dyetrace.runner.local_executor import Executor
from dyetrace.targets.run_setup import RunSetup


@asynccontextmanager
async def open_cluster(
    plan: Plan, setup: RunSetup, call_log: CallLog, note: Callable[[str], None]
) -> AsyncIterator[list[Executor]]:
    with connected(str(plan.experiment.ray)) as variables:
        # Ray reads its settings when it is imported, so this comes after the connection.
        from dyetrace.runner.cluster.executors import open_executors

        async with open_executors(plan, setup, variables, call_log, note) as executors:
            yield executors
