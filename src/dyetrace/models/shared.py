"""Identical calls are made once: within a run, and across its resumptions."""

import asyncio
import re
import time
from dataclasses import dataclass, field, replace
from typing import Protocol

from dyetrace.core.chat import Model, Reply, Request, Settings, ToolCall, well_formed
from dyetrace.core.digest import digest
from dyetrace.errors import DyetraceError, RunStopped

# A template may have opened the block already, and a token limit may leave it unclosed.
_THINKING = re.compile(r"<think>(.*?)(?:</think>|\Z)|\A((?:(?!<think>).)*?)</think>", re.S)


class BudgetSpent(RunStopped):
    """One more call would exceed the budget."""


class CallLog(Protocol):
    def reply(self, key: str) -> Reply | None: ...

    def save_call(self, key: str, model: Model, request: Request, reply: Reply) -> None: ...


class SharedCalls:
    """Answers from the log, joins an equal call in flight, or else calls the provider."""

    def __init__(self, log: CallLog, settings: Settings, concurrency: int) -> None:
        self.made = self.tokens = 0
        self.allowance: int | None = None
        """How many more calls may be started."""
        self.stopped: DyetraceError | None = None
        """Set by an error that ends the run. No call starts after it."""
        self._log, self._settings = log, settings
        self._slots = asyncio.Semaphore(concurrency)
        self._in_flight: dict[str, asyncio.Task[Reply]] = {}

    async def call(self, model: Model, request: Request, *sample: object) -> tuple[str, Reply]:
        """Return the call's key and reply. `sample` tells apart draws of one request."""
        key = digest(model.name, model.version, self._settings, request.wire or request, sample)
        if key not in self._in_flight:
            if reply := self._log.reply(key):
                return key, reply
            self._in_flight[key] = asyncio.create_task(self._make(key, model, request))
        # Other episodes may be waiting for it, so one that is cancelled must not end the call.
        return key, await asyncio.shield(self._in_flight[key])

    async def close(self) -> None:
        """Calls that a budget has paid for are left to end, so that they are stored."""
        tasks = list(self._in_flight.values())
        for task in () if isinstance(self.stopped, BudgetSpent) else tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _make(self, key: str, model: Model, request: Request) -> Reply:
        try:
            async with self._slots:
                if self.stopped:
                    raise self.stopped
                self._spend()
                started = time.perf_counter()
                reply = await model.complete(request, self._settings)
                reply = tidy(reply, reply.seconds or time.perf_counter() - started)
                self._log.save_call(key, model, request, reply)
        except DyetraceError as error:
            self.stopped = self.stopped or error
            raise
        finally:
            del self._in_flight[key]
        self.made += 1
        self.tokens += reply.input_tokens + reply.output_tokens
        return reply

    def _spend(self) -> None:
        if self.allowance is not None:
            if self.allowance <= 0:
                raise BudgetSpent("The budget of calls is spent. Raise --max-calls to go on.")
            self.allowance -= 1


@dataclass(frozen=True)
class EpisodeCaller:
    """A model as one episode calls it. Episodes with the same `scope` share their calls."""

    calls: SharedCalls
    model: Model
    scope: tuple[object, ...]
    keys: set[str] = field(default_factory=set)

    async def __call__(self, request: Request, caller: str, occurrence: int) -> Reply:
        # An app's agent is known by its request, so the name that it is given must not matter.
        caller = "" if request.wire else caller
        key, reply = await self.calls.call(self.model, request, *self.scope, caller, occurrence)
        self.keys.add(key)
        return reply


def split_thinking(text: str) -> tuple[str, list[str]]:
    """A text without its reasoning, and the reasoning."""
    if "think>" not in text:
        return text, []
    return _THINKING.sub("", text), ["".join(found).strip() for found in _THINKING.findall(text)]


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
