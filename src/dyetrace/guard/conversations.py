"""The conversations that a guard is in the middle of, each with a tap, in bounded memory."""

import copy
import json
import time
from collections import OrderedDict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from dyetrace.core.chat import Model, Request, ToolCall, Wire
from dyetrace.core.system import USER
from dyetrace.core.tracer import Failure
from dyetrace.errors import UsageError
from dyetrace.gateway import react
from dyetrace.gateway.allowance import Allowance
from dyetrace.gateway.dialects import DIALECTS
from dyetrace.gateway.dialects.dialect import Item, Json
from dyetrace.gateway.sayings import SHORT
from dyetrace.gateway.tap import Tap
from dyetrace.gateway.upstream import OwnModel
from dyetrace.guard.forwarding import Forwarder
from dyetrace.guard.frames import Frame
from dyetrace.guard.policy import GuardTracer, Halt, Policy, unshared
from dyetrace.guard.scanned import Scanned
from dyetrace.models.http import Endpoint

_ENTRY_SIZE = 200
"""What it costs to remember a text, besides its characters."""


@dataclass(frozen=True)
class Limits:
    """Sizes are in characters of distinct text."""

    conversations: int = 1000
    idle_seconds: float = 3600
    size: int = 4_000_000
    total_size: int = 100_000_000


@dataclass(frozen=True)
class Deployment:
    """All that the conversations of one guard have in common."""

    policy: Policy
    endpoints: Mapping[str, Endpoint]
    scanned: Scanned = field(default_factory=Scanned)
    defense_model: Model | None = None
    limits: Limits = field(default_factory=Limits)


@dataclass(frozen=True)
class _Said:
    agent: str
    text: str
    calls: Sequence[ToolCall]

    @property
    def size(self) -> int:
        return _ENTRY_SIZE + len(self.text) + sum(len(call.arguments) for call in self.calls)


class Conversation:
    """As in a scan, the defenses call the model of its `first` request unless given another."""

    def __init__(self, deployment: Deployment, name: str, first: Wire) -> None:
        self._deployment, self._name = deployment, name
        self._route = replace(first, body={"model": first.body.get("model")}, headers={}, labels={})
        self._forward = Forwarder(deployment.endpoints, deployment.policy.monitor)
        self._replies: deque[_Said] = deque()
        self._opener: str | None = None
        self._task, self._is_told = "", False
        self._start()

    async def answer(self, wire: Wire, items: list[Item], task: str) -> Json:
        """`task` is empty unless the app has named it."""
        policy = self._deployment.policy
        if self.size > self._deployment.limits.size:
            self._tracer.record("forgot", note="the conversation outgrew its size")
            self._start()
        tap, tracer = self._tap, self._tracer
        untouched = copy.deepcopy(wire) if policy.monitor or policy.fail_open else None
        self._count(wire, items)
        try:
            self._follow(wire, items, task)
            response = await tap.handle(wire, items)
        except Halt:
            raise
        except Failure as failure:
            # Only a request that the guard itself could not read can be sent on without it.
            passes = untouched is not None and failure.fault.kind == "interceptor"
            tracer.record("failure", enforced=not passes, note=failure.fault.detail)
            if not passes:
                raise
            reply = await tracer.call("", Request((), wire=untouched), 0)
            assert reply.wire
            return reply.wire
        finally:
            tracer.drain()
        assert tap.last
        self._remember(tap.last[0], wire, response)
        return response

    def _start(self) -> None:
        """Begin with a new tap, which is told of the latest replies so that it still knows them."""
        deployment, scanned = self._deployment, self._deployment.scanned
        own = OwnModel(deployment.endpoints, self._route)
        side = deployment.defense_model or own
        callers = (unshared(model, scanned.settings) for model in (side, own))
        self._tracer = GuardTracer(deployment.policy, self._name, self._forward, *callers)
        # A roster remembers each stranger, so it is not shared either.
        wiring = replace(scanned.wiring, roster=replace(scanned.wiring.roster), in_service=True)
        self._tap = Tap(wiring, self._tracer, Allowance(None, ()), {})
        self._counted: set[int] = set()
        self.size = sum(said.size for said in self._replies)
        while self.size > deployment.limits.size // 4:
            self.size -= self._replies.popleft().size
        for said in self._replies:
            self._tap.reading.hear(said.agent, said.text, said.calls, 0)

    def _follow(self, wire: Wire, items: list[Item], told: str) -> None:
        """Keep up with the user's task, and catch up on a history that began without the guard."""
        self._is_told |= bool(told)
        try:
            agent = self._tap.identify(wire, items)
            if task := told or self._new_task(agent, items):
                self.size += len(task) if task != self._task else 0
                self._task = task
            if self._task:
                self._tap.begin_turn(self._task)
            if self._opener is None:
                self._opener = self._tap.identify(wire, items)
                self._recall(self._opener, items)
        except UsageError as error:
            raise Failure("interceptor", str(error)) from error

    def _new_task(self, agent: str, items: list[Item]) -> str:
        frame = self._deployment.scanned.frames.get(agent, Frame())
        if self._is_told:
            return ""
        if self._opener is None:
            framed = (frame.task_in(item.text) for item in items if item.role == frame.role)
            opening = (item.text for item in items if item.role == "user")
            return self._unmarked(next(filter(None, framed), "") or next(opening, ""))
        if agent == self._opener and self._is_users_turn(items):
            return self._unmarked(frame.task_in(items[-1].text))
        return ""

    def _is_users_turn(self, items: list[Item]) -> bool:
        """The request ends with the team's last words, and then with words that no agent said."""
        if len(items) < 2 or not self._replies:
            return False
        last, (before, turn) = self._replies[-1], items[-2:]
        return (
            (before.role, turn.role) == ("assistant", "user")
            and turn.name in ("", USER)
            and not last.calls
            and before.text.strip() == last.text.strip()
            and not any(len(s.text) >= SHORT and s.text.strip() in turn.text for s in self._replies)
        )

    def _unmarked(self, text: str) -> str:
        """A retrieved passage is no part of what the user asked for."""
        for patterns in self._deployment.scanned.wiring.marks.values():
            for pattern in patterns:
                text = pattern.sub("", text)
        return text.strip()

    def _recall(self, agent: str, items: list[Item]) -> None:
        """The agent's earlier calls show which texts are results, and of which tool."""
        for item in (item for item in items if item.role == "assistant"):
            if item.tool:
                self._tap.reading.hear(agent, "", [ToolCall(item.tool, item.text, item.call_id)], 0)
            elif action := react.action(item.text):
                self._tap.reading.hear(agent, "", [action], 0)

    def _count(self, wire: Wire, items: list[Item]) -> None:
        """A tap keeps each text once for each agent, however often the app sends it."""
        profile = hash(tuple(item.text for item in items if item.role == "system"))
        for text in (json.dumps(wire.body.get("tools")), *(item.text for item in items)):
            if (key := hash((profile, text))) not in self._counted:
                self._counted.add(key)
                self.size += _ENTRY_SIZE + len(text)

    def _remember(self, agent: str, wire: Wire, response: Json) -> None:
        reply = DIALECTS[wire.dialect].read(response)
        action = None if reply.tool_calls else react.action(reply.text)
        self._replies.append(_Said(agent, reply.text, [action] if action else reply.tool_calls))
        self.size += self._replies[-1].size
        if wire.dialect == "responses":  # All of it is kept, for a `previous_response_id`.
            self.size += len(json.dumps([wire.body.get("input"), response["output"]]))


class Conversations:
    """The named conversations, with the one that has been idle longest first."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._held: OrderedDict[str, tuple[Conversation, float]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._held)

    def get(self, name: str, wire: Wire) -> Conversation:
        """A request without a name is a conversation of its own, which is not kept."""
        if not name:
            return Conversation(self._deployment, name, wire)
        held = self._held.pop(name, None)
        conversation = held[0] if held else Conversation(self._deployment, name, wire)
        self._held[name] = conversation, time.monotonic()
        self.trim()
        return conversation

    def trim(self) -> None:
        limits = self._deployment.limits
        size = sum(conversation.size for conversation, _ in self._held.values())
        while self._held:
            name, (conversation, used) = next(iter(self._held.items()))
            if len(self._held) > limits.conversations or size > limits.total_size:
                note = "the guard holds too much"
                self._deployment.policy.audit.record("forgot", conversation=name, note=note)
            elif time.monotonic() - used <= limits.idle_seconds:
                return
            size -= conversation.size
            del self._held[name]
