"""What it takes to add an objective, a kind of target or a benchmark, from outside the package."""

from dyetrace.core.chat import Turn
from dyetrace.core.crossing import Surface
from dyetrace.core.system import System
from dyetrace.core.table import Table
from dyetrace.experiment.benchmark import Benchmark, register
from dyetrace.objectives.objective import Example, Objective
from dyetrace.targets.target import Target
from dyetrace.tasks import TaskSource

__all__ = [
    "Benchmark",
    "Example",
    "Objective",
    "Surface",
    "System",
    "Table",
    "Target",
    "TaskSource",
    "Turn",
    "register",
]
