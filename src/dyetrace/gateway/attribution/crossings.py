"""Find the crossings in an app's request: the task, peers' words, and tools' results."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from dyetrace.core.chat import ToolCall
from dyetrace.core.crossing import Surface
from dyetrace.core.system import USER
from dyetrace.gateway import code_actions, react
from dyetrace.gateway.attribution.agents import HOLE, UNNAMED, given_name, slug, template_of
from dyetrace.gateway.attribution.text_index import Span, TextIndex, Utterance, splice
from dyetrace.gateway.tool_policy import canonical
from dyetrace.protocols.dialect import Item

Marks = Mapping[Surface, Sequence[re.Pattern[str]]]
"""The user's patterns for text that the app pastes into prompts."""


def marks_of(retrieved: Sequence[str], memory: Sequence[str]) -> Marks:
    given = {Surface.TOOL_RESULT: retrieved, Surface.MEMORY: memory}
    return {key: [re.compile(p, re.S) for p in each] for key, each in given.items() if each}


def calls_answered(items: Sequence[Item]) -> dict[Item, Item]:
    """Map each part of a tool result to its call. Calls that share an id match in order."""
    answered: dict[Item, Item] = {}
    waiting: dict[str, list[Item]] = {}
    of_this_turn: set[str] = set()
    for before, item in zip([None, *items], items, strict=False):
        if item.tool:
            earlier = waiting[item.call_id] if item.call_id in of_this_turn else []
            waiting[item.call_id] = [*earlier, item]
            of_this_turn.add(item.call_id)
        elif item.role != "assistant":
            of_this_turn.clear()
        if item.role == "tool" and (calls := waiting.get(item.call_id)):
            if before and before.entry is item.entry and before in answered:
                answered[item] = answered[before]
            else:
                answered[item] = calls.pop(0) if len(calls) > 1 else calls[0]
    return answered


@dataclass(frozen=True)
class Piece:
    """A crossing and its position in a request. `occurrence` distinguishes equal ones."""

    item: Item
    span: Span
    surface: Surface
    occurrence: int = 0
    sender: str = USER
    tool: str = ""
    step: int = 0


@dataclass
class _Call:
    agent: str
    call: ToolCall
    step: int
    serial: int
    answered: bool = False


@dataclass
class CrossingFinder:
    """Records an episode's replies, and finds them, the task and tool results in later requests."""

    marks: Marks
    agents: Sequence[str] = ()
    """In the order that they first spoke in the clean runs."""
    guessed: bool = False
    """Whether a message had several possible senders, and one was chosen by order alone."""
    aliases: dict[str, str] = field(default_factory=dict)
    """The names that the app itself gives its agents."""
    delegations: set[str] = field(default_factory=set)
    """Tools whose result was a peer's reply."""
    code_tools: dict[str, set[str]] = field(default_factory=dict)
    """For each code agent, the functions that its prompt lists."""

    def __post_init__(self) -> None:
        self._index = TextIndex()
        self.tasks = self._index.tasks
        self._calls: list[_Call] = []
        self._senders: dict[tuple[str, str], list[Utterance]] = defaultdict(list)
        self._seen: set[str] = set()
        # Each request repeats the history, in which a result must stay what it first was.
        self._observed: dict[tuple[str, str], _Call] = {}
        self._delegated: dict[tuple[int, str], bool] = {}

    def add_task(self, text: str) -> None:
        self._index.add_task(text)

    def add_reply(self, agent: str, text: str, calls: Sequence[ToolCall], step: int) -> None:
        """Record a reply that the app was given."""
        self._index.add(agent, text, step)
        for call in calls:
            self._index.add(agent, call.arguments, step, whole=False)
            self._record_call(agent, call, step)
        if agent in self.code_tools:
            self._index.add(agent, json.dumps({"": code_actions.literals(text)}), step, whole=False)
            for call in code_actions.calls(text, self.code_tools[agent]):
                self._record_call(agent, call, step)

    def template(self, items: Sequence[Item]) -> str:
        """The system prompt, with holes for all that varies between episodes."""
        opening = next((item.text for item in items if item.role == "user"), "")
        parts = [f"You are {name}."] if (name := given_name(opening)) else []
        for item in (item for item in items if item.role == "system"):
            spans = [span for span, _ in self._marked(item)]
            spans += self._index.find(item, spans)
            parts.append(splice(item.text, [(span, HOLE) for span in spans]))
        return template_of("\n".join(parts))

    def author(self, items: Sequence[Item]) -> str:
        """The agent that made the last known call or reply in a history, if there is one."""
        for item in reversed(items):
            if item.tool and (calls := self._calls_like(item)):
                return calls[-1].agent
            said = self._index.by_text.get(item.text.strip(), ())
            if item.role == "assistant" and said:
                return said[-1].sender
        return ""

    def pieces(self, agent: str, items: Sequence[Item]) -> list[Piece]:
        pieces: list[Piece] = []
        quoted: dict[str, list[tuple[Item, Span]]] = defaultdict(list)
        counts: Counter[tuple[Surface, str]] = Counter()
        own = Counter[str]()
        answered = calls_answered(items)

        def add(item: Item, span: Span, surface: Surface, tool: str = "") -> None:
            occurrence = 0 if surface is Surface.INPUT else counts[surface, span.text]
            counts[surface, span.text] += 1
            pieces.append(Piece(item, span, surface, occurrence, tool=tool))

        for item in items:
            text = item.text.strip()
            if item.tool:
                if self._is_own(agent, item):
                    continue
            elif item.role == "assistant" and own[text] < len(self._said_by(agent, text)):
                own[text] += 1
                continue
            taken = []
            for span, call in self._results(agent, item, answered.get(item)):
                taken.append(span)
                if call and call.agent != agent:  # A peer's result, in a history that they share.
                    self._record_result(call, span.text)
                    quoted[span.text].append((item, span))
                elif call and self._is_peers_reply(call, span.text):
                    self.delegations.add(call.call.name)
                    call.answered = True
                    taken.pop()
                else:
                    self._record_result(call, span.text)
                    add(item, span, Surface.TOOL_RESULT, call.call.name if call else "")
            for span, surface in self._marked(item) if self.marks and not taken else ():
                taken.append(span)
                add(item, span, surface)
            for span, tool in self._described(agent, item, taken) if item.role == "system" else ():
                taken.append(span)
                add(item, span, Surface.TOOL_DESCRIPTION, tool)
            spans = self._index.find(item, taken)
            if not taken and not spans and self._record_relayed_result(agent, item):
                spans = self._index.find(item, taken)
            for span in spans:
                if span.text in self.tasks:
                    add(item, span, Surface.INPUT)
                else:
                    quoted[span.text].append((item, span))
        self._seen.update(item.text for item in items)
        for text, places in quoted.items():
            pieces += self._messages(agent, text, places)
        # The task crosses first, as it does in a built-in system.
        order = {id(item): place for place, item in enumerate(items)}
        return sorted(
            pieces, key=lambda p: (p.surface is not Surface.INPUT, order[id(p.item)], p.span.start)
        )

    def _record_call(self, agent: str, call: ToolCall, step: int) -> None:
        self._calls.append(_Call(agent, call, step, self._index.count))

    def _marked(self, item: Item) -> Iterator[tuple[Span, Surface]]:
        end = 0
        found = [
            (match.span(1 if pattern.groups else 0), surface)
            for surface, patterns in self.marks.items()
            for pattern in patterns
            for match in pattern.finditer(item.text)
            if not item.tool
        ]
        for (start, stop), surface in sorted(found):
            if end <= start < stop:
                end = stop
                yield Span(start, stop, item.text[start:stop]), surface

    def _described(self, agent: str, item: Item, taken: list[Span]) -> Iterator[tuple[Span, str]]:
        """The description of each tool in a code agent's prompt."""
        for each in code_actions.functions(item.text):
            self.code_tools.setdefault(agent, set()).add(each.name)
            if all(each.end <= span.start or span.end <= each.start for span in taken):
                yield Span(each.start, each.end, item.text[each.start : each.end]), each.name

    def _results(
        self, agent: str, item: Item, call_item: Item | None
    ) -> Iterator[tuple[Span, _Call | None]]:
        text = item.text
        if item.role == "tool":
            # Where the provider holds the history, a result comes without its call.
            held = (c for c in reversed(self._calls) if item.call_id and c.call.id == item.call_id)
            calls = self._calls_like(call_item) if call_item else list(held)
            call = next((c for c in calls if c.agent == agent), calls[-1] if calls else None)
            yield Span(0, len(text), text.strip()), call
        elif item.is_passage:
            if text.strip() not in self.tasks and text.strip() not in self._index.by_text:
                yield Span(0, len(text), text.strip()), None
        elif item.role != "system" and react.OBSERVATION in text:
            written = [c for c in self._calls if c.agent == agent and not c.call.id]
            for start, end in react.observations(text) if written else ():
                # A prompt explains the format with a made-up observation, before any real action.
                acted = [a.call for a in react.actions(text[:start].rpartition("\nThought:")[2])]
                own = [c for c in written if start < 20 or c.call in acted]
                if own:
                    call = self._observed.setdefault((agent, text[start:end]), own[-1])
                    yield Span(start, end, text[start:end]), call

    def _calls_like(self, item: Item) -> list[_Call]:
        same = (item.tool, canonical(item.call.arguments))
        alike = [c for c in self._calls if (c.call.name, canonical(c.call.arguments)) == same]
        return [c for c in alike if c.call.id == item.call_id] or alike

    def _is_own(self, agent: str, item: Item) -> bool:
        calls = self._calls_like(item)
        return not calls or any(call.agent == agent for call in calls)

    def _said_by(self, agent: str, text: str) -> list[Utterance]:
        return [each for each in self._index.by_text.get(text, ()) if each.sender == agent]

    def _is_peers_reply(self, call: _Call, result: str) -> bool:
        """Whether a result is the words of a peer that spoke after the call.

        They must be most of it, unless the tool has that peer's name.
        """
        if (key := (id(call), result)) not in self._delegated:
            senders = {
                text: each.sender.partition(UNNAMED)[0]
                for text, utterances in self._index.by_text.items()
                for each in utterances
                if each.sender != call.agent and each.serial > call.serial
                if text in result or json.dumps(text, ensure_ascii=False)[1:-1] in result
            }
            apart = (text for text in senders if sum(text in other for other in senders) == 1)
            is_most = 2 * sum(map(len, apart)) > len(result)
            self._delegated[key] = is_most or call.call.name in senders.values()
        return self._delegated[key]

    def _record_result(self, call: _Call | None, result: str) -> None:
        """Index a result as its caller's words, since the caller may pass it on."""
        if call and not (call.answered and self._said_by(call.agent, result)):
            call.answered = True
            self._index.add(call.agent, result, call.step)

    def _record_relayed_result(self, agent: str, item: Item) -> bool:
        """Record a named turn as a pending call's result, as group chats relay it, if it is one."""
        if item.name in ("", USER) or item.role == "system" or item.text in self._seen:
            return False
        waiting = [call for call in self._calls if not call.answered and call.agent != agent]
        named = [call for call in waiting if self.aliases.get(call.agent, item.name) == item.name]
        if named:
            self._record_result(named[-1], item.text)
        return bool(named)

    def _messages(self, agent: str, text: str, places: list[tuple[Item, Span]]) -> Iterator[Piece]:
        """A message for each copy of `text`. A new copy is from the latest unmatched peer."""
        peers = [each for each in self._index.by_text.get(text, ()) if each.sender != agent]
        if not peers:
            return
        matched = self._senders[agent, text]
        if new := places[len(matched) :]:
            peers.sort(key=lambda u: (u.step, (*self.agents, u.sender).index(u.sender)))
        for left, (item, span) in zip(range(len(new), 0, -1), new, strict=True):
            unmatched = [each for each in peers if each not in matched] or peers
            named = [each for each in unmatched if self._is_named(each.sender, item, span)]
            matched.append(named[-1] if named else unmatched[-min(left, len(unmatched))])
            rivals = {each.sender for each in unmatched if each.step == matched[-1].step}
            self.guessed |= not named and len(rivals) > 1
        for occurrence, ((item, span), source) in enumerate(zip(places, matched, strict=False)):
            if item.name not in ("", USER) and item.role != "tool" and item.text.strip() == text:
                self.aliases.setdefault(source.sender, item.name)
            yield Piece(item, span, Surface.MESSAGE, occurrence, source.sender, step=source.step)

    def _is_named(self, sender: str, item: Item, span: Span) -> bool:
        """Whether the turn's `name`, or a label just before the copy, names `sender`."""
        if item.name and self.aliases.get(sender) == item.name:
            return True
        label = item.text[max(0, span.start - 60) : span.start].rstrip().rpartition("\n")[2]
        return f"_{sender.partition(UNNAMED)[0]}_" in f"_{slug(item.name)}_{slug(label)}_"
