"""Run async work that calls models, whether or not the caller has an event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing
from typing import Any, TypeVar

from dyetrace.experiment.model_roles import ModelRoles
from dyetrace.report.text.progress import ProgressBar
from dyetrace.runner.execution import Observer

T = TypeVar("T")


async def using(roles: ModelRoles, progress: bool, work: Callable[[Observer], Awaitable[T]]) -> T:
    """Run `work` with a progress bar, and close the models afterwards."""
    async with aclosing(roles):
        with closing(ProgressBar(visible=progress)) as bar:
            return await work(bar)


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _wait_in_thread(work)
    return asyncio.run(work)


def _wait_in_thread(work: Coroutine[Any, Any, T]) -> T:
    """A notebook's own loop is already running, so the run gets a loop and a thread to itself."""
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(work)
        try:
            return thread.submit(loop.run_until_complete, task).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            raise
