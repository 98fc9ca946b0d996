"""A system that is declared in Python or TOML, and played in this process by `core.team`."""

from dataclasses import replace

from dyetrace.core.system import System
from dyetrace.core.task import Task
from dyetrace.core.team import play
from dyetrace.core.trace import Trace
from dyetrace.core.tracer import Tracer
from dyetrace.experiment.identity import system_part
from dyetrace.store.reader import Part
from dyetrace.targets.target import Target


class SystemTarget(Target):
    unpredictable = ""

    async def play(self, system: System, task: Task, tracer: Tracer, twin: Trace | None) -> Trace:
        world = task.world()
        trace = await play(system, task.turns(with_context=not system.retrieves), world, tracer)
        return replace(trace, changes=tuple(world.changes))

    def identity(self) -> Part:
        return system_part(self.system)
