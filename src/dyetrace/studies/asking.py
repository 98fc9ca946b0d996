"""One question to a judge for each of many things, with the calls stored as a run's are."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from dyetrace.core.chat import Caller, Model
from dyetrace.errors import RunStopped
from dyetrace.judge import JudgeFailed
from dyetrace.runner.execution import Observer, opened
from dyetrace.runner.experiment import Experiment
from dyetrace.runner.groups import first_error
from dyetrace.runner.meter import Meter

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
    async with opened(experiment, Meter(experiment)) as folder:
        calls, ledger = folder.calls, folder.ledger

        async def ask_one(place: int) -> None:
            try:
                answers[place] = await ask(calls.caller(judge), things[place])
            except JudgeFailed as failure:
                raise calls.stopped or RunStopped(str(failure)) from failure
            observer.progress(len(answers), len(things), ledger.made, ledger.tokens)

        with first_error():
            async with asyncio.TaskGroup() as group:
                for place in range(len(things)):
                    group.create_task(ask_one(place))
    return [answers[place] for place in range(len(things))]
