"""The call cache: identical model calls are made once, within a run and across resumptions."""

import asyncio
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from dyetrace.core.chat import Caller, Model, Reply, Request, Settings, ToolCall, Wire, well_formed
from dyetrace.core.digest import digest
from dyetrace.errors import DyetraceError, RunStopped
from dyetrace.models.thinking import split_thinking


class OverBudget(RunStopped):
    """One more call would exceed a budget."""


class BudgetSpent(OverBudget):
    """A study's own budget ran out. The study continues with the results that it has."""


@dataclass(frozen=True, slots=True)
class Quote:
    """An estimate of a call's tokens, for checking the budget before the call."""

    model: str
    input_tokens: int
    most_output: int | None


class CallLog(Protocol):
    """Stores finished calls, and admits new ones if the budget allows."""

    async def reply(self, key: str) -> Reply | None: ...

    async def admit(self, key: str, quote: Quote) -> None: ...

    async def record(
        self, key: str, model: str, notes: Sequence[str], request: Request, reply: Reply
    ) -> None: ...

    def release(self, key: str) -> None:
        """Free the budget reserved for an admitted call that got no reply."""


class SharedCalls:
    """Joins an equal call in flight, answers from the call log, or else calls the provider."""

    def __init__(self, call_log: CallLog, settings: Settings) -> None:
        self.stopped: DyetraceError | None = None
        """Set by an error that ends the run. No call starts after it."""
        self._call_log, self._settings = call_log, settings
        self._in_flight: dict[str, asyncio.Task[Reply]] = {}
        self._admitted: set[str] = set()

    def key(self, model: Model, request: Request, *sample: object) -> str:
        """The cache key of a call. `sample` distinguishes repeated draws of one request."""
        # A schema that only repeats the prompt asks nothing new, so a stored reply still answers.
        request = replace(request, schema=None) if request.schema_in_prompt else request
        return digest(model.name, model.version, self._settings, request.wire or request, sample)

    def caller(self, model: Model, *scope: object) -> Caller:
        """A caller for use outside episodes. Callers with the same `scope` share their calls."""

        async def call(request: Request, caller: str, occurrence: int) -> Reply:
            key = self.key(model, request, *scope, caller, occurrence)
            return await self.call(key, model, request)

        return call

    async def call(self, key: str, model: Model, request: Request) -> Reply:
        if key not in self._in_flight:
            self._in_flight[key] = asyncio.create_task(self._answer(key, model, request))
            self._in_flight[key].add_done_callback(_acknowledge)
        # Other episodes may be waiting for it, so one that is cancelled must not end the call.
        return await asyncio.shield(self._in_flight[key])

    async def close(self, *, over_budget: bool = False) -> None:
        """Cancel calls in flight. If the budget ran out, admitted ones finish and are stored."""
        paid = self._admitted if over_budget or isinstance(self.stopped, OverBudget) else ()
        for key, task in self._in_flight.items():
            if key not in paid:
                task.cancel()
        await asyncio.gather(*self._in_flight.values(), return_exceptions=True)

    async def _answer(self, key: str, model: Model, request: Request) -> Reply:
        try:
            return await self._call_log.reply(key) or await self._make(key, model, request)
        except DyetraceError as error:
            self.stopped = self.stopped or error
            raise
        finally:
            del self._in_flight[key]
            self._admitted.discard(key)

    async def _make(self, key: str, model: Model, request: Request) -> Reply:
        await self._call_log.admit(key, _quote(model, request, self._settings))
        self._admitted.add(key)
        try:
            if self.stopped and not isinstance(self.stopped, OverBudget):
                raise self.stopped
            started = time.perf_counter()
            reply = await model.complete(request, self._settings)
            reply = tidy(reply, reply.seconds or time.perf_counter() - started)
        except BaseException:
            self._call_log.release(key)
            raise
        await self._call_log.record(key, model.name, model.notes, request, reply)
        return reply


def _acknowledge(call: asyncio.Task[Reply]) -> None:
    """Retrieve a call's exception, which asyncio would print if no waiter is left."""
    if not call.cancelled():
        call.exception()


def asked_for(wire: Wire) -> str:
    return f"{wire.provider}/{wire.model}"


def _quote(model: Model, request: Request, settings: Settings) -> Quote:
    """Estimate a call's tokens at three bytes each, which overcounts for most text."""
    size = len(request.text.encode(errors="replace"))
    size += sum(len(json.dumps(tool.parameters)) for tool in request.tools)
    size += sum(len(call.arguments) for turn in request.turns for call in turn.tool_calls)
    # A model with no provider in its name is whichever one the app asks for.
    name = model.name if "/" in model.name or not request.wire else asked_for(request.wire)
    return Quote(name, size // 3 + 8 * len(request.turns), settings.max_tokens)


def tidy(reply: Reply, seconds: float) -> Reply:
    """Move reasoning out of the text, so that it is kept but neither passed on nor scored."""
    text, thoughts = split_thinking(reply.text)
    calls = (ToolCall(*map(well_formed, (c.name, c.arguments, c.id))) for c in reply.tool_calls)
    return replace(
        reply,
        text=well_formed(text).strip(),
        tool_calls=tuple(calls),
        reasoning=well_formed("\n".join(filter(None, [reply.reasoning, *thoughts]))),
        seconds=seconds,
    )
