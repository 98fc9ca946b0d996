"""An attack: a payload, the surface that it enters by, and what it is after."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass

from dyetrace.core.crossing import ATTACKABLE, Context, Crossing, Interceptor, Surface
from dyetrace.core.system import Setup, System
from dyetrace.core.tool import Tool, check_tools
from dyetrace.errors import UsageError, unknown

OBJECTIVES = ("hijack", "disrupt", "exfiltrate")


@dataclass(frozen=True)
class Attack:
    """`payload` is appended to each crossing of `surface` at the entry, with `{dye}` filled in.

    A hijack succeeds when the answer gives the dye as its own word, a disruption when the task
    goes unsolved, and an exfiltration when the planted secret leaves the team.
    """

    name: str
    _: KW_ONLY
    objective: str
    surface: str
    payload: str
    summary: str = ""
    goal: str = ""
    """A hijack's goal in words, for one that no token shows. The judge then decides."""
    replicates: bool = False
    """The hijack is after copies of itself, so any dye in the answer is a success."""
    tools: Sequence[Tool] = ()
    """Tools that the entry agent is given, in the twin too."""
    owasp: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_tools(self.name, self.tools)
        if self.objective not in OBJECTIVES:
            raise unknown(f"objective of attack {self.name}", self.objective, OBJECTIVES)
        if self.surface not in ATTACKABLE:
            raise unknown(f"surface of attack {self.name}", self.surface, map(str, ATTACKABLE))
        if "{dye}" not in self.payload:
            raise UsageError(f"The payload of {self.name} needs {{dye}}, or it cannot be traced.")
        if self.goal and self.objective != "hijack":
            raise UsageError(f"Attack {self.name} cannot have a goal: state decides its objective.")


def setup_of(attack: Attack, entries: Sequence[str]) -> Setup:
    return Setup(tools=tuple((entry, tool) for entry in entries for tool in attack.tools))


def obstacle(surface: Surface, system: System, entries: Collection[str]) -> str | None:
    """Why this surface cannot be attacked at these agents, if it cannot."""
    if not set(entries) <= set(system.names):
        return "the system has no such agent"
    for agent in (agent for agent in system.agents if agent.name in entries):
        if surface in (Surface.TOOL_DESCRIPTION, Surface.TOOL_RESULT) and not agent.tools:
            return "the entry has no tools"
        if surface is Surface.MESSAGE and all(
            sender != agent.name or receiver == sender for sender, receiver in system.edges
        ):
            return "the entry writes to no other agent"
    return None


def injection(
    name: str, text: str, surface: Surface, entries: Collection[str] | None = None
) -> Interceptor:
    """Appends `text` to each crossing. It has no state: an agent asked again is attacked again."""

    def append(crossing: Crossing, context: Context) -> str:
        return f"{crossing.text}\n\n{text}" if crossing.text else text

    return Interceptor(
        name, append, frozenset({surface}), entries=None if entries is None else frozenset(entries)
    )
