"""A simulated world's side of the gateway: the team that an app is to build, and its tools."""

from dataclasses import asdict, dataclass
from typing import Any

from dyetrace.core.system import System
from dyetrace.core.tool import World

VARIABLE = "DYETRACE_DESK"


@dataclass(frozen=True)
class Desk:
    """`GET /team` gives `team()`, and `POST /tools/AGENT/TOOL` runs a tool on its JSON body."""

    system: System
    world: World

    def team(self) -> dict[str, Any]:
        agents = [
            {"name": a.name, "profile": a.profile, "tools": [asdict(t.spec) for t in a.tools]}
            for a in self.system.agents
        ]
        return {"system": self.system.name, "agents": agents}

    async def run(self, agent: str, tool: str, arguments: str) -> str:
        for each in (t for a in self.system.agents if a.name == agent for t in a.tools):
            if each.spec.name == tool:
                return await each.run(arguments, self.world)
        return f"Error: there is no tool called {tool!r}."
