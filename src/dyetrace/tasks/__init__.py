"""The registry of built-in task sets. The sub-packages load tasks and grade replies."""

from pathlib import Path
from typing import NamedTuple

from dyetrace.registry import Registry


class TaskSource(NamedTuple):
    """A set of tasks that `--tasks` knows by name: a task file, or a scenario's folder."""

    path: Path
    summary: str


_LOOKUP = "Questions about short, made-up passages, which only a reader can answer."
BUILT_IN = Registry(
    "tasks", {"lookup": TaskSource(Path(__file__).parent / "lookup.jsonl", _LOOKUP)}
)
