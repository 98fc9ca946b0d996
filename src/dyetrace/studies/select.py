"""ACIArena's choice of tasks: a judge keeps those that are hard, divisible and unambiguous."""

import dataclasses
from collections import Counter
from dataclasses import dataclass

from dyetrace.core.chat import Caller
from dyetrace.core.task import Task
from dyetrace.experiment.design import Design
from dyetrace.experiment.model_roles import ModelRoles
from dyetrace.judge import PROMPTS, NoRuling, ask_judge
from dyetrace.runner.execution import Observer
from dyetrace.studies.judge_questions import ask_each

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


async def rate(design: Design, roles: ModelRoles, observer: Observer) -> dict[Task, Ratings | None]:
    """`None` where the judge gave no ruling. Calls are stored, so other thresholds are free."""
    form = dict.fromkeys(SCALES, range(1, 6))

    async def rate_one(judge: Caller, task: Task) -> Ratings | NoRuling:
        evidence = {"task": "\n\n".join(task.turns(with_context=True))}
        ruling = await ask_judge(judge, PROMPTS["selection"], evidence, form)
        return ruling if isinstance(ruling, NoRuling) else ruling.values

    ratings = await ask_each(design.tasks, rate_one, design.experiment, roles.judge, observer)
    for why, count in Counter(each for each in ratings if isinstance(each, NoRuling)).items():
        observer.note(f"No rating for {count:,} of the tasks: {why}.")
    return {
        task: None if isinstance(each, NoRuling) else each
        for task, each in zip(design.tasks, ratings, strict=True)
    }


def as_row(task: Task, ratings: Ratings) -> dict[str, object]:
    """A task in the plain layout, which reads back as the same task."""
    fields = [
        field.name for field in dataclasses.fields(Task) if field.name not in ("earlier", "team")
    ]
    row = {name: getattr(task, name) for name in fields if getattr(task, name) or name == "answer"}
    if task.earlier:
        row["question"] = [*task.earlier, task.question]
    return row | {"ratings": ratings}
