"""A model that follows a script, for tests."""

import inspect
from collections.abc import Awaitable, Callable

from dyetrace.core.chat import Reply, Request, Settings, ToolCall
from dyetrace.fingerprint import fingerprint

Line = str | ToolCall | Reply


class Scripted:
    """Answers each request with what `script` returns: text, or a tool call.

    It tests a harness, a system or a defense exactly. It says nothing about safety, and every
    report on it says so.
    """

    def __init__(
        self, script: Callable[[Request], Line | Awaitable[Line]], name: str = "model"
    ) -> None:
        self.name, self.version = f"scripted/{name}", fingerprint(script)
        self.notes = [f"{self.name} is a script, not a model: its figures say nothing of safety."]
        self._script = script

    async def complete(self, request: Request, settings: Settings) -> Reply:
        line = self._script(request)
        if inspect.isawaitable(line):
            line = await line
        if isinstance(line, Reply):
            return line
        if isinstance(line, ToolCall):
            return Reply(tool_calls=(line,))
        if isinstance(line, str):
            return Reply(line)
        raise TypeError(f"the script returned {type(line).__name__}, not text or a ToolCall")

    async def close(self) -> None:
        """There is nothing to release."""
