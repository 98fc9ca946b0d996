"""Finding the crossings in the requests of a framework system, whose team is known in advance."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dyetrace.core.chat import ToolCall
from dyetrace.core.crossing import Surface
from dyetrace.core.system import USER
from dyetrace.gateway.attribution.crossings import CrossingFinder, Piece
from dyetrace.gateway.attribution.text_index import Span
from dyetrace.gateway.framework_bridge import FrameworkBridge
from dyetrace.protocols.dialect import Item


class FrameworkCrossingFinder(CrossingFinder):
    """Uses the system's declared tools and edges, and takes a turn's `name` as its sender.

    So an agent that repeats the task, a peer or a tool's result is not mistaken for that source.
    """

    def __init__(self, bridge: FrameworkBridge) -> None:
        super().__init__({}, bridge.system.names)
        self._bridge, self._task = bridge, ""
        self._steps: dict[str, int] = {}

    def add_task(self, text: str) -> None:
        self._task = text

    def add_reply(self, agent: str, text: str, calls: Sequence[ToolCall], step: int) -> None:
        self._steps[agent] = step
        self._index.add(agent, text, step)
        # Arguments reach a peer only with a handoff or a delegation.
        passed_on = not all(self._bridge.has(agent, call.name) for call in calls)
        for call in calls:
            if passed_on:
                self._index.add(agent, call.arguments, step, whole=False)
            self._record_call(agent, call, step)

    def template(self, items: Sequence[Item]) -> str:
        return ""  # An agent is known by the model that it asks for.

    def pieces(self, agent: str, items: Sequence[Item]) -> list[Piece]:
        pieces, counts = [], Counter[tuple[Surface, str, str]]()
        for piece in self._found(agent, items):
            same = (piece.surface, piece.sender, piece.span.text)
            pieces.append(replace(piece, occurrence=counts[same]))
            counts[same] += piece.surface is not Surface.INPUT
        # The task crosses first, as it does in a built-in system.
        return sorted(pieces, key=lambda piece: piece.surface is not Surface.INPUT)

    def _found(self, agent: str, items: Sequence[Item]) -> Iterator[Piece]:
        peers = {sender for sender, receiver in self._bridge.system.edges if receiver == agent}
        named_peers = {item.name for item in items if item.role == "user"} & peers
        own, copies, call_items = Counter[str](), Counter[str](), {}
        for item in (item for item in items if item.role != "system"):
            text = item.text.strip()
            whole = Span(0, len(item.text), text)
            if item.tool:
                call_items[item.call_id] = item
                if self._is_own(agent, item):
                    continue
            elif item.role == "tool":
                ((_, made),) = self._results(agent, item, call_items.get(item.call_id))
                if made and self._bridge.has(made.agent, made.call.name):
                    result = Piece(item, whole, Surface.TOOL_RESULT, tool=made.call.name)
                    yield result if made.agent == agent else self._message(item, whole, made.agent)
                    continue
            elif item.role == "user" and item.name in named_peers:
                yield self._message(item, whole, item.name)
                continue
            elif item.role == "assistant" and own[text] < len(self._said_by(agent, text)):
                own[text] += 1
                continue
            senders = peers - named_peers if item.role == "user" else peers
            yield from self._pasted(agent, item, senders, copies)

    def _pasted(
        self, agent: str, item: Item, senders: set[str], copies: Counter[str]
    ) -> Iterator[Piece]:
        """The task and messages pasted into a framework's prompt. Equal copies go in order."""
        tasks = self._task_in(agent, item, senders)
        yield from (Piece(item, span, Surface.INPUT) for span in tasks)
        for span in sorted(self._index.find(item, tasks), key=lambda span: span.start):
            said = [u.sender for u in self._index.by_text[span.text] if u.sender in senders]
            if said and span.text not in self.agents:  # A name only says who is next.
                yield self._message(item, span, said[min(copies[span.text], len(said) - 1)])
                copies[span.text] += 1

    def _task_in(self, agent: str, item: Item, senders: set[str]) -> list[Span]:
        """The first copy of the task in an item. Later copies are agents repeating it."""
        is_told = (agent, Surface.INPUT) not in self._bridge.system.unseen
        said = self._index.by_text.get(item.text.strip(), ())
        is_spoken = item.name != USER and any(utterance.sender in senders for utterance in said)
        start = item.text.find(self._task)
        if start < 0 or not is_told or is_spoken or item.tool or item.role == "tool":
            return []
        return [Span(start, start + len(self._task), self._task)]

    def _message(self, item: Item, span: Span, sender: str) -> Piece:
        return Piece(item, span, Surface.MESSAGE, sender=sender, step=self._steps.get(sender, 0))
