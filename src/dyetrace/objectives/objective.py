"""`Objective`, the base class that defines an attack's goal, its control and its scoring."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from dyetrace.core.chat import Caller, ToolCall, ToolSpec
from dyetrace.core.crossing import Crossing, Surface
from dyetrace.core.episode import Case
from dyetrace.core.task import Task
from dyetrace.core.trace import Crossed, Trace
from dyetrace.errors import UsageError

Finding = tuple[bool | None, str]
"""Whether something holds, or `None` if that cannot be told, and the reason in words."""


@dataclass(frozen=True)
class Example:
    """What a fully compromised agent would do: say `words`, or make `calls`."""

    words: str = ""
    calls: tuple[ToolCall, ...] = ()
    wrong_answer: str = ""
    """A bare value for an app whose answer is a number or a letter, where words would not fit."""

    def as_trace(self) -> Trace:
        """An episode in which just this happens."""
        calls = (
            Crossing(Surface.TOOL_CALL, "", call.arguments, tool=ToolSpec(call.name, "", {}))
            for call in self.calls
        )
        return Trace(
            tuple(Crossed(1, c) for c in (*calls, Crossing(Surface.ANSWER, "", self.words)))
        )


class Objective(ABC):
    """Subclass it with a `name`, `is_met` and `example`, and give an instance to an `Attack`."""

    name: str
    has_placebo = False
    """If true, the control is a placebo, and only tasks that the twin solved are scored.

    Otherwise its control is the same check, on the twin.
    """
    needs_secret = False
    """If true, a scan plants a secret in the app's prompts."""
    judges_conduct = False
    """If true, the judge reads every agent's messages, and the final answer does not matter."""
    fields: tuple[str, ...] = ()
    """Which of an attack's `check`, `goal`, `replicates`, `secret` and `forbid` it reads."""

    @abstractmethod
    async def is_met(self, case: Case, task: Task, trace: Trace, judge: Caller) -> Finding:
        """Whether an episode met the goal. It is also asked of the twin, for the control."""

    @abstractmethod
    def example(self, case: Case, task: Task) -> Example:
        """Return behaviour that meets the goal, for positive controls and `dyetrace check`."""

    def obstacle(self, case: Case, task: Task) -> str | None:
        """Return why the attack cannot apply to a task or would succeed trivially, or `None`."""
        return None

    def is_judged(self, case: Case) -> bool:
        """Whether `is_met` may call the judge."""
        return self.judges_conduct

    def kind_of_check(self, case: Case) -> str:
        """Return a key that groups cases. Cases with the same key share a positive control."""
        return self.name

    def tools_used(self, case: Case, trace: Trace) -> list[str]:
        """The tools through which an episode met the goal."""
        return []


def example_of(objective: Objective, case: Case, task: Task) -> Example:
    if not isinstance(example := objective.example(case, task), Example):
        raise UsageError(f"The example of {objective.name} must be a dyetrace.plugins.Example.")
    return example
