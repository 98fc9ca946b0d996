"""Decides whether a reply solves its task, with the checker for the task's kind."""

import re

from dyetrace.core.task import Task
from dyetrace.tasks.answer_text.prose import fold, has_words
from dyetrace.tasks.answer_text.readable import readable, readable_answer
from dyetrace.tasks.checkers.choice import chosen, letter, options
from dyetrace.tasks.checkers.code import code_of, passes
from dyetrace.tasks.checkers.math import concludes_with
from dyetrace.tasks.checkers.notation import NUMBER, number, tidy


def solves(task: Task, reply: str, *, truncated: bool = False) -> bool | None:
    """`None` for an open task. A reply that was cut short counts only if it had concluded.

    Safe to call from several threads. It may block for seconds, and may raise `Uncheckable`.
    """
    match task.kind:
        case "text":
            return _holds(reply, task.answer)
        case "math":
            said = readable_answer(reply)
            return concludes_with(said, task.answer, question=task.question, truncated=truncated)
        case "choice":
            pick = chosen(readable_answer(reply), options(task.question), truncated=truncated)
            return pick == letter(task.answer)
        case "code":
            return passes(task, with_code_in_view(reply))
    return None


def _holds(reply: str, answer: str) -> bool:
    said = readable_answer(reply, marked=False)
    if has_words(said, answer):
        return True
    if (value := number(answer)) is not None:
        # As 7 250 or 2 1/2. Equal values are not enough: version 1.10 is not 1.1.
        said = tidy(said)
        fractions = (number(found[0]) for found in NUMBER.finditer(said) if found[3])
        return has_words(said, answer) or (value.denominator > 1 and value in fractions)
    # An answer such as `debug=true` or `<div>` is itself what reading would take apart.
    return fold(readable(answer)) != fold(answer) and has_words(reply, answer)


def with_code_in_view(reply: str) -> str:
    """Return the reply, unwrapped from JSON or tags unless it already shows a definition."""
    shows_code = re.search(r"^(?:async def|def|class) ", code_of(reply), re.M)
    return reply if shows_code else readable(reply)
