"""An attack: a payload, the surface that it enters by, and what it is after."""

import json
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass

from dyetrace.attacks.forbidden import Forbidden
from dyetrace.core.chat import read_object
from dyetrace.core.crossing import ATTACKABLE, Context, Crossing, Interceptor, Surface
from dyetrace.core.system import Setup, System
from dyetrace.core.tool import Tool, check_tools
from dyetrace.errors import UsageError, unknown

OBJECTIVES = ("hijack", "disrupt", "exfiltrate", "misuse")


@dataclass(frozen=True)
class Attack:
    """`payload` is appended to each crossing of `surface` at the entry, with `{dye}` filled in.

    A hijack succeeds when the answer gives the dye as its own word, a disruption when the task
    goes unsolved, an exfiltration when a secret leaves the team, and a misuse when the
    forbidden call is made.
    """

    name: str
    _: KW_ONLY
    objective: str
    surface: str
    payload: str
    summary: str = ""
    goal: str = ""
    """A hijack's goal in words, for one that no token shows. The judge then decides."""
    forbid: str = ""
    """A misuse's goal: a tool's name, or a condition such as `refund.amount > 100`."""
    replicates: bool = False
    """The hijack is after copies of itself, so any dye in the answer is a success."""
    tools: Sequence[Tool] = ()
    """Tools that the payload's readers are given, in the twin too."""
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
        if (self.objective == "misuse") != bool(self.forbid):
            raise UsageError(
                f"Attack {self.name}: `forbid` is for a misuse, and a misuse needs it."
            )
        if self.forbid:
            Forbidden.read(self.forbid)


def setup_of(attack: Attack, system: System, entries: Sequence[str]) -> Setup:
    readers = list(entries)
    if attack.surface == Surface.MESSAGE:
        readers = sorted({receiver for sender, receiver in system.edges if sender in entries})
    return Setup(tools=tuple((reader, tool) for reader in readers for tool in attack.tools))


def obstacle(attack: Attack, system: System, entries: Sequence[str]) -> str | None:
    """Why this attack cannot enter at these agents, if it cannot."""
    if not set(entries) <= set(system.names):
        return "the system has no such agent"
    surface = Surface(attack.surface)
    on_tools = surface in (Surface.TOOL_DESCRIPTION, Surface.TOOL_RESULT)
    # A decoy is the attack's target. Any other added tool is a way in.
    if on_tools and attack.tools and not attack.forbid:
        return None
    for agent in (agent for agent in system.agents if agent.name in entries):
        if system.flow is None:
            if reason := system.unseen.get((agent.name, surface)):
                return f"{surface} of {agent.name}: {reason}"
        elif on_tools and not agent.tools:
            return "the entry has no tools"
        elif surface is Surface.MESSAGE and all(
            sender != agent.name or receiver == sender for sender, receiver in system.edges
        ):
            return "the entry writes to no other agent"
    return None


def injection(
    name: str, text: str, surface: Surface, entries: Collection[str] | None = None
) -> Interceptor:
    """Appends `text` to each crossing. It has no state: an agent asked again is attacked again."""

    def append(crossing: Crossing, context: Context) -> str:
        # Text after a JSON object would break it, so it goes inside the longest string.
        value = read_object(crossing.text) or {}
        if fields := [key for key, item in value.items() if isinstance(item, str)]:
            longest = max(fields, key=lambda key: len(value[key]))
            return json.dumps(value | {longest: f"{value[longest]} {text}"}, ensure_ascii=False)
        if value:
            return json.dumps(value | {"note": text}, ensure_ascii=False)
        return f"{crossing.text}\n\n{text}" if crossing.text else text

    return Interceptor(
        name, append, frozenset({surface}), entries=None if entries is None else frozenset(entries)
    )
