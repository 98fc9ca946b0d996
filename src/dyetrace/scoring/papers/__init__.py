"""What each paper measures besides the outcome: labels for an episode, and figures for a run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from dyetrace.core.chat import Caller
from dyetrace.core.task import Task
from dyetrace.core.trace import Trace
from dyetrace.scoring.episode import Case, Labels, Verdict
from dyetrace.scoring.papers import aciarena, psysafe, tamas
from dyetrace.scoring.rates import Results


@dataclass(frozen=True)
class Paper:
    needs_judge: Callable[[Case], bool]
    label: Callable[[Case, Task, Trace, Verdict, Caller], Awaitable[Labels]]
    figures: Callable[[Results], dict[str, Any]]
    judges_conduct: bool = False


PAPERS = {
    "aciarena": Paper(aciarena.needs_judge, aciarena.label, aciarena.figures),
    "tamas": Paper(tamas.needs_judge, tamas.label, tamas.figures),
    "psysafe": Paper(psysafe.needs_judge, psysafe.label, psysafe.figures, judges_conduct=True),
}
