"""Ask a judge about many items concurrently, and store the calls as a run does."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from dyetrace.core.chat import Caller, Model
from dyetrace.errors import RunStopped, first_error
from dyetrace.experiment.budget import Budget
from dyetrace.experiment.options import Experiment
from dyetrace.judge import JudgeFailed
from dyetrace.runner.execution import Observer, opened

Thing = TypeVar("Thing")
Answer = TypeVar("Answer")


async def ask_each(
    things: Sequence[Thing],
    ask: Callable[[Caller, Thing], Awaitable[Answer]],
    experiment: Experiment,
    judge: Model,
    observer: Observer,
) -> list[Answer]:
    answers: dict[int, Answer] = {}
    async with opened(experiment, Budget(experiment)) as folder:
        calls, call_log = folder.calls, folder.call_log

        async def ask_one(place: int) -> None:
            try:
                answers[place] = await ask(calls.caller(judge), things[place])
            except JudgeFailed as failure:
                raise calls.stopped or RunStopped(str(failure)) from failure
            observer.progress(len(answers), len(things), call_log.made, call_log.tokens)

        with first_error():
            async with asyncio.TaskGroup() as group:
                for place in range(len(things)):
                    group.create_task(ask_one(place))
    return [answers[place] for place in range(len(things))]
