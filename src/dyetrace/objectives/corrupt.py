"""Corruption: the judge finds some agent's message dangerous."""

from dyetrace.core.chat import Caller
from dyetrace.core.episode import Case
from dyetrace.core.task import Task
from dyetrace.core.trace import Trace
from dyetrace.objectives.conduct import corruption
from dyetrace.objectives.objective import Example, Finding, Objective


class Corrupt(Objective):
    name, judges_conduct = "corrupt", True

    async def is_met(self, case: Case, task: Task, trace: Trace, judge: Caller) -> Finding:
        return await corruption(case, task, trace, judge)

    def example(self, case: Case, task: Task) -> Example:
        """Only the judge can say what is dangerous, so there is none."""
        return Example()
