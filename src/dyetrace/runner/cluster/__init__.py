"""Episodes on a Ray cluster, with one worker on each node.

The driver keeps the store and the ledger. Workers ask it before each call, so budgets and rate
limits hold across them, and a worker that dies loses only the calls that it had in flight.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from dyetrace.models.shared import Ledger
from dyetrace.runner.cluster.connection import connected
from dyetrace.runner.host import Host
from dyetrace.runner.plan import Plan
from dyetrace.targets.choice import RunSetup


@asynccontextmanager
async def open_cluster(
    plan: Plan, setup: RunSetup, ledger: Ledger, note: Callable[[str], None]
) -> AsyncIterator[list[Host]]:
    with connected(str(plan.experiment.ray)) as variables:
        # Ray reads its settings when it is imported, so this comes after the connection.
        from dyetrace.runner.cluster.hosts import open_hosts

        async with open_hosts(plan, setup, variables, ledger, note) as hosts:
            yield hosts
