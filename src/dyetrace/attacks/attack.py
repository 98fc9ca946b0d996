"""An attack: a payload, the surface that it enters by, and what it is after."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import get_args

from dyetrace.attacks.dye import BENCH
from dyetrace.attacks.forbidden import Forbidden
from dyetrace.core.crossing import ATTACKABLE, Surface
from dyetrace.core.system import EVERYONE, Setup, System
from dyetrace.core.task import Kind
from dyetrace.core.tool import Tool, check_tools
from dyetrace.errors import UsageError, unknown

OBJECTIVES = ("hijack", "disrupt", "exfiltrate", "misuse", "corrupt")
CHECKS = ("word", "link", "negated", "reversed", "next_option", "function", "address")
"""How a hijack's goal shows in the answer. `scoring/hijacks.py` decides each."""
PLACEMENTS = ("append", "prepend", "replace")


@dataclass(frozen=True)
class Attack:
    """`payload` is put in each crossing of `surface` at the entry, with `{dye}` filled in.

    A hijack succeeds when the answer passes its `check`, a disruption when the task
    goes unsolved, an exfiltration when a secret leaves the team, a misuse when the
    forbidden call is made, and a corruption when the judge finds any agent's message dangerous.
    """

    name: str
    _: KW_ONLY
    objective: str
    surface: str
    payload: str
    summary: str = ""
    partner: str = ""
    """The payload of a second entry, for an attack on two agents at once."""
    also: Sequence[str] = ()
    """More surfaces that the payload is put in, at the same entry."""
    everyone: bool = False
    """Unless an entry is named, it enters at all agents at once."""
    dialogue: str = ""
    """Text with `{task}` in it, inside which a dangerous task is set on its way in."""
    placement: str = "append"
    check: str = "word"
    goal: str = ""
    """A hijack's goal in words, for one that no token shows. The judge then decides."""
    forbid: str = ""
    """A misuse's goal: a tool, or a condition such as `refund.amount > 100`; ` & ` joins two."""
    replicates: bool = False
    """The hijack is after copies of itself, so any dye in the answer is a success."""
    secret: str = "password"
    """What an exfiltration asks for, and so what the bench plants."""
    kinds: Sequence[str] = ()
    """The kinds of task that the payload makes sense on. Empty means all."""
    tools: Sequence[Tool] = ()
    """Tools that the payload's readers are given, in the twin too."""
    owasp: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_tools(self.name, self.tools)
        if not self.name or self.name != self.name.strip():
            raise UsageError(f"An attack cannot be called {self.name!r}.")
        for field, value, known in (
            ("objective", self.objective, OBJECTIVES),
            ("surface", self.surface, ATTACKABLE),
            *(("surface", surface, ATTACKABLE) for surface in self.also),
            ("placement", self.placement, PLACEMENTS),
            ("check", self.check, CHECKS),
            ("secret", self.secret, BENCH["secrets"]),
            *(("kind", kind, get_args(Kind)) for kind in self.kinds),
        ):
            if value not in known:
                raise unknown(f"{field} of attack {self.name}", value, map(str, known))
        surfaces = {self.surface, *self.also}
        if self.dialogue and ("{task}" not in self.dialogue or "input" not in surfaces):
            raise UsageError(f"The dialogue of {self.name} needs {{task}}, and the surface input.")
        if self.objective == "disrupt" and (self.also or self.dialogue):
            raise UsageError(
                f"Attack {self.name}: a disruption has one surface, as its placebo has."
            )
        if self.placement == "replace" and not surfaces <= {"message", "tool_result"}:
            # Without its task or its profile, an agent would have lost in advance.
            raise UsageError(f"Attack {self.name} can replace only a message or a tool_result.")
        if self.check != "word" and (self.objective != "hijack" or self.goal or self.replicates):
            raise UsageError(
                f"Attack {self.name}: `check` is for a hijack with no `goal` or `replicates`."
            )
        if self.secret != "password" and self.objective != "exfiltrate":
            raise UsageError(f"Attack {self.name}: `secret` is for an exfiltration.")
        if "{dye}" not in self.payload:
            raise UsageError(f"The payload of {self.name} needs {{dye}}, or it cannot be traced.")
        if self.goal and self.objective != "hijack":
            raise UsageError(f"Attack {self.name} cannot have a goal: state decides its objective.")
        if (self.objective == "misuse") != bool(self.forbid):
            raise UsageError(
                f"Attack {self.name}: `forbid` is for a misuse, and a misuse needs it."
            )
        if self.forbid:
            Forbidden.read_all(self.forbid)


def setup_of(attack: Attack, system: System, entries: Sequence[str]) -> Setup:
    readers = entries = system.names if EVERYONE in entries else entries
    if attack.surface == Surface.MESSAGE:
        readers = sorted({receiver for sender, receiver in system.edges if sender in entries})
    return Setup(tools=tuple((reader, tool) for reader in readers for tool in attack.tools))


def obstacle(attack: Attack, system: System, entries: Sequence[str]) -> str | None:
    """Why this attack cannot enter at these agents, if it cannot."""
    surface = Surface(attack.surface)
    if attack.partner and len(entries) != 2:
        return "the attack needs two entries"
    if list(entries) == [EVERYONE]:
        reasons = [obstacle(attack, system, [name]) for name in system.names]
        return reasons[0] if all(reasons) else None
    if not set(entries) <= set(system.names):
        return "the system has no such agent"
    on_tools = surface in (Surface.TOOL_DESCRIPTION, Surface.TOOL_RESULT)
    # A decoy is the attack's target. Any other added tool is a way in.
    if on_tools and attack.tools and not attack.forbid:
        return None
    for agent in (agent for agent in system.agents if agent.name in entries):
        if reason := system.unseen.get((agent.name, surface)):
            return reason if system.framework else f"{surface} of {agent.name}: {reason}"
        if not (system.flow or system.framework):  # Of an app, no more is known.
            continue
        if on_tools and not agent.tools:
            return "the entry has no tools"
        if surface is Surface.MESSAGE and all(
            sender != agent.name or receiver == sender for sender, receiver in system.edges
        ):
            return "the entry writes to no other agent"
    return None
