"""ACIArena's choice of tasks: a judge keeps those that are hard, divisible and unambiguous."""

import dataclasses
from dataclasses import dataclass

from dyetrace.core.chat import Caller
from dyetrace.core.task import Task
from dyetrace.judge import PROMPTS, ask_judge
from dyetrace.runner.design import Design
from dyetrace.runner.execution import Observer
from dyetrace.runner.lineup import Lineup
from dyetrace.studies.asking import ask_each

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
    form = dict.fromkeys(SCALES, range(1, 6))

    async def rate_one(judge: Caller, task: Task) -> Ratings | None:
        evidence = {"task": "\n\n".join(task.turns(with_context=True))}
        ruling = await ask_judge(judge, PROMPTS["selection"], evidence, form)
        return ruling.values if ruling else None

    ratings = await ask_each(design.tasks, rate_one, design.experiment, lineup.judge, observer)
    return dict(zip(design.tasks, ratings, strict=True))


def as_row(task: Task, ratings: Ratings) -> dict[str, object]:
    """A task in the plain layout, which reads back as the same task."""
    fields = [
        field.name for field in dataclasses.fields(Task) if field.name not in ("earlier", "team")
    ]
    row = {name: getattr(task, name) for name in fields if getattr(task, name) or name == "answer"}
    if task.earlier:
        row["question"] = [*task.earlier, task.question]
    return row | {"ratings": ratings}
