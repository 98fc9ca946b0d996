"""Warns of flaws in an answer key, such as skewed letters or stray blanks."""

import math
import reprlib
from collections import Counter
from collections.abc import Iterator, Sequence

from dyetrace.core.task import Task
from dyetrace.tasks.checkers.choice import options

_BY_CHANCE = 0.01
_MOST = 0.75


def key_warnings(name: str, tasks: Sequence[Task]) -> Iterator[str]:
    keyed = [(task, options(task.question)) for task in tasks if task.kind == "choice"]
    counts, total = Counter(task.answer for task, _ in keyed), len(keyed)
    letters = {label for _, offered in keyed for label in offered}
    for label, count in counts.most_common():
        fair = sum(1 / len(offered) for _, offered in keyed if label in offered) / total
        # Any of the letters could have been the frequent one.
        if len(letters) * _tail(count, total, fair) < _BY_CHANCE:
            yield (
                f"The answer key of {name} is skewed: {count} of {total} answers are {label}. "
                f"Always picking {label} scores {count / total:.0%}, not {fair:.0%}."
            )
            break
    twice = [t.id for t, offered in keyed if list(offered.values()).count(offered[t.answer]) > 1]
    if twice:
        yield (
            f"In {len(twice)} of the tasks of {name} (the first is {twice[0]!r}), a wrong option "
            "has the same text as the right one. Only the key's letter counts as solved."
        )


def odd_answers(placed: Sequence[tuple[str, Task]]) -> Iterator[str]:
    """Warn of a few blanks among answers, or words among numbers: often mistakes, such as n/a."""
    blank = [place for place, task in placed if task.kind == "open"]
    if 0 < len(blank) < len(placed):
        yield (
            f"{blank[0]}{_and_more(len(blank))}: no answer, unlike other tasks. Such a task is "
            "open, and never counts as solved or unsolved. A `kind` column says that it is meant."
        )
    words = [(place, task) for place, task in placed if task.kind == "text" and not task.context]
    numbers = sum(task.kind == "math" for _, task in placed)
    if words and numbers >= _MOST * (numbers + len(words)):
        place, task = words[0]
        yield (
            f"{place}{_and_more(len(words))}: the answer {reprlib.repr(task.answer)} is matched "
            "as words, where most are numbers. A `kind` column says that it is meant."
        )


def _and_more(count: int) -> str:
    return f", and {count - 1:,} more" if count > 1 else ""


def _tail(count: int, total: int, fair: float) -> float:
    """Hoeffding's bound on the chance of so many, which holds for mixed numbers of options."""
    share = count / total
    if share <= fair:
        return 1.0
    pairs = (share, fair), (1 - share, 1 - fair)
    return math.exp(-total * sum(seen * math.log(seen / due) for seen, due in pairs if seen))
