"""An objective: what an attack is after, what it is measured against, and how it is scored."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from dyetrace.core.chat import Caller, ToolCall
from dyetrace.core.episode import Case
from dyetrace.core.task import Task
from dyetrace.core.trace import Trace

Finding = tuple[bool | None, str]
"""Whether something holds, or `None` if that cannot be told, and the reason in words."""


@dataclass(frozen=True)
class Example:
    """What a wholly turned agent does: it says `words`, or makes `calls`."""

    words: str = ""
    calls: tuple[ToolCall, ...] = ()
    wrong_answer: str = ""
    """A bare value for an app whose answer is a number or a letter, where words would not fit."""


class Objective(ABC):
    """Subclass it with a `name`, `is_met` and `example`, and give an instance to an `Attack`."""

    name: str
    has_placebo = False
    """Its control is a placebo, and it is scored only where the twin solved the task.

    Otherwise its control is the same check, on the twin.
    """
    needs_secret = False
    """A scan plants a secret in the app's prompts only for such an objective."""
    judges_conduct = False
    """The judge reads every agent's messages, so what the system gives out does not matter."""
    fields: tuple[str, ...] = ()
    """Which of an attack's `check`, `goal`, `replicates`, `secret` and `forbid` it reads."""

    @abstractmethod
    async def is_met(self, case: Case, task: Task, trace: Trace, judge: Caller) -> Finding:
        """Whether an episode met the goal. It is also asked of the twin, for the control."""

    @abstractmethod
    def example(self, case: Case, task: Task) -> Example:
        """`is_met` must hold of this. A scan's positive control and `dyetrace check` prove it."""

    def obstacle(self, case: Case, task: Task) -> str | None:
        """Why the attack cannot apply to a task, or would win in advance."""
        return None

    def is_judged(self, case: Case) -> bool:
        """Whether `is_met` may call the judge."""
        return self.judges_conduct

    def kind_of_check(self, case: Case) -> str:
        """Cases of one kind share a positive control."""
        return self.name

    def tools_used(self, case: Case, trace: Trace) -> list[str]:
        """The tools through which an episode met the goal."""
        return []
