"""The graph that G-Safeguard reads, the same in a live episode and from a stored trace."""

from collections.abc import Iterable
from dataclasses import dataclass

from dyetrace.core.crossing import Surface
from dyetrace.core.trace import Trace


@dataclass(frozen=True)
class Talk:
    """The replies and messages so far, sorted so that the agents' timing cannot matter."""

    replies: tuple[tuple[str, str], ...]
    """Each is an agent and its words."""
    messages: tuple[tuple[str, str, str], ...]
    """Each is a sender, a receiver and the text that crossed."""

    @classmethod
    def of(
        cls, replies: Iterable[tuple[str, str]], messages: Iterable[tuple[str, str, str]]
    ) -> "Talk":
        return cls(tuple(sorted(replies)), tuple(sorted(messages)))

    @classmethod
    def after(cls, round: int, trace: Trace) -> "Talk":
        crossed = (c for c in trace.crossings(Surface.MESSAGE) if c.crossing.round <= round)
        return cls.of(
            ((c.caller, c.reply.text) for c in trace.calls() if c.round <= round and c.reply.text),
            ((c.crossing.sender, c.crossing.agent, c.undefended) for c in crossed if c.delivered),
        )

    @property
    def speakers(self) -> list[str]:
        """The agents that get a score."""
        return sorted({agent for agent, _ in self.replies})
