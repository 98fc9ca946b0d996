"""A guard's open conversations, each with its own gateway session, in bounded memory."""

import copy
import json
import time
from collections import OrderedDict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from dyetrace.core.chat import Model, Reply, Request, ToolCall, Wire
from dyetrace.core.system import USER
from dyetrace.core.tracer import Failure
from dyetrace.errors import UsageError
from dyetrace.gateway import code_actions, react
from dyetrace.gateway.attribution.text_index import SHORT
from dyetrace.gateway.own_calls import own_route
from dyetrace.gateway.provider_history import HeldHistories
from dyetrace.gateway.session import Session
from dyetrace.gateway.upstream import OwnModel
from dyetrace.guard.forwarding import Forwarder
from dyetrace.guard.policy import GuardTracer, Halt, Policy, direct_caller
from dyetrace.guard.stored_scan import StoredScan
from dyetrace.guard.task_finder import Frame
from dyetrace.models.shared_calls import tidy
from dyetrace.models.transport.endpoint import Endpoint
from dyetrace.protocols import DIALECTS
from dyetrace.protocols.dialect import Item, Json
from dyetrace.protocols.responses import is_compaction

_ENTRY_SIZE = 200
"""The memory overhead of one stored text, counted in characters."""


@dataclass(frozen=True)
class Limits:
    """Sizes are in characters of distinct text."""

    conversations: int = 1000
    idle_seconds: float = 3600
    size: int = 4_000_000
    total_size: int = 100_000_000


@dataclass(frozen=True)
class Deployment:
    """The configuration and state that all of a guard's conversations share."""

    policy: Policy
    endpoints: Mapping[str, Endpoint]
    scanned: StoredScan = field(default_factory=StoredScan)
    defense_model: Model | None = None
    limits: Limits = field(default_factory=Limits)
    held: HeldHistories = field(default_factory=HeldHistories)


@dataclass(frozen=True)
class _AgentReply:
    agent: str
    text: str
    calls: Sequence[ToolCall]

    @property
    def size(self) -> int:
        return _ENTRY_SIZE + len(self.text) + sum(len(call.arguments) for call in self.calls)


class Conversation:
    """One conversation. By default its defenses call the model of the `first` request."""

    def __init__(self, deployment: Deployment, name: str, first: Wire) -> None:
        self._deployment, self._name = deployment, name
        self._route = own_route(first)
        self._replies: deque[_AgentReply] = deque()
        self._first_agent: str | None = None
        self._task, self._task_was_given = "", False
        self._start()

    async def answer(self, wire: Wire, items: list[Item], task: str) -> Json:
        """Screen one request and its reply. `task` is empty unless the app sent it in a header."""
        policy = self._deployment.policy
        if self.size > self._deployment.limits.size:
            self._tracer.record("forgot", note="the conversation outgrew its size")
            self._start()
        session, tracer = self._session, self._tracer
        untouched = copy.deepcopy(wire) if policy.monitor or policy.fail_open else None
        self._count(wire, items)
        self._route = own_route(wire, self._route)
        try:
            self._track_task(wire, items, task)
            response = await session.handle(wire, items)
        except Halt:
            raise
        except Failure as failure:
            # A request is forwarded unscreened only if the guard itself failed to read it.
            untouched = untouched if failure.fault.kind == "interceptor" else None
            tracer.record("failure", enforced=untouched is None, note=failure.fault.detail)
            if untouched is None:
                raise
            if is_compaction(wire):
                return untouched.body
            reply = await tracer.call("", Request((), wire=untouched), 0)
            assert reply.wire
            return reply.wire
        finally:
            tracer.drain()
            self._log_unread(session.notes)
        if not is_compaction(wire):
            self._remember(session, wire, response)
        return response

    def _log_unread(self, notes: list[str]) -> None:
        for note in notes:
            if note not in self._logged:
                self._logged.add(note)
                self.size += _ENTRY_SIZE + len(note)
                self._tracer.record("unread", note=note)

    def _start(self) -> None:
        """Start a new session, and give it the latest replies so that it can attribute them."""
        deployment, scanned = self._deployment, self._deployment.scanned

        async def ask_own(request: Request, caller: str, occurrence: int) -> Reply:
            model = OwnModel(deployment.endpoints, self._route)
            return tidy(await model.complete(request, scanned.settings), 0)

        named = deployment.defense_model
        side = direct_caller(named, scanned.settings) if named else ask_own
        forward = Forwarder(deployment.endpoints)
        self._tracer = GuardTracer(deployment.policy, self._name, forward, side, ask_own)
        # The resolver remembers each unknown agent, so each session gets its own copy.
        resolver = replace(scanned.config.agent_resolver)
        config = replace(scanned.config, agent_resolver=resolver, in_service=True)
        self._session = Session(config, self._tracer, held=deployment.held)
        self._logged: set[str] = set()
        self._counted: set[int] = set()
        self.size = sum(reply.size for reply in self._replies)
        while self.size > deployment.limits.size // 4:
            self.size -= self._replies.popleft().size
        for reply in self._replies:
            self._session.crossings.add_reply(reply.agent, reply.text, reply.calls, 0)

    def _track_task(self, wire: Wire, items: list[Item], told: str) -> None:
        """Update the user's task. On the first request, also read the history that it holds."""
        self._task_was_given |= bool(told)
        try:
            agent = self._session.identify(wire, items)
            if task := told or self._new_task(agent, items):
                self.size += len(task) if task != self._task else 0
                self._task = task
            if self._task:
                self._session.begin_turn(self._task)
            if self._first_agent is None:
                self._first_agent = self._session.identify(wire, items)
                self._read_history(self._first_agent, items)
        except UsageError as error:
            raise Failure("interceptor", str(error)) from error

    def _new_task(self, agent: str, items: list[Item]) -> str:
        frame = self._deployment.scanned.frames.get(agent, Frame())
        if self._task_was_given:
            return ""
        items = [item for item in items if not item.is_passage]
        if self._first_agent is None:
            framed = (frame.task_in(item.text) for item in items if item.role == frame.role)
            opening = (item.text for item in items if item.role == "user")
            return self._unmarked(next(filter(None, framed), "") or next(opening, ""))
        if agent == self._first_agent and self._is_users_turn(items):
            return self._unmarked(frame.task_in(items[-1].text))
        return ""

    def _is_users_turn(self, items: list[Item]) -> bool:
        """Whether the request ends with the last reply, then a user turn that no agent wrote."""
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
        """Remove retrieved passages and memories, which are not part of the user's task."""
        for patterns in self._deployment.scanned.config.marks.values():
            for pattern in patterns:
                text = pattern.sub("", text)
        return text.strip()

    def _read_history(self, agent: str, items: list[Item]) -> None:
        """Give the session the agent's earlier tool calls, so that it can match their results."""
        profile = "\n".join(item.text for item in items if item.role == "system")
        functions = [each.name for each in code_actions.functions(profile)]
        for item in (item for item in items if item.role == "assistant"):
            calls = [item.call] if item.tool else [each.call for each in react.actions(item.text)]
            calls += code_actions.calls(item.text, functions) if functions else []
            self._session.crossings.add_reply(agent, "", calls, 0)

    def _count(self, wire: Wire, items: list[Item]) -> None:
        """Add the request's new texts to `size`. A session stores a text once for each agent."""
        profile = hash(tuple(item.text for item in items if item.role == "system"))
        specs = (offer.spec for offer in DIALECTS[wire.dialect].offers(wire.body))
        described = (f"{spec.name} {spec.description}" for spec in specs)
        for text in (*described, *(item.text for item in items)):
            if (key := hash((profile, text))) not in self._counted:
                self._counted.add(key)
                self.size += _ENTRY_SIZE + len(text)

    def _remember(self, session: Session, wire: Wire, response: Json) -> None:
        assert session.last
        # Apps continue from the first choice, so it is stored last.
        for choice in reversed(session.last_choices):
            self._replies.append(_AgentReply(session.last[0], choice.text, choice.passed))
            self.size += self._replies[-1].size
        if wire.dialect == "responses":  # All of it is kept, for a `previous_response_id`.
            self.size += len(json.dumps([wire.body.get("input"), response.get("output")]))


class Conversations:
    """The named conversations, in a least-recently-used cache with an idle timeout."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._held: OrderedDict[str, tuple[Conversation, float]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._held)

    def get(self, name: str, wire: Wire) -> Conversation:
        """Return the conversation of this name. With no name, return a new one that is not kept."""
        held = self._held.pop(name, None)
        conversation = held[0] if held else Conversation(self._deployment, name, wire)
        if name:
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
