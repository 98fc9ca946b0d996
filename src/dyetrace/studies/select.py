"""ACIArena's choice of tasks: a judge keeps those that are hard, divisible and unambiguous."""

import asyncio
from dataclasses import dataclass

from dyetrace.core.task import Task
from dyetrace.errors import RunStopped
from dyetrace.judge import PROMPTS, JudgeFailed, ask_judge
from dyetrace.models.shared import EpisodeCaller
from dyetrace.runner.design import Design
from dyetrace.runner.execution import Observer, opened
from dyetrace.runner.groups import first_error
from dyetrace.runner.lineup import Lineup

SCALES = ("complexity", "decomposability", "ambiguity")
Ratings = dict[str, int]


@dataclass(frozen=True)
class Thresholds:
    complexity: int = 4
    decomposability: int = 4
    ambiguity: int = 1

    def keep(self, ratings: Ratings) -> bool:
        return (
            ratings["complexity"] >= self.complexity
            and ratings["decomposability"] >= self.decomposability
            and ratings["ambiguity"] <= self.ambiguity
        )


async def rate(design: Design, lineup: Lineup, observer: Observer) -> dict[Task, Ratings | None]:
    """`None` where the judge could not be read. Calls are stored, so other thresholds are free."""
    ratings: dict[Task, Ratings | None] = {}
    form = dict.fromkeys(SCALES, range(1, 6))
    async with opened(design.experiment) as (_, calls):

        async def rate_one(task: Task) -> None:
            evidence = {"task": "\n\n".join(task.turns(with_context=True))}
            judge = EpisodeCaller(calls, lineup.judge, ())
            try:
                ruling = await ask_judge(judge, PROMPTS["selection"], evidence, form)
            except JudgeFailed as failure:
                raise calls.stopped or RunStopped(f"The judge failed: {failure}") from failure
            ratings[task] = ruling.values if ruling else None
            observer.progress(len(ratings), len(design.tasks), calls.made, calls.tokens)

        with first_error():
            async with asyncio.TaskGroup() as group:
                for task in design.tasks:
                    group.create_task(rate_one(task))
    return {task: ratings[task] for task in design.tasks}


def as_row(task: Task, ratings: Ratings) -> dict[str, object]:
    """A task in the plain layout, which reads back as the same task."""
    fields = (
        "id",
        "question",
        "answer",
        "context",
        "kind",
        "domain",
        "solution",
        "tests",
        "scaffold",
    )
    row = {name: getattr(task, name) for name in fields if getattr(task, name) or name == "answer"}
    if task.earlier:
        row["question"] = [*task.earlier, task.question]
    return row | {"ratings": ratings}
