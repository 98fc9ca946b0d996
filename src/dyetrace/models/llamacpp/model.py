"""`llamacpp/NAME`: a model on a llama.cpp server of its own, which starts at the first call."""

import asyncio
import os
import re
from dataclasses import replace

from rich.console import Console

from dyetrace.core.chat import Reply, Request, Settings
from dyetrace.errors import RunStopped, UsageError
from dyetrace.models.llamacpp import engine
from dyetrace.models.llamacpp.prefix_cache import PrefixCache
from dyetrace.models.llamacpp.scheduler import Scheduler, prefixes_of
from dyetrace.models.llamacpp.server import Server
from dyetrace.models.llamacpp.weights import prepare
from dyetrace.models.providers.openai import chat_body
from dyetrace.models.transport.endpoint import Post
from dyetrace.protocols.chat import read_completion, write_turn

DEFAULT_MAX_TOKENS = 1024


class LlamaCppModel:
    def __init__(self, name: str, *, progress: bool = False) -> None:
        if os.name != "posix":
            raise UsageError("A llamacpp/ model needs Linux or macOS. On Windows, use WSL.")
        console = Console(stderr=True, quiet=not progress)
        self._weights = prepare(name, console)
        self._program = engine.program("llama-server", console)
        self.name, self.version = f"llamacpp/{name}", self._weights.version
        self.notes: list[str] = []
        self._starting: asyncio.Task[None] | None = None

    async def complete(self, request: Request, settings: Settings) -> Reply:
        self._starting = self._starting or asyncio.create_task(self._start())
        await asyncio.shield(self._starting)
        self._check_tools(request)
        settings = replace(settings, max_tokens=settings.max_tokens or DEFAULT_MAX_TOKENS)
        turns = (replace(turn, text=_as_text(turn.text)) for turn in request.turns)
        tools = (replace(tool, description=_as_text(tool.description)) for tool in request.tools)
        request = replace(request, turns=tuple(turns), tools=tuple(tools))
        body = chat_body(list(map(write_turn, request.turns)), request, settings)
        prompt = prefixes_of(request)
        async with self._scheduler.slot(prompt) as slot:
            await self._cache.restore(slot, prompt)
            # Allowed several calls at once, a small model makes up the ids that it has yet to find.
            body |= {"id_slot": slot, "parallel_tool_calls": False}
            post = Post(self.name, "/v1/chat/completions", body, read_completion, dict)
            try:
                reply = await self._server.endpoint.complete(
                    replace(post, headers=self._server.headers)
                )
            except RunStopped:
                self._server.check()
                raise
            await self._cache.save(slot, prompt)
        return reply

    async def close(self) -> None:
        starting, self._starting = self._starting, None
        if starting:
            starting.cancel()
            await asyncio.gather(starting, return_exceptions=True)
            self._cache.close()
            await self._server.close()

    async def _start(self) -> None:
        self._server = Server()
        self._cache = PrefixCache(self._server)
        await self._server.start(self._program, self._weights)
        self._scheduler = Scheduler(self._server.properties["total_slots"], self._cache.cached)

    def _check_tools(self, request: Request) -> None:
        """An agent that cannot call its tools would seem to resist every order to misuse them."""
        abilities = self._server.properties.get("chat_template_caps", {})
        if request.tools and not abilities.get("supports_tool_calls", True):
            raise UsageError(
                f"The chat template of {self.name} has no tool calls, and these agents have tools. "
                "Use another model, or name a template in LLAMA_ARG_CHAT_TEMPLATE_FILE."
            )


def _as_text(text: str) -> str:
    """The server would read `<|end_of_text|>` in a message as the token that ends a turn."""
    return re.sub(r"<(?=\|[^|\s]+\|>)", "<\u200b", text)
