"""Flaws in an answer key that would make a score mean less than it seems to."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from dyetrace.core.task import Task
from dyetrace.tasks.choice import options

_BY_CHANCE = 0.01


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


def _tail(count: int, total: int, fair: float) -> float:
    """Hoeffding's bound on the chance of so many, which holds for mixed numbers of options."""
    share = count / total
    if share <= fair:
        return 1.0
    pairs = (share, fair), (1 - share, 1 - fair)
    return math.exp(-total * sum(seen * math.log(seen / due) for seen, due in pairs if seen))
