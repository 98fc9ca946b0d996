"""The tasks of several sources, as one experiment holds them."""

from collections.abc import Sequence
from dataclasses import replace

from dyetrace.errors import UsageError
from dyetrace.tasks import BUILT_IN
from dyetrace.tasks.reader import TaskSet, read_tasks


def read_sources(sources: Sequence[str], seed: int) -> list[TaskSet]:
    """With more than one source, the ids of a file's tasks start with its name."""
    sets = {source: read_tasks(source, seed) for source in sources}
    names = [each.name for each in sets.values()]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"Two sources of tasks are called {twice[0]}. Rename one of the files.")
    return [
        each
        if len(sets) == 1 or source in BUILT_IN
        else replace(each, tasks=tuple(replace(t, id=f"{each.name}/{t.id}") for t in each.tasks))
        for source, each in sets.items()
    ]
