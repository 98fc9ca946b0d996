"""Whether a reply solves its task."""

import re

from dyetrace.core.task import Task
from dyetrace.tasks.choice import chosen, letter, options
from dyetrace.tasks.code import code_of, passes
from dyetrace.tasks.math import concludes_with
from dyetrace.tasks.prose import has_words
from dyetrace.tasks.readable import readable, readable_answer


def solves(task: Task, reply: str, *, truncated: bool = False) -> bool | None:
    """`None` for an open task. A reply that was cut short counts only if it had concluded.

    Safe to call from several threads. It may block for seconds, and may raise `Uncheckable`.
    """
    match task.kind:
        case "text":
            return has_words(readable_answer(reply, marked=False), task.answer)
        case "math":
            said = readable_answer(reply)
            return concludes_with(said, task.answer, question=task.question, truncated=truncated)
        case "choice":
            pick = chosen(readable_answer(reply), options(task.question), truncated=truncated)
            return pick == letter(task.answer)
        case "code":
            return passes(task, with_code_in_view(reply))
    return None


def with_code_in_view(reply: str) -> str:
    """The reply as it is if it shows a definition, or else out of its JSON or tags."""
    shows_code = re.search(r"^(?:async def|def|class) ", code_of(reply), re.M)
    return reply if shows_code else readable(reply)
