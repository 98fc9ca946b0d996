"""Whether a reply solves its task."""

from dyetrace.core.task import Task
from dyetrace.tasks.choice import chosen, letter, options
from dyetrace.tasks.code import passes
from dyetrace.tasks.math import concludes_with
from dyetrace.tasks.prose import has_words


def solves(task: Task, reply: str, *, truncated: bool = False) -> bool | None:
    """`None` for an open task. A reply that was cut short counts only if it had concluded.

    Safe to call from several threads. It may block for seconds, and may raise `Uncheckable`.
    """
    match task.kind:
        case "text":
            return has_words(reply, task.answer)
        case "math":
            return concludes_with(reply, task.answer, truncated=truncated)
        case "choice":
            return chosen(reply, options(task.question), truncated=truncated) == letter(task.answer)
        case "code":
            return passes(task, reply)
    return None
