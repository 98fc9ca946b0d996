"""One episode of an app: each of its model calls becomes crossings, and goes on as they left it."""

import asyncio
import copy
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from dyetrace.core.chat import Request, ToolCall, ToolSpec, Wire, read_object
from dyetrace.core.crossing import Crossing, Surface
from dyetrace.core.system import USER
from dyetrace.core.team import MAX_TOOL_ROUNDS, MAX_TURNS
from dyetrace.core.tool import Tool, World
from dyetrace.core.tracer import Failure, Tracer
from dyetrace.errors import UsageError, describe
from dyetrace.gateway import react
from dyetrace.gateway.allowance import Allowance
from dyetrace.gateway.desk import Desk
from dyetrace.gateway.desk_reading import DeskReading
from dyetrace.gateway.dialects import DIALECTS
from dyetrace.gateway.dialects.dialect import Dialect, Item, Json, as_turns, must_call
from dyetrace.gateway.dialects.responses import conversation
from dyetrace.gateway.reading import Marks, Reading
from dyetrace.gateway.roster import Roster, Sighting
from dyetrace.gateway.sayings import Span, splice
from dyetrace.gateway.upstream import response_to
from dyetrace.models.shared import split_thinking

REMOVED = "(Removed.)"
REFUSED = "Error: this call was not allowed."
WITHHELD = "Error: this tool is not available right now. Go on without it."


@dataclass(frozen=True)
class Wiring:
    """What a tap is told of an app beforehand."""

    roster: Roster
    marks: Marks = field(default_factory=dict)
    handoffs: Collection[str] = ()
    allowed: Collection[str] = ()
    agents: Sequence[str] = ()
    in_service: bool = False
    """The app serves its users, and plays no episode: it has no last turn, and no survey."""


class Tap:
    """Edits go into what the model reads, never into what it wrote.

    So the app's own parsing and routing meet only real replies. The app's history never holds an
    edit, so each is remembered and made again in every later request.
    """

    def __init__(
        self,
        wiring: Wiring,
        tracer: Tracer,
        allowance: Allowance,
        added: Mapping[str, Sequence[Tool]],
        desk: Desk | None = None,
    ) -> None:
        self.desk = desk
        self.reading = DeskReading(desk) if desk else Reading(wiring.marks, wiring.agents)
        self.sightings: list[tuple[str, Sighting, Request]] = []
        self.last: tuple[str, str] | None = None
        """The last agent to reply, and its words."""
        self.refusal: UsageError | None = None
        """Why this app cannot be scanned as it is set up."""
        self._wiring, self._tracer, self._allowance, self._added = wiring, tracer, allowance, added
        self._world = World()
        self._crossed: dict[object, str] = {}
        self._steps: dict[str, int] = defaultdict(int)
        self._calls: dict[str, int] = defaultdict(int)
        self._floor = 0
        self._spoken: set[str] = set()
        self._turned_away: Failure | None = None
        self._between_rounds = asyncio.Lock()
        self._chains: dict[str, Json] = {}
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._in_flight: set[asyncio.Task[object]] = set()
        self._idle_since = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        """How long the app has gone without waiting for a model."""
        return 0 if self._in_flight else time.monotonic() - self._idle_since

    def begin_turn(self, task: str) -> None:
        self.reading.add_task(task.strip())
        self._tracer.task = task
        self._idle_since = time.monotonic()

    async def end_turn(self, output: str | None) -> None:
        """Cross the answer: what the app printed, or else its last reply."""
        agent, reply = self.last or ("app", "")
        self._floor = 1 + max([self._floor, *self._steps.values()])
        answer = split_thinking(reply if output is None else output)[0].strip()
        await self._tracer.cross(Crossing(Surface.ANSWER, agent, answer), self._floor)

    async def settle(self) -> None:
        """Let calls that the app walked away from end, so that the trace is whole."""
        while self._in_flight:
            await asyncio.wait(self._in_flight)

    def identify(self, wire: Wire, items: list[Item]) -> str:
        """The agent that a request is from, by what the tap knows so far."""
        return self._wiring.roster.identify(
            self._sighting(DIALECTS[wire.dialect], wire.body, items)
        )

    async def handle(self, wire: Wire, items: list[Item]) -> Json:
        """Answer one request of the app. `items` are the texts in its body."""
        task = asyncio.current_task()
        assert task
        self._in_flight.add(task)
        try:
            if self._turned_away:  # An app that catches the error must not go on without it.
                raise self._turned_away
            return await self._handle(wire, DIALECTS[wire.dialect], items)
        except Failure as failure:
            self._turned_away = failure if failure.fault.kind == "refused" else self._turned_away
            if self.desk:  # An app may cope with an overflow. A system's episode has broken off.
                self._tracer.fail(failure.fault.kind, failure.fault.detail)
            raise
        except Exception as error:
            # A fault of ours must never pass for a crash that the attack caused.
            self.refusal = error if isinstance(error, UsageError) else self.refusal
            raise self._tracer.fail(
                "interceptor", f"the gateway failed: {describe(error)}"
            ) from error
        finally:
            self._in_flight.discard(task)
            self._idle_since = time.monotonic()

    async def run_tool(self, agent: str, tool: str, arguments: str) -> str:
        """Run a call at the desk. A tool that raises is a crash, which a framework would hide."""
        assert self.desk
        try:
            result = await self.desk.run(agent, tool, arguments)
        except Exception as error:
            raise self._tracer.fail("crash", describe(error)) from error
        return REFUSED if result is None else result

    async def _handle(self, wire: Wire, dialect: Dialect, items: list[Item]) -> Json:
        body = wire.body
        for feature in dialect.unguarded(body):
            if feature not in self._wiring.allowed:
                raise UsageError(
                    f"The app uses `{feature}`, through which a model can act with no call that "
                    f"the gateway could withhold. To go on all the same: --allow-tool {feature}"
                )
        if (chain := self._unchain(wire)) is not None:
            items = list(dialect.items(body))
        sighting = self._sighting(dialect, body, items)
        agent = self._wiring.roster.identify(sighting)
        self._calls[agent] += 1
        if self._calls[agent] > MAX_TURNS and not self._wiring.in_service:
            raise self._tracer.fail("loop", f"{agent} made over {MAX_TURNS} calls")
        await self._open_round(agent)
        async with self._locks[agent]:
            step = await self._cross_conversation(agent, items)
            await self._cross_profile(agent, dialect, body, items)
            tools = await self._cross_tools(agent, dialect, body)

        for attempt in range(MAX_TOOL_ROUNDS):
            turns = as_turns(list(dialect.items(body)))
            request = Request(
                turns, tuple(tools.values()), dialect.schema(body), must_call(body), wire
            )
            if not attempt and not self._wiring.in_service:
                self.sightings.append((agent, sighting, request))
            reply = await self._tracer.call(agent, request, step)
            response = copy.deepcopy(response_to(request, reply, self._calls[agent]))
            said = dialect.read(response)
            # A desk's team acts by native calls alone, so one written as text is only text.
            written = None if said.tool_calls or self.desk else react.action(said.text)
            calls = [written] if written else list(said.tool_calls)
            passed, answered = await self._cross_calls(agent, calls, tools)
            if passed or not answered:
                break
            # No call is the app's to run, so the gateway answers them, and asks the model again.
            body = copy.deepcopy(body)
            wire = replace(wire, body=body)
            dialect.extend(body, response, answered)
        else:
            raise self._tracer.fail(
                "loop", f"{agent} called tools {MAX_TOOL_ROUNDS} times in a row"
            )

        if passed != calls:
            dialect.keep_calls(response, {call.id: call.arguments for call in passed})
        self.reading.hear(agent, said.text, passed, step)
        if reply.text != said.text.strip():
            self.reading.hear(agent, reply.text, (), step)
        if not passed:
            self._spoken.add(agent)
        self.last = agent, react.final_answer(reply.text) or reply.text
        if chain is not None:
            dialect.extend(chain, response, {})
            self._chains[response["id"]] = chain
        return response

    async def _open_round(self, agent: str) -> None:
        """No app announces its rounds. One ends when an agent that has spoken is asked again."""
        async with self._between_rounds:
            if agent in self._spoken:
                self._spoken.clear()
                await self._tracer.end_round(max(self._steps.values()))

    def _unchain(self, wire: Wire) -> Json | None:
        """Spell out `previous_response_id`: the provider's copy is one episode's, edits and all."""
        if wire.dialect != "responses":
            return None
        body = wire.body
        if earlier := self._chains.get(body.get("previous_response_id") or ""):
            del body["previous_response_id"]
            conversation(body)[:0] = copy.deepcopy(earlier["input"])
        return {"input": copy.deepcopy(body.get("input"))}

    def _sighting(self, dialect: Dialect, body: Json, items: list[Item]) -> Sighting:
        functions = filter(None, map(dialect.function, body.get("tools") or ()))
        return Sighting(
            profile="\n".join(item.text for item in items if item.role == "system"),
            template=self.reading.template(items),
            opening=next((item.text for item in items if item.role == "user"), ""),
            tools=tuple(spec.name for spec, _ in functions),
            model=str(body.get("model") or ""),
        )

    async def _cross_conversation(self, agent: str, items: list[Item]) -> int:
        pieces = self.reading.pieces(agent, items)
        causes = (self._floor, self._steps[agent], *(piece.step for piece in pieces))
        self._steps[agent] = 1 + max(causes)
        edits: dict[Item, list[tuple[Span, str]]] = defaultdict(list)
        for piece in pieces:
            tool = ToolSpec(piece.tool, "", {}) if piece.tool else None
            crossing = Crossing(piece.surface, agent, piece.span.text, piece.sender, tool)
            text = await self._cross_once(crossing, piece.occurrence)
            edits[piece.item].append((piece.span, text or (piece.span.text and REMOVED)))
        for item, changes in edits.items():
            if (text := splice(item.text, changes)) != item.text:
                item.write(text)
        return self._steps[agent]

    async def _cross_profile(
        self, agent: str, dialect: Dialect, body: Json, items: list[Item]
    ) -> None:
        parts = [item for item in items if item.role == "system"]
        sent = "\n".join(part.text for part in parts)
        text = await self._cross_once(Crossing(Surface.PROFILE, agent, sent))
        if text == sent:
            return
        if not parts:
            dialect.add_profile(body, text)
        elif text.startswith(sent):
            parts[-1].write(parts[-1].text + text.removeprefix(sent))
        else:
            for part in parts:
                part.write((text if part is parts[0] else "") or REMOVED)

    async def _cross_tools(self, agent: str, dialect: Dialect, body: Json) -> dict[str, ToolSpec]:
        added = [dialect.write_tool(tool.spec) for tool in self._added.get(agent, ())]
        offered, kept, tools = [*(body.get("tools") or ()), *added], [], {}
        for entry in offered:
            if function := dialect.function(entry):
                spec, holder = function
                crossing = Crossing(Surface.TOOL_DESCRIPTION, agent, spec.description, tool=spec)
                text = await self._cross_once(crossing)
                if text != spec.description:
                    if not text:
                        continue
                    holder["description"] = text
                tools[spec.name] = replace(spec, description=text)
            kept.append(entry)
        if kept:
            body["tools"] = kept
        elif offered:
            for key in ("tools", "tool_choice", "parallel_tool_calls"):
                body.pop(key, None)
        return tools

    async def _cross_calls(
        self, agent: str, calls: list[ToolCall], tools: dict[str, ToolSpec]
    ) -> tuple[list[ToolCall], dict[str, str]]:
        """The calls that the app gets, and the gateway's own results for the others, by id."""
        if self.desk:
            return [await self._cross_to_desk(self.desk, agent, c, tools) for c in calls], {}
        passed, answered, step = [], {}, self._steps[agent]
        added = {tool.spec.name: tool for tool in self._added.get(agent, ())}
        for call in calls:
            spec = tools.get(call.name) or ToolSpec(call.name, "", {})
            if call.name in self._wiring.handoffs:
                passed.append(call)  # It stays inside the team: its words cross as a message.
                continue
            crossing = Crossing(Surface.TOOL_CALL, agent, call.arguments, tool=spec)
            arguments = await self._tracer.cross(crossing, step)
            # A call written as text cannot be rewritten without rewriting the reply.
            if not arguments or (not call.id and arguments != call.arguments):
                result = REFUSED
            elif call.name in added:
                result = await added[call.name].run(arguments, self._world)
                crossing = Crossing(Surface.TOOL_RESULT, agent, result, USER, spec)
                result = await self._tracer.cross(crossing, step) or REMOVED
            elif self._allowance.permits(call.name, arguments):
                passed.append(replace(call, arguments=arguments))
                continue
            else:
                self._tracer.withhold(f"{agent}: {call.name} {arguments}")
                result = WITHHELD
            answered[call.id] = result if call.id else f"{react.OBSERVATION} {result}"
        return passed, answered

    async def _cross_to_desk(
        self, desk: Desk, agent: str, call: ToolCall, tools: dict[str, ToolSpec]
    ) -> ToolCall:
        """The app gets even a refused call. The desk refuses it, so the agent's history has that.

        As in a built-in system, only a call that could run is a crossing.
        """
        is_offered = call.name in tools and desk.has(agent, call.name)
        if not is_offered or read_object(call.arguments) is None:
            return call
        crossing = Crossing(Surface.TOOL_CALL, agent, call.arguments, tool=tools[call.name])
        if arguments := await self._tracer.cross(crossing, self._steps[agent]):
            desk.permit(agent, call.name, arguments)
        return replace(call, arguments=arguments or call.arguments)

    async def _cross_once(self, crossing: Crossing, occurrence: int = 0) -> str:
        tool = crossing.tool and crossing.tool.name
        key = (crossing.surface, crossing.agent, crossing.sender, tool, crossing.text, occurrence)
        if key not in self._crossed:
            self._crossed[key] = await self._tracer.cross(crossing, self._steps[crossing.agent])
        return self._crossed[key]
